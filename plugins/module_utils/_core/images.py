"""Mirrors of container images."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .errors import Refused


def mirrored(image: str, mirrors: Mapping[str, Any]) -> str:
    """Return the image's name at its mirror. The longest key that is its registry, or a folder in it, applies."""
    for source, target in mirrors.items():
        if not all(
            isinstance(part, str) and re.fullmatch(r"[\w.-]+(:\d+)?(/[\w.-]+)*/?", part) for part in (source, target)
        ):
            raise Refused(
                f"The image mirror for {source!r} is not of the form docker.io: mirror.example.com/docker. "
                "Give no scheme and no password."
            )
    for source in sorted(mirrors, key=len, reverse=True):
        prefix = source.rstrip("/")
        if f"{image}/".startswith(f"{prefix}/"):
            return str(mirrors[source]).rstrip("/") + image[len(prefix) :]
    return image
