"""Filters that read the user's variables."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

DOCUMENTATION = r"""
name: _variables
short_description: Read the user's variables
description: Private to this collection. The docstring of each filter says what it returns.
"""

COLLECTION = Path(__file__).resolve().parents[2]


def as_list(value: str | Iterable[Any]) -> list[Any]:
    """Return a list as a module would read it. Values from `-e name=value` and from Terraform arrive as strings."""
    return [word.strip() for word in value.split(",") if word.strip()] if isinstance(value, str) else list(value)


def lowercase_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in values.items()}


def controller_path(path: str, playbook_dir: str, if_present: bool = False) -> str:
    """Return the path for a task on the controller, which runs in the playbook's folder.

    For our own playbooks that folder is inside the collection, so a relative path then starts at the working folder.
    With `if_present`, what is not there is left alone, since it may be no path.
    """
    if not path or Path(playbook_dir).resolve() != COLLECTION / "playbooks":
        return path
    expanded = os.path.expanduser(os.path.expandvars(path))
    return path if if_present and not os.path.exists(expanded) else os.path.abspath(expanded)


def hosts_with(hosts: Iterable[str], hostvars: Mapping[str, Any], *names: str, prefix: str = "") -> list[str]:
    """Return the hosts on which one of the variables has a true value that begins with the prefix."""

    def has(host: str, name: str) -> bool:
        with suppress(UndefinedError):
            value = hostvars[host].get(name)
            return bool(value) and str(value).startswith(prefix)
        return False

    return [host for host in hosts if any(has(host, name) for name in names)]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        filters = (as_list, lowercase_keys, controller_path, hosts_with)
        return {f"_{each.__name__}": each for each in filters}
