"""CDI spec text to plain data and back."""

from __future__ import annotations

import functools
import json
from typing import Any

from ..._core import yaml_reader

MAX_BYTES = yaml_reader.MAX_BYTES


def parse(data: bytes) -> Any:
    """Read JSON or YAML, whatever the file's name: runtimes use one parser for both, which refuses a repeated key."""
    return yaml_reader.load(data, strict=True)


def render(spec: dict[str, Any], path: str) -> str:
    return json.dumps(spec, indent=2) + "\n" if path.endswith(".json") else _as_yaml(json.dumps(spec))


@functools.lru_cache(maxsize=1)
def _as_yaml(text: str) -> str:
    """PyYAML is slow, and several layers of one plan ask for the same spec."""
    import yaml

    # The round trip through JSON unshares objects, which YAML would write as aliases.
    return "---\n" + yaml.safe_dump(json.loads(text), sort_keys=False, width=4096)
