"""Read TOML in a time that grows with its size.

Given a whole file, tomlkit checks every table anew for each one that is out of order. So the text is cut into
statements here, tomlkit reads each by itself, and `_Tables` puts them together.
"""

from __future__ import annotations

import contextlib
import copy
import re
import signal
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..._core.errors import Refused

MAX_STATEMENT_SECONDS = 5
MAX_DEPTH = 32
# Shorter statements are never slow, and setting a timer for each would be.
_LONG_STATEMENT = 500
# Strings and comments are matched only so that the punctuation inside them is passed over. A string that is not
# closed matches too, or the search would start again at each quote within it.
_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|'
    r"'''.*?(?:'{3,5}|\Z)|"
    r'"(?:\\.|[^"\\\n])*"?|'
    r"'[^'\n]*'?|#[^\r\n]*|[][{}=\n]",
    re.DOTALL,
)


class _TooSlow(BaseException):
    """Not an Exception, which tomlkit would report as a syntax error."""


class _DefinedTwiceError(Exception):
    pass


def parse(content: bytes, name: str) -> dict[str, Any]:
    """Return the data in a file, as a copy that the caller may change.

    Errors give a place but no text, because configs hold passwords.
    """
    return copy.deepcopy(_parse(content, name))


def split(text: str) -> Iterator[str]:
    """Yield each header, each key with its value, and each line that holds neither."""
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
    """Return a key with its equals sign, the value, and what follows the value."""
    tokens = list(_TOKEN.finditer(text))
    equals = next(token.end() for token in tokens if token.group() == "=")
    start = len(text) - len(text[equals:].lstrip(" \t"))
    last = [token for token in tokens if token.group() != "\n"][-1]
    end = len(text[: last.start() if last.group().startswith("#") else None].rstrip(" \t\r\n"))
    return text[:start], text[start:end], text[end:]


def path_of(statement: str) -> tuple[str, ...]:
    """Return the keys that a valid statement spells, which are none for a comment or an empty line."""
    data: Any = _statement(statement)
    if not _is_header(statement) and any(isinstance(value, dict) for value in data.values()):
        # The keys of an inline table belong to the value.
        data = _statement(sides(statement)[0] + "0")
    path: tuple[str, ...] = ()
    while isinstance(data, dict) and data:
        key, data = next(iter(data.items()))
        path += (key,)
    return path


# A config is loaded anew for each edit that is tried on it.
@lru_cache(maxsize=128)
def _parse(content: bytes, name: str) -> dict[str, Any]:
    from tomlkit.exceptions import TOMLKitError

    if b"\0" in content:
        raise Refused(f"{name} is not UTF-8 text. Save it as UTF-8.")
    too_deep = Refused(f"{name} nests deeper than the limit of {MAX_DEPTH} levels.")
    tables, line, statement = _Tables(), 1, ""
    try:
        for statement in split(content.decode("utf-8-sig", "surrogateescape")):
            tables.add(statement)
            line += statement.count("\n")
    except _TooSlow:
        raise Refused(
            f"The value at line {line} of {name} takes longer to read than the limit of {MAX_STATEMENT_SECONDS} s. "
            "Put its keys under table headers."
        ) from None
    except RecursionError:
        raise too_deep from None
    except (TOMLKitError, ValueError, _DefinedTwiceError) as error:
        if "levels deep" in str(error):
            raise too_deep from None
        line += min(getattr(error, "line", 1) - 1, statement.rstrip().count("\n"))
        raise Refused(
            f"{name} is not valid TOML: {_fault(statement, error)} near line {line}. Fix it and run again."
        ) from None
    if _depth(tables.root) > MAX_DEPTH:
        raise too_deep
    return tables.root


# An edit leaves most statements as they were.
@lru_cache(maxsize=1 << 16)
def _statement(text: str) -> dict[str, Any]:
    import tomlkit

    with _cpu_limit(MAX_STATEMENT_SECONDS) if len(text) > _LONG_STATEMENT else contextlib.nullcontext():
        return tomlkit.parse(text).unwrap()


def _is_header(statement: str) -> bool:
    return statement.lstrip().startswith("[")


class _Tables:
    """TOML defines a table once: by a header or by dotted keys. Nothing is added to an inline table or an array."""

    IMPLIED, HEADED, DOTTED, ARRAY = range(4)

    def __init__(self) -> None:
        self.root: dict[str, Any] = {}
        self.section = self.root
        self.origins: dict[int, int] = {}
        """How each table and each array of tables was made, by its id. Values have no entry."""

    def add(self, statement: str) -> None:
        path = path_of(statement)
        if path and _is_header(statement):
            self._open(path, is_array=statement.lstrip().startswith("[["))
        elif path:
            table, data = self.section, _statement(statement)
            for key in path[:-1]:
                table, data = self._child(table, key, self.DOTTED, self.IMPLIED), data[key]
                self.origins[id(table)] = self.DOTTED
            if path[-1] in table:
                raise _DefinedTwiceError
            table[path[-1]] = copy.deepcopy(data[path[-1]])

    def _open(self, path: tuple[str, ...], *, is_array: bool) -> None:
        table = self.root
        for key in path[:-1]:
            child = self._child(table, key, self.IMPLIED, self.HEADED, self.DOTTED, self.ARRAY)
            table = child[-1] if isinstance(child, list) else child
        if is_array:
            self.section = {}
            self._child(table, path[-1], self.ARRAY).append(self.section)
        else:
            self.section = self._child(table, path[-1], self.IMPLIED)
        self.origins[id(self.section)] = self.HEADED

    def _child(self, table: dict[str, Any], key: str, *origins: int) -> Any:
        """Return a child that was made in one of these ways. A missing one is made in the first."""
        if key not in table:
            table[key] = [] if origins[0] == self.ARRAY else {}
            self.origins[id(table[key])] = origins[0]
        if self.origins.get(id(table[key])) not in origins:
            raise _DefinedTwiceError
        return table[key]


def _fault(statement: str, error: Exception) -> str:
    """Name the faults that an editor does not show."""
    if isinstance(error, _DefinedTwiceError) or "already exists" in str(error) or "Redefinition" in str(error):
        return "a table or key is defined twice"
    if re.search(r"\r(?!\n)", statement):
        return "a line ends in CR alone"
    if "\u00a0" in _TOKEN.sub("", statement):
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
    """tomlkit can need hours for one inline table, if thousands of its keys are dotted."""

    def stop(_signal: int, _frame: object) -> None:
        raise _TooSlow

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
