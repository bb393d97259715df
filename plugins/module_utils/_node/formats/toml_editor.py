"""Render TOML, and change a file while every other line stays as it is.

tomlkit reads and renders all keys and values, but it edits one statement at a time here. Given a whole document it
moves tables that are out of order, and writes LF into CRLF files.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..._core.errors import GpuError, Refused
from . import tables, toml_reader
from .tables import Path, Table
from .toml_reader import parse

BOM = b"\xef\xbb\xbf"


def dotted(path: Path) -> str:
    import tomlkit

    return ".".join(tomlkit.key(key).as_string() for key in path)


def render(value: Any) -> str:
    """Return a value as TOML on one line."""
    import tomlkit

    if isinstance(value, dict):
        pairs = ", ".join(f"{dotted((key,))} = {render(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(render, value))}]"
    return str(tomlkit.item(value).as_string())


def rewrite(content: bytes, wanted: Table, name: str) -> bytes:
    """Return the content, changed as little as possible so that it holds `wanted`."""
    current = parse(content, name)
    if tables.same(current, wanted) and not any(_surplus(current, wanted)):
        return content
    editor = _Editor(content)
    for path in _surplus(current, wanted):
        editor.remove(path)
    for path, value in tables.leaves(wanted):
        if not tables.same(tables.get(current, path), value):
            editor.set(path, value)
    return _checked(editor.content(), wanted, name)


def rename(content: bytes, path: Path, new: str, name: str) -> bytes:
    """Give the table at `path` another last key, wherever it is spelt."""
    wanted = parse(content, name)
    _move(wanted, path, new)
    editor = _Editor(content)
    editor.rename(path, new)
    return _checked(editor.content(), wanted, name)


def headers(content: bytes) -> set[Path]:
    return {item.section for item in _Editor(content).statements if item.is_header}


def without_bare_headers(content: bytes, paths: set[Path]) -> bytes:
    """Leave out those of some headers that have no key under them."""
    editor = _Editor(content)
    bare = paths - {item.section for item in editor.statements if item.key}
    editor.discard(lambda item: item.is_header and item.section in bare)
    return editor.content()


def _surplus(current: Table, wanted: Table, prefix: Path = ()) -> Iterator[Path]:
    for key, value in current.items():
        if key not in wanted or isinstance(value, dict) != isinstance(wanted[key], dict):
            yield (*prefix, key)
        elif isinstance(value, dict):
            yield from _surplus(value, wanted[key], (*prefix, key))


def _move(data: Table, path: Path, new: str) -> bool:
    parent = tables.subtable(data, path[:-1])
    if path[-1] not in parent:
        return False
    parent[new] = parent.pop(path[-1])
    return True


def _checked(content: bytes, wanted: Table, name: str) -> bytes:
    try:
        if tables.same(parse(content, name), wanted):
            return content
    except GpuError:
        pass
    raise Refused(f"{name} is laid out in a way that cannot be edited safely. Make the change by hand.")


@dataclass
class _Statement:
    """A header, a key with its value, or a line that holds neither."""

    text: str
    section: Path
    key: Path = ()
    is_header: bool = False

    @property
    def path(self) -> Path:
        return self.section + self.key

    @property
    def indent(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip(" \t"))]


def _data(text: str) -> Table:
    return parse(text.encode(errors="surrogateescape"), "A line")


def _edited_array(text: str, old: list[Any], new: list[Any]) -> str:
    """Keep the layout of an array that only loses items, or gains some at its end."""
    import tomlkit

    kept = [item for item in old if item in new]
    if not kept or new[: len(kept)] != kept or not all(isinstance(item, str) for item in old + new):
        return render(new)
    array = tomlkit.array(text.replace("\r\n", "\n"))
    for index in reversed(range(len(old))):
        if old[index] not in new:
            del array[index]
    array.extend(new[len(kept) :])
    edited = str(array.as_string())
    return edited.replace("\n", "\r\n") if "\r\n" in text else edited


class _Editor:
    def __init__(self, content: bytes) -> None:
        whole = content.decode(errors="surrogateescape")
        text = whole.removeprefix("\ufeff")
        self.lead = whole[: len(whole) - len(text)]
        self.newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
        self.statements: list[_Statement] = []
        section: Path = ()
        for piece in toml_reader.split(text):
            path, is_header = toml_reader.path_of(piece), piece.lstrip().startswith("[")
            section = path if is_header else section
            self.statements.append(_Statement(piece, section, () if is_header else path, is_header))

    def content(self) -> bytes:
        return (self.lead + "".join(item.text for item in self.statements)).encode(errors="surrogateescape")

    def set(self, path: Path, value: Any) -> None:
        holder = self._holder(path)
        if holder:
            self._change(holder, path, value)
            return
        parent = path[:-1]
        # A table that dotted keys define may not get a header, so the new key joins those keys.
        for index, item in reversed(list(enumerate(self.statements))):
            sibling = item.key and tables.within(parent, item.section) and tables.within(item.path, parent)
            if sibling or (item.is_header and item.section == parent):
                key = path[len(item.section) :]
                indent = item.indent + ("  " if item.is_header else "")
                self._insert(index + 1, f"{indent}{dotted(key)} = {render(value)}", item.section, key)
                return
        if not parent:
            self._insert(self._end_of_preamble(), f"{dotted(path)} = {render(value)}", (), path)
            return
        if self.statements and self.statements[-1].text.strip():
            self._insert(len(self.statements), "", self.statements[-1].section)
        self._insert(len(self.statements), f"[{dotted(parent)}]", parent).is_header = True
        self.set(path, value)

    def remove(self, path: Path) -> None:
        holder = self._holder(path)
        if holder and holder.path != path:
            self._change(holder, path, None)
        else:
            self.discard(lambda item: bool(item.key or item.is_header) and tables.within(item.path, path))

    def discard(self, unwanted: Callable[[_Statement], bool]) -> None:
        """Remove statements. Their comments stay, and the empty line above a header goes with it."""
        kept: list[_Statement] = []
        for item in self.statements:
            if not unwanted(item):
                kept.append(item)
            elif toml_reader.comments(item.text):
                kept.append(_Statement(self._lost_comments(item, ""), item.section))
            elif item.is_header and kept and not kept[-1].text.strip():
                kept.pop()
        self.statements = kept

    def rename(self, path: Path, new: str) -> None:
        spelling = re.compile(rf"""(["']?){re.escape(path[-1])}\1""")
        for item in self.statements:
            outer = () if item.is_header else item.section
            if len(outer) >= len(path) or not tables.within(path, outer):
                continue
            wanted = _data(item.text)
            if not _move(wanted, path[len(outer) :], new):
                continue
            for match in spelling.finditer(item.text):
                text = item.text[: match.start()] + dotted((new,)) + item.text[match.end() :]
                try:
                    if _data(text) == wanted:
                        item.text = text
                        break
                except GpuError:
                    continue

    def _holder(self, path: Path) -> _Statement | None:
        """Return the statement whose value is, or contains, the value at a path."""
        return next((item for item in self.statements if item.key and tables.within(path, item.path)), None)

    def _change(self, item: _Statement, path: Path, value: Any) -> None:
        data = _data(item.text)
        old = tables.get(data, item.key)
        if value is None:
            tables.drop(data, path[len(item.section) :])
        else:
            tables.put(data, path[len(item.section) :], value)
        new = tables.get(data, item.key)
        before, middle, after = toml_reader.sides(item.text)
        middle = _edited_array(middle, old, new) if isinstance(old, list) and isinstance(new, list) else render(new)
        lost = self._lost_comments(item, before + middle + after)
        item.text = before + middle + after
        if lost:
            index = next(index for index, other in enumerate(self.statements) if other is item)
            self.statements.insert(index, _Statement(lost, item.section))

    def _lost_comments(self, item: _Statement, replacement: str) -> str:
        """Return the comments that a replacement lacks, as lines of their own."""
        lost = toml_reader.comments(item.text)
        for comment in toml_reader.comments(replacement):
            if comment in lost:
                lost.remove(comment)
        return "".join(item.indent + comment + self.newline for comment in lost)

    def _end_of_preamble(self) -> int:
        """Return the place before the first header, and before the comments that touch it."""
        index = next((index for index, item in enumerate(self.statements) if item.is_header), None)
        if index is None:
            return len(self.statements)
        while index and self.statements[index - 1].text.strip():
            index -= 1
        return index

    def _insert(self, index: int, line: str, section: Path, key: Path = ()) -> _Statement:
        if index and not self.statements[index - 1].text.endswith("\n"):
            self.statements[index - 1].text += self.newline
        self.statements.insert(index, _Statement(line + self.newline, section, key))
        return self.statements[index]
