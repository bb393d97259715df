"""/etc/gpu-node/partitions.json: the layout that each boot rebuilds, by PCI address."""

from __future__ import annotations

from typing import Any

from ..._core.plan import Plan
from ..host import own_files, state
from .model import Instance, Layout, Vgpu

NAME = "partitions"
PATH = state.path(NAME)


def load() -> dict[str, Layout]:
    return {address: layout_of(values) for address, values in state.load(NAME).get("gpus", {}).items()}


def plan(layouts: dict[str, Layout]) -> Plan:
    result = Plan()
    gpus = {address: plain(layout) for address, layout in layouts.items() if layout != Layout()}
    if gpus:
        own_files.plan_write(result, PATH, state.render({"gpus": gpus}))
    else:
        own_files.plan_remove(result, PATH)
    return result


def plain(layout: Layout) -> dict[str, Any]:
    instances = layout.instances and [
        {"profile": each.profile, "start": each.start, "compute": list(each.compute)} for each in layout.instances
    ]
    vgpus = layout.vgpus and [
        {"type": each.type, "function": each.function, "uuid": each.uuid} for each in layout.vgpus
    ]
    return {**vars(layout), "instances": instances, "vgpus": vgpus}


def layout_of(values: dict[str, Any]) -> Layout:
    instances, vgpus = values["instances"], values["vgpus"]
    return Layout(
        mig=values["mig"],
        instances=None if instances is None else tuple(map(_instance, instances)),
        functions=values["functions"],
        mixed_sizes=values["mixed_sizes"],
        vgpus=None if vgpus is None else tuple(map(_vgpu, vgpus)),
    )


def _instance(values: dict[str, Any]) -> Instance:
    return Instance(str(values["profile"]), int(values["start"]), tuple(map(int, values["compute"])))


def _vgpu(values: dict[str, Any]) -> Vgpu:
    return Vgpu(str(values["type"]), None if values["function"] is None else int(values["function"]), values["uuid"])
