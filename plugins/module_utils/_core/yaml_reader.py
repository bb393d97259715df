"""Read YAML and JSON as CDI, mig-parted, vgpu-device-manager, the device plugin and K3s do, all with go-yaml v2.

Scalars stay text, since PyYAML's own typing reads the device name 1:0 as 60 and fails on the node name 2024-13-01.
An error's text completes "FILE cannot be read: ...". It quotes no value, because these files hold tokens.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from .errors import GpuError, Refused

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20
MAX_DOCUMENTS = 100
MAX_VALUES = 200_000
TOO_LARGE = f"it is larger than the limit of {MAX_BYTES // 1024} KiB"
_TYPED = re.compile("true|false|0|-?[1-9][0-9]{0,18}")
# By the start of PyYAML's account of the problem, or else of its context.
_CAUSES = {
    "found undefined alias": "a value that begins with * names no anchor, and needs quotes if it is text",
    "found undefined tag handle": "a value that begins with ! is no tag, and needs quotes if it is text",
    "found unknown escape": "a backslash in double quotes begins no known escape",
    "could not find expected ':'": "a key has no colon and space after it",
    "mapping values are not allowed": "the indent is wrong, or a value that holds a colon and a space needs quotes",
    "expected <block end>": "the indent is wrong, or something follows a value",
    "while scanning for the next token": "a value that begins with @, ` or % needs quotes",
    "while scanning a quoted scalar": "a quote is not closed",
    "while scanning a tag": "a value that begins with ! is no tag, and needs quotes if it is text",
    "while parsing a tag": "a value that begins with ! is no tag, and needs quotes if it is text",
    "while scanning an a": "a value that begins with * or & is no alias or anchor, and needs quotes if it is text",
    "while scanning a block scalar": "a value that begins with | or > needs quotes, or its text on the next line",
    "while parsing a flow": "a comma or a closing bracket is missing, or misplaced",
}
_PASTED = {
    "\ufeff?```": "a Markdown fence is no part of YAML",
    "\ufeff? *//": "a comment begins with #, not //",
    " *(?:-|(?:- )?[^\\s:#]+:)?\u00a0": "a no-break space stands for a space",
}
# PyYAML notices these only later in the file.
_NOTICED_LATE = ("while scanning a simple key", "while scanning a quoted scalar")


def load(content: bytes | str, *, strict: bool = False, typed: bool = False) -> Any:
    """Return the first document, and ignore the rest.

    A repeated key is refused if `strict`, and else the last wins. With `typed`, JSON's booleans and integers are kept.
    """
    return next(documents(content, strict=strict, typed=typed), None)


def documents(content: bytes | str, *, strict: bool = False, typed: bool = False) -> Iterator[Any]:
    from .yaml_scanner import Loader

    builder = _Builder(strict, typed)
    with _explained(content):
        loader = Loader(content, MAX_DEPTH)
        for _number in range(MAX_DOCUMENTS):
            if not loader.check_node():
                return
            yield builder.build(loader.get_node(), 0)
        if loader.check_node():
            raise Refused(f"it has more than the limit of {MAX_DOCUMENTS} documents")


def text(content: bytes) -> str:
    """Return the text of a YAML file, for handing it to a module."""
    from yaml.reader import Reader

    with _explained(content):
        return str(Reader(content).buffer[:-1])


@contextlib.contextmanager
def _explained(content: bytes | str) -> Iterator[None]:
    import yaml

    if len(content) > MAX_BYTES:
        raise Refused(TOO_LARGE)
    try:
        yield
    except yaml.reader.ReaderError as error:
        raise Refused(_unreadable(content, error)) from None
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if error.context in _NOTICED_LATE else error.problem_mark
        line = mark.line + 1 if mark else 1
        raise Refused(_pasted(content, line) or f"line {line}: {_cause(error)}") from None
    except ValueError:
        raise Refused("its %YAML directive has a number that cannot be read") from None


def _unreadable(content: bytes | str, error: Any) -> str:
    """PyYAML counts bytes up to a byte that it cannot decode, and characters up to one that YAML forbids."""
    if error.encoding != "unicode" and isinstance(content, bytes):
        line = content[: error.position].count(b"\n") + 1
        return f"line {line}: it is not {error.encoding.upper()} text. Save it as UTF-8"
    character = chr(error.character)
    place = content.find(character.encode()) if isinstance(content, bytes) else error.position
    before = content[: max(place, 0)]
    line = (before.count(b"\n") if isinstance(before, bytes) else before.count("\n")) + 1
    if character == "\0" or "\ud800" <= character <= "\udfff":
        return f"line {line}: it is not UTF-8 text. Save it as UTF-8"
    return f"line {line}: it holds the control character U+{error.character:04X}"


def _pasted(content: bytes | str, line: int) -> str | None:
    """Name what came along from a web page or another format. PyYAML stumbles over it up to two lines later."""
    lines = (text(content) if isinstance(content, bytes) else content).splitlines()
    for number in range(max(line - 2, 1), min(line, len(lines)) + 1):
        for pattern, cause in _PASTED.items():
            if re.match(pattern, lines[number - 1]):
                return f"line {number}: {cause}"
    return None


def _cause(error: Any) -> str:
    for account in (error.problem, error.context or ""):
        for start, cause in _CAUSES.items():
            if account.startswith(start):
                return cause
    return re.split(r",? but |: | ['\"]", error.problem)[0]


class _Builder:
    """Turns nodes into lists, dictionaries, text and None. Its budget bounds what aliases expand to."""

    def __init__(self, strict: bool, typed: bool) -> None:
        self.strict, self.typed, self.budget = strict, typed, MAX_VALUES

    def build(self, node: Any, depth: int) -> Any:
        self.budget -= 1
        if self.budget < 0:
            raise Refused(f"it expands to more than {MAX_VALUES} values")
        if depth > MAX_DEPTH:
            raise self._refusal(node, f"it is nested deeper than {MAX_DEPTH} levels")
        if node.id == "scalar":
            if self.typed and not node.style and _TYPED.fullmatch(node.value):
                return json.loads(node.value)
            return None if node.tag.endswith(":null") else node.value
        if node.id == "sequence":
            return [self.build(item, depth + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            for name, item in self._entries(key, self.build(value, depth + 1)):
                if self.strict and name in mapping:
                    raise self._refusal(key, f"the key {name[:60]!r} appears twice")
                mapping[name] = item
        return mapping

    def _entries(self, key: Any, value: Any) -> list[tuple[str, Any]]:
        """Go merges in the order of the file, so << also overrides the keys above it."""
        if key.id != "scalar":
            raise self._refusal(key, "a list or a mapping stands where a key should, as in a template's {{ }}")
        if key.tag.endswith(":null"):
            raise self._refusal(key, "a key is empty")
        if not key.tag.endswith(":merge"):
            return [(key.value, value)]
        bases = value if isinstance(value, list) else [value]
        if not all(isinstance(base, dict) for base in bases):
            raise self._refusal(key, "<< merges something that is not a mapping")
        return [entry for base in reversed(bases) for entry in base.items()]

    @staticmethod
    def _refusal(node: Any, cause: str) -> GpuError:
        return Refused(f"line {node.start_mark.line + 1}: {cause}")
