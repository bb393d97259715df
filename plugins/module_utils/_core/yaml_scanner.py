"""PyYAML, adjusted to accept and refuse the same syntax as go-yaml v2.

Importing PyYAML is slow, so `yaml_reader` imports this module only when it has something to read.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from .errors import GpuError, Refused

try:
    from yaml import AliasEvent, SafeLoader, ScalarNode
except ImportError:
    # Ansible requires that every file can be imported without its libraries.
    SafeLoader = object  # type: ignore[assignment,misc]

TAB = "a tab stands where only spaces may"
NULL, MERGE, TEXT = (f"tag:yaml.org,2002:{name}" for name in ("null", "merge", "str"))
_PLAIN_TAGS = {**dict.fromkeys(("", "~", "null", "Null", "NULL"), NULL), "<<": MERGE}
_WHITE_SPACE = re.compile("[ \t\r\n\x85\u2028\u2029]*")
_INDENT_WITH_TAB = re.compile("[\r\n\x85\u2028\u2029]( *)\t")


def refusal(mark: Any, cause: str) -> GpuError:
    return Refused(f"line {mark.line + 1}: {cause}")


class Loader(SafeLoader):
    """PyYAML takes no tab for a space, and Go takes any that is not part of an indent."""

    def __init__(self, content: bytes | str, max_depth: int) -> None:
        super().__init__(content)
        self.depth, self.max_depth = 0, max_depth
        # Go knows \' and does not know \/.
        escapes = {key: text for key, text in SafeLoader.ESCAPE_REPLACEMENTS.items() if key != "/"}
        vars(self)["ESCAPE_REPLACEMENTS"] = escapes | {"'": "'"}

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return _PLAIN_TAGS.get(value, TEXT) if kind is ScalarNode and implicit[0] else TEXT

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if self.depth == self.max_depth:
            raise refusal(event.start_mark, f"it is nested deeper than {self.max_depth} levels")
        if not isinstance(event, AliasEvent):
            # An anchor may be defined again.
            self.anchors.pop(event.anchor, None)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.peek() == "\t":
            if self.allow_simple_key and not self.flow_level:
                raise refusal(self.get_mark(), TAB)
            self.forward()
            super().scan_to_next_token()

    def scan_plain(self) -> Any:
        token: Any = super().scan_plain()
        # Within brackets too, only a colon that white space follows ends a key.
        if self.flow_level and self.peek() == ":" and self.peek(1) in ",[]{}":
            token.value += " :" if self.index > token.end_mark.index else ":"
            self.forward()
        return token

    def scan_plain_spaces(self, indent: int, start_mark: Any) -> Any:
        ahead = _WHITE_SPACE.match(self.buffer, self.pointer)
        if not ahead or "\t" not in ahead[0]:
            return super().scan_plain_spaces(indent, start_mark)
        for found in _INDENT_WITH_TAB.finditer(ahead[0]):
            if len(found[1]) < indent:
                self.forward(found.end())
                raise refusal(self.get_mark(), TAB)
        with self._as_spaces("\t"):
            return super().scan_plain_spaces(indent, start_mark)

    def scan_directive(self) -> Any:
        with self._as_spaces("\t"):
            token = super().scan_directive()
        if token.name != "TAG" and token.value != (1, 1):
            raise refusal(token.start_mark, "the only directives are %YAML 1.1 and %TAG")
        return token

    def scan_tag(self) -> Any:
        with self._as_spaces("\t"):
            return super().scan_tag()

    def scan_flow_scalar(self, style: str) -> Any:
        start = self.get_mark()
        try:
            token = super().scan_flow_scalar(style)
            token.value.encode()
        except (ValueError, OverflowError):
            raise refusal(start, "an escape in double quotes stands for no character") from None
        return token

    def scan_block_scalar_indicators(self, start_mark: Any) -> Any:
        with self._as_spaces("\t#"):
            return super().scan_block_scalar_indicators(start_mark)

    def scan_block_scalar_ignored_line(self, start_mark: Any) -> None:
        with self._as_spaces("\t"):
            super().scan_block_scalar_ignored_line(start_mark)

    def scan_block_scalar_indentation(self) -> Any:
        found = super().scan_block_scalar_indentation()
        if self.peek() == "\t":
            raise refusal(self.get_mark(), TAB)
        return found

    @contextlib.contextmanager
    def _as_spaces(self, characters: str) -> Iterator[None]:
        """The scanner decides by `peek` and copies text by `prefix`, so a value keeps its tabs."""
        peek = self.peek
        vars(self)["peek"] = lambda index=0: " " if peek(index) in characters else peek(index)
        try:
            yield
        finally:
            del vars(self)["peek"]
