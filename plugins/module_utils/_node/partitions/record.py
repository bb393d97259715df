"""Load and save the layout that each boot rebuilds, by PCI address."""

from __future__ import annotations

from ..._core.plan import Plan
from ..host import record_types, records
from .model import Instance, Layout, Vgpu


def load() -> dict[str, Layout]:
    record = records.PARTITIONS.load()
    return decode(record["gpus"]) if record else {}


def plan(layouts: dict[str, Layout]) -> Plan:
    result = Plan()
    gpus = encode({address: layout for address, layout in layouts.items() if layout != Layout()})
    if gpus:
        records.PARTITIONS.plan_save(result, {"gpus": gpus})
    else:
        records.PARTITIONS.plan_remove(result)
    return result


def encode(layouts: dict[str, Layout]) -> dict[str, record_types.Layout]:
    return {address: _encode(layout) for address, layout in layouts.items()}


def decode(stored: dict[str, record_types.Layout]) -> dict[str, Layout]:
    return {address: _decode(values) for address, values in stored.items()}


def _encode(layout: Layout) -> record_types.Layout:
    instances: list[record_types.Instance] = [
        {"profile": each.profile, "start": each.start, "compute": list(each.compute)} for each in layout.instances or ()
    ]
    vgpus: list[record_types.Vgpu] = [
        {"type": each.type, "function": each.function, "uuid": each.uuid} for each in layout.vgpus or ()
    ]
    return {
        "mig": layout.mig,
        "instances": None if layout.instances is None else instances,
        "functions": layout.functions,
        "mixed_sizes": layout.mixed_sizes,
        "vgpus": None if layout.vgpus is None else vgpus,
    }


def _decode(values: record_types.Layout) -> Layout:
    instances = (Instance(each["profile"], each["start"], tuple(each["compute"])) for each in values["instances"] or ())
    vgpus = (Vgpu(each["type"], each["function"], each["uuid"]) for each in values["vgpus"] or ())
    return Layout(
        mig=values["mig"],
        instances=None if values["instances"] is None else tuple(instances),
        functions=values["functions"],
        mixed_sizes=values["mixed_sizes"],
        vgpus=None if values["vgpus"] is None else tuple(vgpus),
    )
