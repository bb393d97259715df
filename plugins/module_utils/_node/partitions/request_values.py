"""Read the single values of a layout or config file. Any of them may arrive as text, or mistyped by YAML."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ..._core.errors import Refused
from ..gpu import pci

MAX_COUNT = 256
MAX_ITEMS = 1024
VENDOR = int(pci.NVIDIA, 16)
# Ids below Maxwell's first cannot be partitioned, and are what YAML makes of an unquoted id such as 2330.
FIRST_DEVICE_ID = 0x1340
ADDRESS = re.compile(r"([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
UUID = re.compile(r"(?:gpu-)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "0"), False),
}


def shown(value: Any) -> str:
    if isinstance(value, (dict, list)):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = "an empty value" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def check_keys(mapping: dict[Any, Any], known: Iterable[str]) -> None:
    known = list(known)
    for key in mapping:
        if key not in known:
            raise Refused(f"the key {shown(key)} is unknown. The keys are: {', '.join(known)}")


def items(value: Any) -> list[Any]:
    """Return the items of a list, of one value, or of values separated by commas."""
    found = list(value) if isinstance(value, (list, tuple)) else [value]
    if isinstance(value, str):
        found = [part for part in value.split(",") if part.strip()]
    if len(found) > MAX_ITEMS:
        raise Refused(f"a list is longer than the limit of {MAX_ITEMS} items")
    return found


def boolean(value: Any, key: str) -> bool:
    if _word(value) not in BOOLEANS:
        raise Refused(f"{key} must be true or false, not {shown(value)}")
    return BOOLEANS[_word(value)]


def gpus(value: Any) -> tuple[str, ...] | None:
    """Return the GPUs that are named, or None for all."""
    named = items(value)
    if [_word(item) for item in named] == ["all"]:
        return None
    return tuple(dict.fromkeys(gpu(item) for item in named))


def gpu(value: Any) -> str:
    word = _word(value)
    if re.fullmatch("[0-9]{1,4}", word):
        return str(int(word))
    if ADDRESS.fullmatch(word):
        return pci.normalise(word)
    uuid = UUID.fullmatch(word)
    if uuid:
        return f"GPU-{uuid[1]}"
    if re.fullmatch(r"[0-9]+\.[0-9]+", word):
        raise Refused(
            f"{shown(value)} is not a GPU. YAML reads an unquoted PCI address as such a number, "
            'so put the address in quotes: "0000:07:00.0"'
        )
    raise Refused(
        f"{shown(value)} is not a GPU. Give all by itself, or indexes, PCI addresses (0000:07:00.0) and UUIDs (GPU-...)"
    )


def device_filter(value: Any) -> list[tuple[int, int | None]]:
    """Return pairs of a device id and, where one is given, a subsystem id as <device><vendor>."""
    return [] if value is None else list(dict.fromkeys(_device(item) for item in items(value)))


def counts(value: Any, key: str) -> dict[str, int]:
    """Return the counts by name, from a mapping or from names that count once each."""
    if isinstance(value, dict):
        pairs = [(_name(name, key), _count(name, value[name])) for name in items(list(value))]
    else:
        pairs = [(_name(name, key), 1) for name in items(value)]
    spellings: dict[str, str] = {}
    found: dict[str, int] = {}
    for name, count in pairs:
        if isinstance(value, dict) and name.lower() in spellings:
            raise Refused(f"{key} has {name} twice")
        first = spellings.setdefault(name.lower(), name)
        found[first] = _count(name, found.get(first, 0) + count)
    return {name: count for name, count in found.items() if count}


def _word(value: Any) -> str:
    return str(value).strip().lower() if isinstance(value, (str, int, float)) else ""


def _name(value: Any, key: str) -> str:
    if isinstance(value, bool) or not re.fullmatch(r"[\w .+,-]{1,64}", _word(value), re.ASCII):
        raise Refused(f"{shown(value)} in {key} is not a name. Write {key} as {{NAME: COUNT}}, or as a list of names")
    return str(value).strip()


def _count(name: Any, value: Any) -> int:
    whole = re.fullmatch(r"\+?([0-9]{1,9})(\.0*)?", _word(value))
    if not whole or int(whole[1]) > MAX_COUNT:
        raise Refused(f"the count of {name} must be a whole number from 0 to {MAX_COUNT}, not {shown(value)}")
    return int(whole[1])


def _device(value: Any) -> tuple[int, int | None]:
    word = _word(value)
    if isinstance(value, int):
        word = hex(value) if value >= FIRST_DEVICE_ID else ""
    short = re.fullmatch("(?:10de:|0x)?([0-9a-f]{4})", word)
    if short:
        return int(short[1], 16), None
    first, colon, second = word.partition(":")
    device, subsystem = _packed(first), _packed(second)
    if device is None or device & 0xFFFF != VENDOR or (colon and subsystem is None):
        raise Refused(
            f"{shown(value)} is not a filter for NVIDIA GPUs. Write the PCI device id and then 10DE, in quotes: "
            '"0x20B010DE", or with a subsystem id "0x20B010DE:0x134F10DE"'
        )
    return device >> 16, subsystem


def _packed(word: str) -> int | None:
    """Return two 16-bit ids as one number. It is decimal where YAML read a number and a template made it text."""
    if re.fullmatch("0x[0-9a-f]{5,8}|[0-9a-f]{4}10de", word):
        return int(word, 16)
    return int(word) if re.fullmatch("[0-9]{9,10}", word) and int(word) < 1 << 32 else None
