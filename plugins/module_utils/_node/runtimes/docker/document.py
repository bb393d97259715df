"""Read and render daemon.json. An error gives a place but no value, because the file may hold passwords."""

from __future__ import annotations

import json
import math
from collections import Counter
from typing import Any

from ...._core.errors import Refused

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
_SPACE = " \t\r\n"


def parse(content: bytes | None, name: str) -> dict[str, Any]:
    """Return the settings. Like dockerd, this accepts a byte-order mark, an empty file and no file."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _value in pairs).items():
            if count > 1:
                raise Refused(f"{name} has the key {key[:60]!r} twice in one object. Join the two, and run again.")
        return dict(pairs)

    too_deep = f"{name} nests deeper than the limit of {MAX_DEPTH} levels."
    try:
        text = (content or b"").decode("utf-8-sig").rstrip(_SPACE)
        data = json.loads(text or "{}", object_pairs_hook=unique, parse_float=_finite, parse_constant=_finite)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refused(f"{name} is not UTF-8 text (line {line}). Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Refused(f"{name} is not valid JSON: {_fault(error)} at {place}. Fix it and run again.") from None
    except ValueError:
        raise Refused(f"{name} is not valid JSON: it has a number that cannot be read. Fix it.") from None
    except RecursionError:
        raise Refused(too_deep) from None
    if _nests_deeper(data, MAX_DEPTH):
        raise Refused(too_deep)
    if not isinstance(data, dict):
        raise Refused(f"{name} must hold one JSON object. Fix it and run again.")
    return data


def render(data: dict[str, Any]) -> bytes:
    """Return the file's content. Half a surrogate pair, which UTF-8 cannot hold, stays an escape."""
    return (json.dumps(data, indent=4, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _finite(word: str) -> float:
    """Return a 64-bit float, as Go does. Python also takes NaN and 1e999, which it would not write back as JSON."""
    if not math.isfinite(number := float(word)):
        raise ValueError(word)
    return number


def _nests_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, (dict, list)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nests_deeper(item, levels - 1) for item in items)


def _fault(error: json.JSONDecodeError) -> str:
    here, before = error.doc[error.pos : error.pos + 1], error.doc[: error.pos].rstrip(_SPACE)[-1:]
    if here in ("/", "#"):
        return "a comment"
    if here == "," or (before == "," and here in ("}", "]")):
        return "a comma too many"
    if here == "\0":
        return "a NUL byte, which no UTF-8 text has,"
    return "a no-break space" if here == "\u00a0" else "a syntax error"
