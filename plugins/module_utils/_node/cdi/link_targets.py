"""Mounts that let a device plugin's pod follow the driver's absolute links.

NVIDIA's plugin and HAMi look for the driver's files in a mount of the node's root, but follow a link there in their
own root. Debian's nvidia-smi is a link into /etc/alternatives, so they would leave it out of the spec that they write
for pods. The plugin's pod starts with our spec, and finds the file if that also puts it where the link points.
"""

from __future__ import annotations

import os
from typing import Any

from ..gpu.roots import MAX_LINKS
from .schema import Spec


def add(spec: Spec) -> None:
    """Mount each file that is an absolute link at the link's target too. Libraries are found by their real names."""
    mounts: list[dict[str, Any]] = spec["containerEdits"].get("mounts", [])
    taken = {mount["containerPath"] for mount in mounts}
    for mount in list(mounts):
        source = mount["hostPath"]
        target = _absolute_target(source)
        if target and target not in taken and os.path.isfile(source) and ".so" not in os.path.basename(source):
            mounts.insert(mounts.index(mount), {**mount, "containerPath": target})
            taken.add(target)


def _absolute_target(path: str) -> str | None:
    """Return the first absolute target in a chain of links, or None if the chain has none."""
    for _link in range(MAX_LINKS):
        if not os.path.islink(path):
            break
        target = os.readlink(path)
        if os.path.isabs(target):
            return os.path.normpath(target)
        path = os.path.join(os.path.dirname(path), target)
    return None
