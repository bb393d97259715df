"""Read and render TOML, and cut its text into statements."""

from __future__ import annotations

import contextlib
import copy
import re
import signal
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ...host.errors import NodeError
from .tables import Path, Table

MAX_PARSE_SECONDS = 5
MAX_DEPTH = 32
BOM = b"\xef\xbb\xbf"

# Strings and comments are matched only so that the punctuation inside them is passed over.
_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|' r"'''.*?'{3,5}|" r'"(?:\\.|[^"\\\n])*"|' r"'[^'\n]*'|#[^\r\n]*|[][{}=\n]", re.DOTALL
)


class _TooSlow(BaseException):
    """Not an Exception, which tomlkit would report as a syntax error."""


def parse(content: bytes, name: str) -> Table:
    """The data in a file, as a copy that the caller may change.

    Errors give a place but no text, because configs hold passwords.
    """
    return copy.deepcopy(_parse(content, name))


# A config is loaded anew for each edit that is tried on it, and tomlkit is slow.
@lru_cache(maxsize=128)
def _parse(content: bytes, name: str) -> Table:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    if b"\0" in content:
        raise NodeError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    too_deep = NodeError(f"{name} nests deeper than the limit of {MAX_DEPTH} levels.")
    try:
        with _cpu_limit(MAX_PARSE_SECONDS):
            data = tomlkit.parse(decode(content)).unwrap()
    except _TooSlow:
        raise NodeError(
            f"{name} takes longer to read than the limit of {MAX_PARSE_SECONDS} s. Put its dotted keys under table "
            "headers, and keep related tables together."
        ) from None
    except RecursionError:
        raise too_deep from None
    except (TOMLKitError, ValueError) as error:
        if "levels deep" in str(error):
            raise too_deep from None
        repeated = "already exists" in str(error) or "Redefinition" in str(error)
        cause = "a table or key is defined twice" if repeated else _syntax_fault(content)
        place = f" near line {error.line}" if hasattr(error, "line") else ""
        raise NodeError(f"{name} is not valid TOML: {cause}{place}. Mend it and run again.") from None
    if _depth(data) > MAX_DEPTH:
        raise too_deep
    return data


def dotted(path: Path) -> str:
    import tomlkit

    return ".".join(tomlkit.key(key).as_string() for key in path)


def render(value: Any) -> str:
    """A value on one line."""
    import tomlkit

    if isinstance(value, dict):
        pairs = ", ".join(f"{dotted((key,))} = {render(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(render, value))}]"
    return str(tomlkit.item(value).as_string())


def decode(content: bytes) -> str:
    return content.removeprefix(BOM).decode(errors="surrogateescape")


def split(text: str) -> Iterator[str]:
    start = depth = 0
    for token in _TOKEN.finditer(text):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token.group(), 0)
        if token.group() == "\n" and depth == 0:
            yield text[start : token.end()]
            start = token.end()
    if text[start:]:
        yield text[start:]


def comments(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token.startswith("#")]


def sides(text: str) -> tuple[str, str, str]:
    """A key with its equals sign, the value, and what follows the value."""
    tokens = list(_TOKEN.finditer(text))
    equals = next(token.end() for token in tokens if token.group() == "=")
    start = len(text) - len(text[equals:].lstrip(" \t"))
    last = [token for token in tokens if token.group() != "\n"][-1]
    end = len(text[: last.start() if last.group().startswith("#") else None].rstrip(" \t\r\n"))
    return text[:start], text[start:end], text[end:]


def _syntax_fault(content: bytes) -> str:
    """Name the faults that an editor does not show."""
    if re.search(rb"\r(?!\n)", content):
        return "a line ends in CR alone"
    if "\u00a0" in _TOKEN.sub("", decode(content)):
        return "a no-break space stands for a space"
    return "syntax error"


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, (dict, list))]:
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
        depth += 1
    return depth


@contextlib.contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """tomlkit can need hours for a small file, if thousands of its keys are dotted or its tables are interleaved."""

    def stop(_signal: int, _frame: object) -> None:
        raise _TooSlow

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
