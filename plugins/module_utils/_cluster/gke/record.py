"""Store a pool's settings on its DaemonSet, for the runs that leave them out."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._core import names
from ..client import stored
from ..client.kubectl import Object
from ..client.objects import annotation_of, dig, name_of
from ..client.owned import SETTINGS
from . import manifests

DEFAULTS = {"plugin": "auto", "driver": "auto", "driver_version": "", "images": {}, "take_over": False}
RECORDED = (*DEFAULTS, "image_mirrors")
# The keys of the images, by the names of the containers that run them.
CONTAINERS = {manifests.AGENT: "python", "toolkit": "toolkit", "install": "installer", "partition": "partitioner"}


def render(params: Mapping[str, Any]) -> dict[str, str]:
    return {SETTINGS: json.dumps({"format": stored.FORMAT, **_recorded(params)}, sort_keys=True)}


def _recorded(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in RECORDED}


def read(agent: Object | None, installer: Object | None) -> dict[str, Any]:
    """Return the settings of a pool with these DaemonSets. Without a record, the DaemonSets themselves tell."""
    if agent is None:
        return {}
    text = annotation_of(agent, SETTINGS)
    if text is None:
        return _as_it_runs(agent, installer)
    refusal = stored.unreadable(f"The annotation {SETTINGS} of the DaemonSet {name_of(agent)}")
    return stored.decode(text, _recorded, refusal)


def _as_it_runs(agent: Object, installer: Object | None) -> dict[str, Any]:
    pods = [dig(item, "spec", "template", "spec", default={}) for item in (agent, installer)]
    containers = [each for pod in pods for key in ("initContainers", "containers") for each in pod.get(key, [])]
    words = [word for each in containers for word in each.get("command", [])]
    images = {CONTAINERS.get(each["name"], each["name"]): each["image"] for each in containers}
    usual = {**manifests.IMAGES, "toolkit": f"{names.TOOLKIT_IMAGE}:v1.20.0"}
    mirrors, own = {}, {}
    for key, image in images.items():
        if key in usual and image not in (usual[key], manifests.IMAGES[key]):
            registry, _slash, rest = usual[key].partition("/")
            if rest and image.endswith(f"/{rest}"):
                mirrors[registry] = image.removesuffix(f"/{rest}")
            else:
                own[key] = image
    return {
        "driver": "auto" if installer else "external",
        "driver_version": next((word.partition("=")[2] for word in words if word.startswith("--version=")), ""),
        "images": own,
        "image_mirrors": mirrors or None,
        "take_over": "--take-over" in words,
    }
