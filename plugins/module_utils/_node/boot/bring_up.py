"""Go from an installed driver to a spec. A play and a boot share this sequence."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

from ..._core import system
from ..._core.errors import HungError, Refused
from ..._core.names import OPERATOR_DRIVER_ROOT
from ..._core.plan import Plan
from ..cdi import devices, install, own_spec
from ..cdi.settings import Settings
from ..gpu import dra_link, inventory, kmod, nested, nodes, nvml, roots
from ..host import records
from ..imex import channels
from ..partitions import record
from ..partitions.model import Layout


@dataclass
class BringUp(Plan):
    answering: list[str] = field(default_factory=list)
    """These are the GPUs that NVML reached. If the modules have yet to load, applying the plan fills this in."""


def owns_driver(settings: Settings) -> bool:
    """Return whether the modules and nodes are ours to load and make. Those of a driver container are not."""
    root = roots.find(settings.driver_root)
    return (settings.dev_root or root.dev_root) == "/" and root.path != OPERATOR_DRIVER_ROOT


def loads_modules(settings: Settings) -> bool:
    return owns_driver(settings) and not nested.is_nested()


def plan(settings: Settings, replaces: str | None = None, *, refuse_hung: bool = False) -> BringUp:
    """Plan to load the modules, and to make the device nodes and the spec.

    A boot offers those that answer. A play sets `refuse_hung`, since each of its later steps would wait again.
    """
    if system.IS_COS and kmod.loaded() is None:
        raise Refused(kmod.NOT_ON_COS)
    if nested.is_nested():
        inventory.require_lent(settings.driver_root)
    result = BringUp()
    if loads_modules(settings) and not system.IS_COS:
        result.extend(kmod.plan_load())
    loaded = partial(_plan_loaded, result, settings, replaces, refuse_hung)
    result.then(f"make the device nodes and the CDI spec {settings.target}", loaded)
    return result


def _plan_loaded(whole: BringUp, settings: Settings, replaces: str | None, refuse_hung: bool) -> Plan:
    make_nodes = owns_driver(settings)
    root = roots.find(settings.driver_root)
    snapshot = nvml.snapshot(root)
    if snapshot.hung and refuse_hung:
        silent = set(inventory.expected()) - {gpu.pci_address for gpu in snapshot.gpus}
        raise HungError(
            f"{snapshot.error} No answer came from {', '.join(sorted(silent)) or 'the driver'}, so the node cannot "
            "pass verification, and its spec was left as it was. Reset the GPU or reboot the node. Until then, "
            "`gpu-node apply` offers the GPUs that answer."
        )
    result = nodes.plan(snapshot.gpus) if make_nodes else Plan()
    # Before the spec, since nvidia-ctk sees these links too.
    result.extend(dra_link.plan_refresh(root))
    whole.answering = [gpu.pci_address for gpu in snapshot.gpus]
    if _is_declared_empty(snapshot):
        result.extend(own_spec.plan_vacate(settings.target))
        result.warnings.append("Every GPU is in MIG mode with no instances, as declared, so there is no CDI spec.")
        return result
    result.then(f"update {settings.target}", partial(_plan_spec, settings, snapshot, replaces))
    if make_nodes and records.IMEX.exists():
        result.then("make the IMEX channels", channels.plan_recorded)
    return result


def _plan_spec(settings: Settings, snapshot: nvml.Snapshot, replaces: str | None) -> Plan:
    """Plan the spec. A new one has hundreds of lines, so --diff only names it."""
    result = install.plan_present(settings, snapshot, replaces)
    result.steps = [replace(step, diff=None) if step.shows_new_file else step for step in result.steps]
    return result


def _is_declared_empty(snapshot: nvml.Snapshot) -> bool:
    if snapshot.error or not snapshot.gpus or devices.offered(snapshot.gpus):
        return False
    layouts = record.load()
    return all(layouts.get(gpu.pci_address, Layout()).instances == () for gpu in snapshot.gpus)
