"""Install the systemd units that run gpu-node, and the drop-in that sets NVIDIA's own refresh unit aside."""

from __future__ import annotations

import re
from functools import partial

from ..._core import files
from ..._core.plan import Plan
from ..gpu import driver_files, legacy_hook, services, vgpu_manager
from ..host import own_files, program, records, systemd
from ..partitions import record

MODULES = "gpu-node-modules.service"
BOOT = "gpu-node.service"
REFRESH = "gpu-node-refresh.service"
WATCH = "gpu-node-refresh.path"
WATCH_TRANSIENT = "gpu-node-transient.path"
CONSUMERS = (
    *("containerd", "crio", "docker", "podman", "podman-restart"),
    *("k3s", "k3s-agent", "rke2-server", "rke2-agent", "kubelet", "slurmd", "libvirtd", "virtqemud"),
)
# While a watched path is absent, every event in its folder makes systemd set all watches of that unit anew. A file that
# is replaced at that moment goes unnoticed, though one that appears or vanishes does not. So the two kinds are apart.
REPLACED = ("/var/lib/dpkg/status", "/etc/ld.so.cache")
TRANSIENT = (
    "/usr/bin/nvidia-ctk",
    "/dev/nvidia-uvm",
    *(f"/run/{name}" for name in driver_files.SOCKETS),
    driver_files.MPS_FOLDER,
)
EXIT_NO_RETRY = 3
DAEMON_SECONDS = 60
# Beyond the wait for the driver, one attempt may take this long: the daemons, NVML and nvidia-ctk.
ATTEMPT_SECONDS = 180
# For each GPU with a layout: a reset, its functions, and what is made on them.
LAYOUT_SECONDS = 60
DEFAULT_WAIT = 60
# Outside /etc, so that an administrator can mask or override them as usual.
FOLDER = "/usr/lib/systemd/system"
STOCK_DROP_IN = f"{systemd.UNIT_FOLDER}/nvidia-cdi-refresh.service.d/gpu-node.conf"
UDEV_RULE = "/etc/udev/rules.d/71-gpu-node.rules"
HEADER = "# Written by gpunode.provision; edits are lost at the next play.\n"


def contents(wait: int) -> dict[str, str]:
    """Return the text of each file. The units only order themselves, so none can keep a runtime from starting."""
    absent = () if vgpu_manager.installed() else vgpu_manager.UNITS
    driver_daemons = " ".join(services.units(lambda daemon: daemon.after_modules and daemon.unit not in absent))
    at_boot = "\n[Install]\nWantedBy=multi-user.target\n"
    units = {
        MODULES: f"""[Unit]
Description=Load the NVIDIA kernel modules
RequiresMountsFor={program.PATH}
After=systemd-modules-load.service
Before={driver_daemons}

[Service]
Type=oneshot
RemainAfterExit=yes
# {BOOT} tries again, and reports a failure.
ExecStart=-{program.PATH} apply --stage modules
TimeoutStartSec=60
TimeoutStopSec=5
{at_boot}""",
        BOOT: f"""[Unit]
Description=Prepare the NVIDIA GPUs for containers
RequiresMountsFor={program.PATH}
# gpu-node itself waits for the driver's daemons, with a time limit.
After={MODULES}
Before={" ".join(f"{name}.service" for name in CONSUMERS)}
OnFailure={REFRESH}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={program.PATH} apply --wait {wait}
TimeoutStartSec={wait + ATTEMPT_SECONDS + LAYOUT_SECONDS * len(record.load())}
TimeoutStopSec=5
{at_boot}""",
        REFRESH: f"""[Unit]
Description=Bring the NVIDIA device nodes and CDI spec up to date
After={BOOT}
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart={program.PATH} apply --stage refresh
ExecStartPost=-systemctl reset-failed {BOOT}
Restart=on-failure
RestartSec=10
RestartPreventExitStatus={EXIT_NO_RETRY}
TimeoutStartSec=1h
TimeoutStopSec=5
""",
        WATCH: f"""[Unit]
Description=Watch for changes to the NVIDIA driver's files
Wants={WATCH_TRANSIENT}

{_watching(REPLACED)}{at_boot}""",
        WATCH_TRANSIENT: f"""[Unit]
Description=Watch for NVIDIA sockets and nodes that come and go
PartOf={WATCH}

{_watching(TRANSIENT)}""",
    }
    return {
        **{f"{FOLDER}/{name}": HEADER + text for name, text in units.items()},
        # A drop-in works wherever the package puts that unit, and before it is installed.
        STOCK_DROP_IN: f"{HEADER}[Unit]\nConditionPathExists=!{records.CDI.path}\n",
    }


def installed_wait() -> int:
    """Return the wait that the installed boot unit has, for callers that have no say in it."""
    found = re.search(r"--wait (\d+)", files.peek(f"{FOLDER}/{BOOT}"))
    return int(found[1]) if found else DEFAULT_WAIT


def _watching(paths: tuple[str, ...]) -> str:
    return f"[Path]\nUnit={REFRESH}\n" + "".join(f"PathChanged={path}\n" for path in paths)


def plan(wait: int, allow_disruption: bool) -> Plan:
    result = Plan()
    states = {unit: systemd.file_state(unit) for unit in (MODULES, BOOT, REFRESH, WATCH, WATCH_TRANSIENT)}
    for path, text in contents(wait).items():
        own_files.plan_write(result, path, text)
    for unit, found in states.items():
        if found.startswith("masked"):
            result.add(f"unmask {unit}", partial(systemd.unmask, unit))
    reload = bool(result.steps)
    for unit in (MODULES, BOOT, WATCH):
        if states[unit] != "enabled":
            result.add(f"enable {unit}", partial(systemd.systemctl, "enable", "--no-reload", unit))
    if reload:
        legacy_hook.refuse_reload("Installing the boot units", allow_disruption)
        result.add("reload systemd", partial(systemd.systemctl, "daemon-reload"))
    for unit in (WATCH, WATCH_TRANSIENT):
        if systemd.active_state(unit) != "active":
            result.add(f"start {unit}", partial(systemd.systemctl, "start", unit))
    on_load = 'ACTION=="add", SUBSYSTEM=="module", KERNEL=="nvidia|nvidia_uvm"'
    own_files.plan_write(result, UDEV_RULE, f'{HEADER}{on_load}, RUN+="/bin/systemctl --no-block start {REFRESH}"\n')
    return result
