"""CDI spec text to plain data and back."""

from __future__ import annotations

import json
from typing import Any

from ..host.errors import NodeError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20
MAX_VALUES = 200_000
TOO_DEEP = f"it is nested deeper than {MAX_DEPTH} levels"


def parse(data: bytes) -> Any:
    """JSON or YAML, whatever the file's name: runtimes read both with one parser."""
    if len(data) > MAX_BYTES:
        raise NodeError(f"it is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        return json.loads(data, object_pairs_hook=_unique)
    except RecursionError:
        raise NodeError(TOO_DEEP) from None
    except ValueError:
        return _parse_yaml(data)


def render(spec: dict[str, Any], path: str) -> str:
    import yaml

    text = json.dumps(spec, indent=2) + "\n"
    if path.endswith(".json"):
        return text
    # The round trip through JSON unshares objects, which YAML would write as aliases.
    return "---\n" + yaml.safe_dump(json.loads(text), sort_keys=False, width=4096)


def _unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise NodeError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping


def _parse_yaml(data: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """Limits depth before the parser recurses."""

        depth = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.depth += 1
            if self.depth > MAX_DEPTH:
                raise NodeError(TOO_DEEP)
            node = super().compose_node(parent, index)
            self.depth -= 1
            return node

    budget = MAX_VALUES

    def plain(node: yaml.Node, depth: int) -> Any:
        """Scalars stay text, since YAML's own typing reads the device name 1:0 as 60."""
        nonlocal budget
        budget -= 1
        if depth > MAX_DEPTH or budget < 0:
            raise NodeError(TOO_DEEP if budget >= 0 else f"it expands to more than {MAX_VALUES} values")
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        if not isinstance(node, yaml.MappingNode):
            return None if node.tag.endswith(":null") else node.value
        mapping = _unique([(str(plain(key, depth + 1)), plain(value, depth + 1)) for key, value in node.value])
        merged = mapping.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise NodeError("<< merges something that is not a mapping")
            mapping = {**base, **mapping}
        return mapping

    try:
        first = next(yaml.compose_all(data, Loader), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it is not YAML")
        raise NodeError(f"line {mark.line + 1}: {problem}" if mark else problem) from error
    return plain(first, 0) if first else None
