"""The _gpu_uninstall module decides here which layers go, in what order, and when that is refused."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any

from ..._core import consent, files, system
from ..._core.errors import Refused
from ..._core.plan import Plan
from ..gpu import dra_link, services, usage
from ..host import processes, program, records, state
from ..host.lock import converge
from ..imex import package as imex_package
from ..imex import setup as imex_setup
from ..kernel import guards, unload
from ..packages import managers
from ..partitions import record
from ..partitions.vfio import binding as vfio_binding
from ..runtimes import installed, prepared_claims, settings
from ..runtimes.containerd import preload
from ..settings import keep
from ..slurm import install as gres
from ..upgrade import journal, pending
from ..workloads import persistence
from . import boot, partitions, runtime_packages, software, watch
from . import settings as gpu_settings

# From the top. The cluster and the runtimes have modules of their own.
LAYERS = ("kubernetes", "slurm", "runtimes", "imex", "settings", "cdi", "partitions", "toolkit", "driver")
NEEDED_BY = {
    "cdi": ("slurm", "runtimes", "imex"),
    "partitions": ("slurm",),
    "toolkit": ("runtimes", "cdi"),
    "driver": ("slurm", "runtimes", "imex", "settings", "cdi", "partitions"),
}


def run(values: dict[str, Any], check: bool) -> dict[str, Any]:
    if system.IS_COS:
        raise Refused("Container-Optimized OS forgets this set-up at its next boot. For a pool, set gke_cos_pool.")
    program.refuse_newer(values["bundle"])
    guards.refuse_unfinished_upgrade()
    layers, allowed, runtimes = values["layers"], values["allow_disruption"], installed.changed_by_us()
    # A check comes before the runtimes' modules, and a real run after them.
    _refuse_gaps(layers, [] if check and "runtimes" in layers else runtimes)
    restarts = bool(runtimes and "runtimes" in layers)
    undone = runtimes if check and "runtimes" in layers else []
    if check and values["after_cluster"]:
        result = _check_without_pods(layers, allowed, restarts, undone)
    else:
        result = converge(partial(_plan, layers, allowed, restarts, undone), check=check)
    if not check:
        files.remove_if_empty(state.FOLDER)
    return {**result.report(), "runtimes": runtimes, "control_plane": processes.is_control_plane()}


def _check_without_pods(
    layers: Collection[str], allow_disruption: bool, restarts_runtimes: bool, undone: list[str]
) -> Plan:
    """Plan as if no pod had a GPU. The cluster's part refuses for those, and removes the device plugin."""
    try:
        result = _plan(layers, True, restarts_runtimes, undone)
    except unload.HeldError:
        holders = usage.Users().of_any_gpu()
        if not holders or not all(process.in_pod for process in holders):
            raise
        result = Plan()
        result.add("remove the layers, once the device plugin has left", Plan)
    if result.steps or restarts_runtimes:
        _refuse_busy(allow_disruption, pods_too=False)
    return result


def _refuse_gaps(layers: Collection[str], runtimes: list[str]) -> None:
    present = {
        "slurm": records.GRES.exists(),
        "runtimes": runtimes,
        "imex": records.IMEX.exists(),
        "settings": records.GPU_SETTINGS.exists(),
        "cdi": records.CDI.load(),
        "partitions": record.load() or vfio_binding.load(),
    }
    for layer in layers:
        staying = [other for other in NEEDED_BY.get(layer, ()) if present[other]]
        staying = [other for other in staying if other == "runtimes" or other not in layers]
        if staying:
            raise Refused(
                f"The {layer} layer cannot go while the node keeps what needs it: {', '.join(staying)}. "
                "Nothing was changed. Add that to nvidia_uninstall_layers."
            )


def _plan(layers: Collection[str], allow_disruption: bool, restarts_runtimes: bool, undone: list[str]) -> Plan:
    """Plan every layer now, so that any refusal comes before the first change."""
    result = services.plan_resume()
    # First, or it would take what follows for a fault.
    if "driver" in layers or boot.units_go(layers):
        result.extend(watch.plan(allow_disruption))
    if {"kubernetes", "driver"} & set(layers):
        result.extend(dra_link.plan_remove())
    if "slurm" in layers:
        result.extend(gres.plan_remove(allow_disruption))
    if "runtimes" in layers:
        result.extend(preload.plan_undo())
        result.extend(settings.RUNTIMES.plan_forget())
        result.extend(runtime_packages.plan(allow_disruption))
    imex = records.IMEX.load() if "imex" in layers else None
    goes_with_driver = bool(imex) and "driver" in layers and software.removes_driver()
    if imex:
        result.extend(imex_setup.plan_undo(allow_disruption, keeps_package=goes_with_driver))
        if "cdi" not in layers:
            result.add("take IMEX's programs out of the GPUs' CDI spec", persistence.plan_spec)
    if "settings" in layers:
        result.extend(gpu_settings.plan())
    if "cdi" in layers:
        result.extend(boot.plan_spec())
    if "partitions" in layers:
        every_gpu = "driver" in layers and software.removes_driver()
        undoing = partitions.plan(allow_disruption, keeps_spec="cdi" not in layers, every_gpu=every_gpu)
        result.extend(undoing)
        if undoing.steps and "settings" not in layers:
            result.extend(keep.plan_again())
    result.extend(boot.plan_units(layers, allow_disruption))
    if "toolkit" in layers:
        result.extend(software.plan_toolkit(allow_disruption, undone))
    if "driver" in layers:
        result.extend(software.plan_driver(allow_disruption))
        if imex and imex["installed"] and goes_with_driver:
            result.extend(imex_package.plan_purge())
        result.extend(_plan_forget_health())
        result.then("start the monitors that were paused for that", services.plan_resume)
        if journal.has_cache():
            result.add("remove what an upgrade downloaded", journal.drop_cache)
    if {"toolkit", "driver"} & set(layers):
        result.then("withdraw what the package manager was given", managers.native().plan_tidy)
    result.extend(software.plan_forget_packages(layers))
    if "cdi" in layers and records.CDI.load():
        result.add("let NVIDIA's refresh unit make its spec again, if it is there", boot.plan_stock_spec)
    if result.steps or restarts_runtimes:
        files.require_writable("/etc", state.FOLDER)
        _refuse_busy(allow_disruption, pods_too=True)
    return result


def _plan_forget_health() -> Plan:
    """A node that a repair has left out keeps these records, since nothing else could end its drain."""
    result = Plan()
    if pending.is_left_out():
        result.warnings.append(f"A repair has left this node out of service, so {records.REPAIRS.path} stays.")
    else:
        records.ACCEPTANCE.plan_remove(result)
        records.REPAIRS.plan_remove(result)
    if records.DRAINING.plan_remove(result):
        result.warnings.append("An upgrade left this node draining in Slurm. Resume it by hand if it is to take jobs.")
    return result


def _refuse_busy(allow_disruption: bool, *, pods_too: bool) -> None:
    if allow_disruption:
        return
    users = usage.Users()
    holders = [each for each in users.of_any_gpu() if pods_too or not each.in_pod]
    given = [each for each in users.containers() if pods_too or not each.in_pod]
    if working := usage.listing([*(prepared_claims.of_any_gpu() if pods_too else ()), *holders], given):
        harm = f"The GPUs are in use by {working}, which could not start again after an uninstall. Nothing was changed."
        consent.require_disruption(allow_disruption, harm)
