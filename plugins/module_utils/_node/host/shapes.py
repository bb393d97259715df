"""Compare JSON data with the shape that it should have.

A shape is a type, None, a pattern for text, `[item]` for a list, a tuple of alternatives, or a dictionary for an
object. An object's members are optional unless they are `Needed`, and those that the shape does not name pass. Its key
`str` stands for every member.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


class Needed(NamedTuple):
    shape: Any


class Depending(NamedTuple):
    """An object has one of two shapes, according to whether it has a member."""

    member: str
    present: dict[Any, Any]
    absent: dict[Any, Any]


def fault(value: Any, shape: Any, where: str = "") -> str | None:
    """Return what is wrong with the value, without quoting it, or None if it fits."""
    shape = shape.shape if isinstance(shape, Needed) else shape
    choices = shape if type(shape) is tuple else (shape,)
    fitting = [choice for choice in choices if choice is object or _type(choice) is type(value)]
    if not fitting:
        wanted = " or ".join(_NAMES.get(_type(choice), "null") for choice in choices)
        return f"{where} is {_NAMES.get(type(value), 'null')}, and should be {wanted}"
    shape = fitting[0]
    if isinstance(shape, Depending):
        shape = shape.present if shape.member in value else shape.absent
    if isinstance(shape, re.Pattern):
        return None if shape.fullmatch(value) else f"{where} holds text of the wrong form"
    if isinstance(shape, list):
        inner = (fault(item, shape[0], f"{where}[{index}]") for index, item in enumerate(value))
        return next(filter(None, inner), None)
    return _fault_of_object(value, shape, f"{where}." if where else "") if isinstance(shape, dict) else None


def _fault_of_object(value: dict[str, Any], shape: dict[Any, Any], prefix: str) -> str | None:
    for name, member in shape.items():
        if isinstance(member, Needed) and name not in value:
            return f"{prefix}{name} is missing"
    inner = (fault(item, shape.get(name, shape.get(str, object)), prefix + name[:80]) for name, item in value.items())
    return next(filter(None, inner), None)


def _type(shape: Any) -> type:
    if isinstance(shape, Depending):
        return dict
    return str if isinstance(shape, re.Pattern) else shape if isinstance(shape, type) else type(shape)
