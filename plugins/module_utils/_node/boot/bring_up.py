"""From an installed driver to a spec: the sequence that a play and a boot share."""

from __future__ import annotations

from functools import partial

from ..._core import system
from ..._core.errors import GpuError, HungError
from ..._core.plan import Plan
from ..cdi import devices, install, own_spec
from ..cdi.settings import Settings
from ..gpu import inventory, kmod, nested, nodes, nvml, roots
from ..partitions import record
from ..partitions.model import Layout


def owns_driver(settings: Settings) -> bool:
    """The modules and nodes of a driver container are that container's to load and make."""
    root = roots.find(settings.driver_root)
    return (settings.dev_root or root.dev_root) == "/" and root.path != roots.OPERATOR_ROOT


def loads_modules(settings: Settings) -> bool:
    return owns_driver(settings) and not nested.is_nested()


def plan(settings: Settings, replaces: str | None = None, *, refuse_hung: bool = False) -> Plan:
    """The result's `answering` lists the GPUs that NVML reached.

    A boot offers those that answer. A play sets `refuse_hung`, since each of its later steps would wait again.
    """
    ours = owns_driver(settings)
    if system.IS_COS and kmod.loaded() is None:
        raise GpuError(kmod.NOT_ON_COS)
    if nested.is_nested():
        inventory.require_lent(settings.driver_root)
    result = kmod.plan_load() if loads_modules(settings) and not system.IS_COS else Plan()
    loaded = partial(_plan_loaded, settings, ours, replaces, refuse_hung)
    return result.then(f"make the device nodes and {settings.target}", loaded)


def _plan_loaded(settings: Settings, make_nodes: bool, replaces: str | None, refuse_hung: bool) -> Plan:
    snapshot = nvml.snapshot(roots.find(settings.driver_root))
    if snapshot.hung and refuse_hung:
        silent = set(inventory.expected()) - {gpu.pci_address for gpu in snapshot.gpus}
        raise HungError(
            f"{snapshot.error} No answer came from {', '.join(sorted(silent)) or 'the driver'}, so the node cannot "
            "pass verification, and its spec was left as it was. Reset the GPU or reboot the node. Until then, "
            "`gpu-node apply` offers the GPUs that answer."
        )
    result = nodes.plan(snapshot.gpus) if make_nodes else Plan()
    result.result["answering"] = [gpu.pci_address for gpu in snapshot.gpus]
    if _is_declared_empty(snapshot):
        result.extend(own_spec.plan_vacate(settings.target))
        result.warnings.append("Every GPU is in MIG mode with no instances, as declared, so there is no CDI spec.")
        return result
    return result.then(f"update {settings.target}", partial(install.plan_present, settings, snapshot, replaces))


def _is_declared_empty(snapshot: nvml.Snapshot) -> bool:
    if snapshot.error or not snapshot.gpus or devices.offered(snapshot.gpus):
        return False
    layouts = record.load()
    return all(layouts.get(gpu.pci_address, Layout()).instances == () for gpu in snapshot.gpus)
