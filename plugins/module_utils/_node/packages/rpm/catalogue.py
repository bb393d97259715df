"""What dnf or zypper offers. Each question takes seconds, so related names are asked for together, and once."""

from __future__ import annotations

from .. import recipes
from ..base import is_any, is_driver_version
from . import rpm
from .tool import Apart, Offer, Tool

TOGETHER = (
    *recipes.DRIVER_STACK,
    "kernel*-devel*",
    "kernel*-modules-extra",
    "dkms",
    "gcc*",
    "g++*",
    "make",
    "elf*",
    "*epel*",
)


class Catalogue:
    def __init__(self, tool: Tool, apart: Apart | None = None) -> None:
        self.tool, self.apart = tool, apart
        self.answers: dict[tuple[str, ...], list[Offer]] = {}

    def __call__(self, name: str) -> list[str]:
        """The versions on offer, newest first."""
        together = is_any(name, TOGETHER)
        found = self._search(TOGETHER if together else (name,))
        return sorted(
            {each.package.version for each in found if each.package.name == name}, key=rpm.order, reverse=True
        )

    def with_drivers(self) -> list[str]:
        """The repositories that have a part of a driver."""
        parts = (each for each in self._search(TOGETHER) if rpm.is_part(each.package.name))
        return sorted({each.repository for each in parts if is_driver_version(each.package.version)})

    def _search(self, patterns: tuple[str, ...]) -> list[Offer]:
        if patterns not in self.answers:
            self.answers[patterns] = self.tool.search(patterns, self.apart)
        return self.answers[patterns]
