"""Read the roles' argument specs, and check the variables of roles that a run may never enter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

ROLES = Path(__file__).resolve().parents[2] / "roles"
# Ten times as fast, where PyYAML was built with it.
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def public_roles() -> list[str]:
    return [path.parts[-3] for path in ROLES.glob("*/meta/argument_specs.yml")]


def options(role: str) -> dict[str, Any]:
    spec = yaml.load((ROLES / role / "meta/argument_specs.yml").read_bytes(), LOADER)
    return dict(spec["argument_specs"]["main"]["options"])


def problems(roles: Iterable[str], variables: Mapping[str, Any], template: Callable[[Any], Any]) -> list[str]:
    """Return a sentence for each variable whose value its role does not take."""
    spec = {name: option for role in roles for name, option in options(role).items()}
    given = {name: template(variables[name]) for name in spec if name in variables}
    return [f"{each[:1].upper()}{each[1:]}." for each in ArgumentSpecValidator(spec).validate(given).error_messages]
