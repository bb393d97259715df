"""Filters that read and check the user's variables."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from jinja2 import UndefinedError

DOCUMENTATION = r"""
name: _variables
short_description: Read and check the user's variables
description: Private to this collection. The docstring of each filter says what it returns.
"""

COLLECTION = Path(__file__).resolve().parents[2]
# High enough to pass the variables of other NVIDIA roles, which share our prefixes.
SIMILARITY = 0.94
# Ten times as fast, where PyYAML was built with it.
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# A driver's second number is below 400, so 580.142 and 550.67 have lost no zero. 550.12 may have been 550.120.
WHOLE_DRIVER_VERSION = re.compile(r"\d+\.(\d{3}|[4-9]\d)")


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


def spelling_errors(names: Iterable[str]) -> list[str]:
    """Return a sentence for each name that is nearly one of ours, and that Ansible would silently ignore."""
    specs = (yaml.load(path.read_bytes(), LOADER) for path in COLLECTION.glob("roles/*/meta/argument_specs.yml"))
    known = [name for spec in specs for name in spec["argument_specs"]["main"]["options"]]
    guesses = {name: difflib.get_close_matches(name, known, 1, SIMILARITY) for name in names if name not in known}
    return [
        f"{name} is no variable of this collection: did you mean {near[0]}?" for name, near in guesses.items() if near
    ]


def rounding_errors(names: Iterable[str], values: Iterable[Any]) -> list[str]:
    """Return a sentence for each version that YAML has read as a decimal number."""
    return [
        f"{name} was read as a decimal number, {value}, which may have lost final zeros. Put it in quotes."
        for name, value in zip(names, values, strict=True)
        if isinstance(value, float)
        and not (name == "nvidia_driver_package_version" and WHOLE_DRIVER_VERSION.fullmatch(str(value)))
    ]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        filters = (as_list, lowercase_keys, controller_path, hosts_with, spelling_errors, rounding_errors)
        return {f"_{each.__name__}": each for each in filters}
