"""Take down what runs on the driver, and bring it all back on whichever driver the node has then."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ..._core import system
from ..._core.errors import Failed, GpuError, HungError
from ..boot import bring_up, units
from ..cdi import previous
from ..gpu import dra_link, kmod, nodes, pci, reset, roots, services, vgpu_manager
from ..health import resets
from ..host import systemd
from ..kernel import unload
from ..partitions import change, observe, record, session
from ..partitions.model import Card, Layout
from ..settings import keep
from . import pending
from .outage import STOPPED, Outage

NO_VGPUS = Layout(functions=False, mixed_sizes=False, vgpus=())
BOOT_SECONDS = 600
RESET_SECONDS = 300


def remember(journal: Outage) -> None:
    """Save in the journal what runs on the driver. The layouts include those that somebody made by hand."""
    names = [units.WATCH, *services.units()]
    journal.units, journal.enabled = services.running(names), list(filter(services.starts_at_boot, names))
    journal.modules, journal.boot_id = unload.loaded_modules(), system.boot_id()
    journal.recorded_layouts = record.encode(record.load())
    journal.seen_layouts = record.encode({address: card.layout for address, card in _cards().items()})
    journal.stage = STOPPED
    journal.save()


def stop(sparing: Sequence[str] = ()) -> None:
    """Stop the daemons. The journal remembers them, since the node may reboot before they start again."""
    # These would load the driver and start its daemons again.
    services.stop([units.WATCH])
    services.stop([units.REFRESH])
    services.stop([unit for unit in _daemons() if unit not in sparing])


def _daemons() -> list[str]:
    """Return all but the vGPU manager, which runs on until its vGPUs are gone."""
    return services.units(lambda daemon: daemon.unit not in vgpu_manager.UNITS)


def remove_vgpus() -> None:
    for card in _cards().values() if vgpu_manager.installed() else ():
        change.make_true(card, NO_VGPUS)


def unload_driver() -> None:
    remove_vgpus()
    stop()
    unload.plan().apply()


def reset_gpus(addresses: list[str]) -> str | None:
    """Reset the GPUs, and return why that did not work, if so. It leaves the daemons stopped.

    An A100 behind NVSwitches is reset alone only with the fabric manager's help, and older linked GPUs never are.
    """
    root, every = session.driver_root(), [gpu.address for gpu in pci.gpus() if gpu.driver == "nvidia"]
    remove_vgpus()
    stop(sparing=[services.FABRIC_MANAGER])
    services.stop(services.units(lambda daemon: daemon.pause is services.Pause.FOR_RESET_WITHOUT_VMS))
    services.unload_idle_display()
    done = reset.run(root, addresses, RESET_SECONDS)
    # From Hopper on, a GPU joins the fabric again when its manager starts.
    stop()
    if done.code and addresses:
        addresses, done = every, reset.run(root, [], RESET_SECONDS)
    if done.code:
        return done.reason
    resets.note(addresses or every)
    return None


def restore_record(journal: Outage) -> None:
    record.plan(record.decode(journal.recorded_layouts)).apply()


def await_boot(journal: Outage) -> None:
    """Wait for the end of a boot. The caller must not hold the node lock, which the boot needs."""
    if journal.boot_id not in ("", system.boot_id()):
        with contextlib.suppress(HungError):
            systemd.systemctl("is-system-running", "--wait", timeout=BOOT_SECONDS, check=False)


def start(journal: Outage, *, same_driver: bool = False) -> list[str]:
    """Return a sentence for each setting that a GPU did not get back.

    A module above the driver that does not load fails this, but only once all else runs. In a rollback and with
    `same_driver`, one that has left the node was removed by its owner, and is not missed.
    """
    manager, unmet, unloaded = vgpu_manager.installed(), [], []
    if any(not gpu.passed_through for gpu in pci.gpus()):
        kmod.plan_load(uvm=not manager).apply()
        unloaded = unload.load_again(journal.modules, if_installed=same_driver or bool(journal.failure))
        nodes.plan([]).apply()
        if manager:
            vgpu_manager.plan_running().apply()
        _start_units(journal, _daemons())
        _partition(journal)
        settings = previous.recorded()
        if settings:
            bring_up.plan(settings).apply()
        else:
            dra_link.plan_refresh(roots.DriverRoot()).apply()
        unmet = keep.run().failures
    _start_units(journal, [units.WATCH])
    systemd.systemctl("reset-failed", units.BOOT, units.REFRESH, check=False)
    if unloaded:
        raise Failed("\n".join(unloaded))
    return unmet


def require_fresh_module() -> None:
    stale = pending.stale_module()
    if stale:
        raise Failed(f"After the switch {stale}. Look for what loads another module, such as the initramfs.")


def _start_units(journal: Outage, names: list[str]) -> None:
    """Enable and start units as before. A removed package disables its unit, and another version may lack one."""
    for unit, found in systemd.show(names, "LoadState", "ActiveState").items():
        if found["LoadState"] == "loaded":
            if unit in journal.enabled and not services.starts_at_boot(unit):
                systemd.systemctl("add-wants", "--no-reload", "multi-user.target", unit)
            if {unit, found["Id"]} & set(journal.units) and found["ActiveState"] != "active":
                services.start(unit)


def _partition(journal: Outage) -> None:
    seen, recorded = record.decode(journal.seen_layouts), record.load()
    cards, errors = observe.cards(sorted({*seen, *recorded}))
    lost = [reason for address, reason in errors.items() if address in seen]
    if lost:
        raise Failed(" ".join(dict.fromkeys(lost)))
    for address, card in cards.items():
        change.make_true(card, recorded.get(address, Layout()).over(seen.get(address, Layout())), True)


def _cards() -> dict[str, Card]:
    """Return the GPUs, or none while the libraries cannot talk to the module."""
    if session.why_unavailable():
        return {}
    try:
        return observe.cards([gpu.address for gpu in pci.gpus() if gpu.driver == "nvidia"])[0]
    except GpuError:
        return {}
