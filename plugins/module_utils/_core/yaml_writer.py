"""YAML for people, Kubernetes and Ansible to read."""

from __future__ import annotations

import re
from typing import Any


def to_yaml(*documents: Any, for_ansible: bool = False, width: int = 120) -> str:
    import yaml

    class Plain(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: Plain, value: str) -> yaml.ScalarNode:
        # Ansible would take braces for a template.
        unsafe = for_ansible and any(mark in value for mark in ("{{", "{%", "{#"))
        # Kubernetes reads more words as booleans and numbers than PyYAML quotes.
        risky = re.fullmatch(r"[yYnN]|[-+.0-9][-+.0-9a-fA-FxXoO_]*", value)
        style = "|" if "\n" in value else "'" if risky else None
        return dumper.represent_scalar("!unsafe" if unsafe else "tag:yaml.org,2002:str", value, style)

    Plain.add_representer(str, text)
    return str(yaml.dump_all(documents, Dumper=Plain, sort_keys=False, width=width))
