"""daemon.json as text: a member is set or removed where it stands, and every other byte is kept."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...._core.errors import GpuError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32

_SPACE = " \t\r\n"
_BETWEEN = re.compile(r"[ \t\r\n:,]*")
_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[][{}]', re.DOTALL)


class _Member(NamedTuple):
    key: str
    start: int
    value: int
    end: int


@dataclass(frozen=True)
class Document:
    text: str

    @classmethod
    def parse(cls, content: bytes | None, name: str) -> Document:
        """Errors give a place but no value, because the file may hold passwords."""
        content = content or b""
        try:
            text = content.decode()
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise GpuError(f"{name} is not UTF-8 text (line {line}). Save it as UTF-8.") from None
        document = cls(text)
        if not document.unmarked.text.strip(_SPACE):
            return cls(text.rstrip(_SPACE) + "{}\n")
        _check(document.unmarked.text, name)
        return document

    @property
    def unmarked(self) -> Document:
        """Docker passes over a leading U+FEFF from release 23 on, and JSON does not."""
        return Document(self.text.removeprefix("\ufeff"))

    @property
    def data(self) -> dict[str, Any]:
        return dict(json.loads(self.unmarked.text))

    def render(self) -> bytes:
        return self.text.encode()

    def with_value(self, path: Sequence[str], value: Any) -> Document:
        """Objects on the way are made where they are missing or null."""
        start = self.text.index("{")
        for depth, key in enumerate(path, 1):
            members, close = self._members(start)
            member = next((each for each in members if each.key == key), None)
            if member and depth < len(path) and self.text[member.value] == "{":
                start = member.value
                continue
            for inner in reversed(path[depth:]):
                value = {inner: value}
            lead = self._lead(members, depth)
            if member:
                return self._splice(member.value, member.end, self._format(value, lead))
            added = f"{lead}{json.dumps(key)}: {self._format(value, lead)}"
            if members:
                return self._splice(members[-1].end, members[-1].end, "," + added)
            return self._splice(start + 1, close, added + self._lead([], depth - 1) if "\n" in lead else added[1:])
        raise ValueError("the path is empty")

    def without(self, path: Sequence[str]) -> Document:
        """The member must exist."""
        start = self.text.index("{")
        for key in path[:-1]:
            start = next(each.value for each in self._members(start)[0] if each.key == key)
        members, close = self._members(start)
        at = [each.key for each in members].index(path[-1])
        if at:
            return self._splice(members[at - 1].end, members[at].end, "")
        if len(members) > 1:
            return self._splice(members[0].start, members[1].start, "")
        return self._splice(start + 1, close, "")

    def _splice(self, start: int, end: int, text: str) -> Document:
        return replace(self, text=self.text[:start] + text + self.text[end:])

    def _members(self, start: int) -> tuple[list[_Member], int]:
        """Those of the object that opens here, and where it closes."""
        decoder, members, at = json.JSONDecoder(), [], self._skip(start + 1)
        while self.text[at] != "}":
            key, after = decoder.raw_decode(self.text, at)
            value = self._skip(after)
            members.append(_Member(key, at, value, decoder.raw_decode(self.text, value)[1]))
            at = self._skip(members[-1].end)
        return members, at

    def _skip(self, at: int) -> int:
        match = _BETWEEN.match(self.text, at)
        return match.end() if match else at

    @property
    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    @property
    def _indent(self) -> str:
        match = re.search(r'\n([ \t]+)"', self.text)
        return match[1] if match else "    "

    def _lead(self, siblings: list[_Member], depth: int) -> str:
        """What goes before a member: a line break and an indent, or a space in an object that is on one line."""
        if siblings:
            _before, newline, indent = self.text[: siblings[-1].start].rpartition("\n")
            return self._newline + indent if newline and not indent.strip(_SPACE) else " "
        one_line = "\n" not in self.text.strip(_SPACE) and '"' in self.text
        return " " if one_line else self._newline + self._indent * depth

    def _format(self, value: Any, lead: str) -> str:
        return json.dumps(value, indent=self._indent).replace("\n", lead) if "\n" in lead else json.dumps(value)


def _check(text: str, name: str) -> None:
    depth = 0
    for token in _BRACKET.finditer(text):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token.group(), 0)
        if depth > MAX_DEPTH:
            raise GpuError(f"{name} nests deeper than the limit of {MAX_DEPTH} levels.")

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _value in pairs).items():
            if count > 1:
                raise GpuError(f"{name} has the key {key[:60]!r} twice in one object. Join the two, and run again.")
        return dict(pairs)

    def no_constant(word: str) -> None:
        raise ValueError(word)

    try:
        data = json.loads(text, object_pairs_hook=unique, parse_constant=no_constant)
    except json.JSONDecodeError as error:
        raise GpuError(
            f"{name} is not valid JSON: {_fault(error)} at line {error.lineno}, column {error.colno}. "
            "Mend it and run again."
        ) from None
    except ValueError:
        raise GpuError(f"{name} is not valid JSON: it has a number that cannot be read. Mend it.") from None
    if not isinstance(data, dict):
        raise GpuError(f"{name} must hold one JSON object. Mend it and run again.")


def _fault(error: json.JSONDecodeError) -> str:
    here, before = error.doc[error.pos : error.pos + 1], error.doc[: error.pos].rstrip(_SPACE)[-1:]
    if here in ("/", "#"):
        return "a comment"
    if here == "," or (before == "," and here in ("}", "]")):
        return "a comma too many"
    if here == "\0":
        return "a NUL byte, which no UTF-8 text has,"
    return "a no-break space" if here == "\u00a0" else "a syntax error"
