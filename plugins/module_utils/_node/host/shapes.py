"""Compare JSON data with the type that it should have.

Members that a TypedDict does not name pass, since a later release may have added them. Text that is annotated with a
pattern must match it. Of several TypedDicts in a union, the first whose first member is present applies, else the last.
"""

from __future__ import annotations

from typing import Annotated, Any, Union, get_args, get_origin

_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def fault(value: Any, hint: Any, where: str = "") -> str | None:
    """Return what is wrong with the value, without quoting it, or None if it fits."""
    if hint is Any:
        return None
    choices = get_args(hint) if get_origin(hint) is Union else (hint,)
    fitting = [choice for choice in choices if _json_type(choice) is type(value)]
    if not fitting:
        wanted = " or ".join(dict.fromkeys(_NAMES.get(_json_type(choice), "null") for choice in choices))
        return f"{where} is {_NAMES.get(type(value), 'null')}, and should be {wanted}"
    hint = next((choice for choice in fitting[:-1] if next(iter(choice.__annotations__)) in value), fitting[-1])
    if get_origin(hint) is Annotated:
        return None if get_args(hint)[1].fullmatch(value) else f"{where} holds text of the wrong form"
    if isinstance(value, list):
        inner = (fault(item, get_args(hint)[0], f"{where}[{index}]") for index, item in enumerate(value))
        return next(filter(None, inner), None)
    return _fault_of_object(value, hint, f"{where}." if where else "") if isinstance(value, dict) else None


def _fault_of_object(value: dict[str, Any], hint: Any, prefix: str) -> str | None:
    if get_origin(hint) is dict:
        members = dict.fromkeys(value, get_args(hint)[1])
    else:
        members = hint.__annotations__
        if missing := sorted(hint.__required_keys__ - value.keys()):
            return f"{prefix}{missing[0]} is missing"
    inner = (fault(item, members.get(name, Any), prefix + name[:80]) for name, item in value.items())
    return next(filter(None, inner), None)


def _json_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        return str
    return dict if hasattr(hint, "__required_keys__") else get_origin(hint) or hint
