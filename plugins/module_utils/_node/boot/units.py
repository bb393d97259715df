"""The systemd units that run gpu-node, and the rule that sets NVIDIA's own refresh unit aside."""

from __future__ import annotations

from functools import partial

from ..gpu import daemons
from ..host import program, state, systemd
from ..host.plan import Plan

RECORD = "cdi"
MODULES, BOOT, REFRESH, WATCH = (
    "gpu-node-modules.service",
    "gpu-node.service",
    "gpu-node-refresh.service",
    "gpu-node-refresh.path",
)
CONSUMERS = (
    *("containerd", "crio", "docker", "podman", "podman-restart"),
    *("k3s", "k3s-agent", "rke2-server", "rke2-agent", "kubelet", "slurmd", "libvirtd", "virtqemud"),
)
WATCHED = (
    "/var/lib/dpkg/status",
    "/etc/ld.so.cache",
    "/usr/bin/nvidia-ctk",
    "/dev/nvidia-uvm",
    "/run/nvidia-persistenced/socket",
    "/run/nvidia-fabricmanager/socket",
)
EXIT_NO_RETRY = 3
# Beyond the wait for the driver, one attempt may take this long.
ATTEMPT_SECONDS = 120
UDEV_RULE = "/etc/udev/rules.d/71-gpu-node.rules"
HEADER = "# Written by gpunode.provision; edits are lost at the next play.\n"


def contents(wait: int) -> dict[str, str]:
    """The units only order themselves. No runtime requires one, so none can keep a runtime from starting."""
    driver_daemons = f"{daemons.PERSISTENCED} {daemons.FABRIC_MANAGER}"
    at_boot = "\n[Install]\nWantedBy=multi-user.target\n"
    units = {
        MODULES: f"""[Unit]
Description=Load the NVIDIA kernel modules
RequiresMountsFor={program.PATH}
After=systemd-modules-load.service dkms.service
Before={driver_daemons}

[Service]
Type=oneshot
RemainAfterExit=yes
# {BOOT} tries again, and reports a failure.
ExecStart=-{program.PATH} apply --stage modules
TimeoutStartSec={ATTEMPT_SECONDS}
TimeoutStopSec=5
{at_boot}""",
        BOOT: f"""[Unit]
Description=Prepare the NVIDIA GPUs for containers
RequiresMountsFor={program.PATH}
After={MODULES} {driver_daemons}
Before={" ".join(f"{name}.service" for name in CONSUMERS)}
OnFailure={REFRESH}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={program.PATH} apply --wait {wait}
TimeoutStartSec={wait + ATTEMPT_SECONDS}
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
        WATCH: "[Unit]\nDescription=Watch for changes to the NVIDIA driver\n\n[Path]\n"
        + "".join(f"PathChanged={path}\n" for path in WATCHED)
        + at_boot,
        # A drop-in works wherever the package puts that unit, and before it is installed.
        "nvidia-cdi-refresh.service.d/gpu-node.conf": f"[Unit]\nConditionPathExists=!{state.path(RECORD)}\n",
    }
    return {f"{systemd.UNIT_FOLDER}/{name}": HEADER + text for name, text in units.items()}


def plan(wait: int) -> Plan:
    result = Plan()
    found = systemd.show([MODULES, BOOT, REFRESH, WATCH], "UnitFileState", "ActiveState")
    for unit in found:
        # A mask is a link to /dev/null where the unit's file belongs.
        if found[unit]["UnitFileState"].startswith("masked"):
            result.add(f"unmask {unit}", partial(systemd.unmask, unit))
    return result.then("write and enable the units", partial(_plan_unmasked, wait, found))


def _plan_unmasked(wait: int, found: dict[str, dict[str, str]]) -> Plan:
    result = Plan()
    written = [result.file(path, text) for path, text in contents(wait).items()]
    for unit in (MODULES, BOOT, WATCH):
        if found[unit]["UnitFileState"] != "enabled":
            result.add(f"enable {unit}", partial(systemd.enable, unit))
    if any(written):
        result.add("reload systemd", partial(systemd.systemctl, "daemon-reload"))
    if found[WATCH]["ActiveState"] != "active":
        result.add(f"start {WATCH}", partial(systemd.systemctl, "start", WATCH))
    on_load = 'ACTION=="add", SUBSYSTEM=="module", KERNEL=="nvidia|nvidia_uvm"'
    result.file(UDEV_RULE, f'{HEADER}{on_load}, RUN+="/bin/systemctl --no-block start {REFRESH}"\n')
    return result
