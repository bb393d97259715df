"""Who counts as a user of a GPU, and what is done to the daemons that do not."""

import contextlib
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands, files
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.boot import units
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import kmod, pci, services, usage
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu.services import Daemon, Pause
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import processes, state, systemd
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import unload
from ansible_collections.gpunode.provision.plugins.module_utils._node.upgrade import downtime, journal, pending

NEW = "nvidia-new.service"
NVSM = "nvsm-core.service"


@dataclass(frozen=True)
class Process(processes.Process):
    paths: tuple = ()
    survived_kill = False

    @property
    def open_files(self):
        return set(self.paths)


class Node:
    """Its units start and stop as systemctl tells them, and its modules go as rmmod does."""

    def __init__(self):
        self.active, self.processes, self.groups, self.calls = set(), [], {}, []
        self.modules, self.driver, self.broken = {"nvidia"}, "nvidia", set()

    def start(self, name, *paths, group="/user.slice"):
        process = Process(10_000_000 + len(self.processes), name, paths or ("/dev/nvidia0",))
        self.processes.append(process)
        self.groups[f"/proc/{process.pid}/cgroup"] = f"0::{group}"
        return process

    def run(self, argv, check=True, **_options):
        program, verb, name = argv[0], argv[1], argv[-1]
        if verb == "show":
            blocks = (
                f"Id={unit}\nLoadState=loaded\nActiveState={'active' if unit in self.active else 'inactive'}"
                for unit in argv[argv.index("--") + 1 :]
            )
            return commands.Result(0, "\n\n".join(blocks), "")
        if name in self.broken and (program == "rmmod" or verb == "start"):
            if check:
                raise Failed(f"{program} failed.")
            return commands.Result(1, "", "")
        if program == "rmmod":
            self.modules.remove(name)
        elif verb in ("start", "stop"):
            self.calls.append(f"{verb} {name}")
            (self.active.add if verb == "start" else self.active.discard)(name)
        return commands.Result(0, "", "")


@pytest.fixture
def node(monkeypatch, tmp_path):
    found, peek = Node(), files.peek
    for owner, name, value in [
        (commands, "run", found.run),
        (files, "peek", lambda path: found.groups.get(path) or peek(path)),
        (processes, "running", lambda: found.processes),
        (systemd, "booted", lambda: True),
        (kmod, "is_loaded", lambda name: name in found.modules),
        (pci, "gpus", lambda: [pci.Device("0000:07:00.0", 0x20B0, found.driver)]),
        (services, "PAUSED", str(tmp_path / "paused")),
        (state, "FOLDER", str(tmp_path)),
    ]:
        monkeypatch.setattr(owner, name, value)
    return found


def counted(process):
    """Return the changes for which the process is somebody's work."""
    users = usage.Users()
    found = {
        "reset": users.of_gpu(0),
        "fabric": users.of_any_gpu(driver_stays=True),
        "unload": users.of_driver(),
        "upgrade": pending.gpu_users()[0],
        "uninstall": users.of_any_gpu(),
        "reboot": users.stopped_by_reboot(),
    }
    return {change for change, listed in found.items() if process in listed}


EVERY_CHANGE = {"reset", "fabric", "unload", "upgrade", "uninstall", "reboot"}


@pytest.mark.parametrize(
    ("name", "path", "group", "expected"),
    [
        ("python3", "/dev/nvidia0", "/user.slice", EVERY_CHANGE),
        ("python3", "/dev/nvidia1", "/user.slice", EVERY_CHANGE - {"reset"}),
        ("nvidia-persiste", "/dev/nvidia0", "/user.slice", set()),
        ("nvidia-imex", "/dev/nvidia0", "/system.slice/nvidia-imex.service", {"reset", "fabric"}),
        ("nv-hostengine", "/dev/nvidia0", "/system.slice/nvidia-dcgm.service", set()),
        ("nv-hostengine", "/dev/nvidia0", "/kubepods.slice/dcgm.scope", EVERY_CHANGE),
        ("qemu-system-x86", "/dev/vfio/12", "/machine.slice", {"fabric", "uninstall", "reboot"}),
        ("qemu-system-x86", "anon_inode:kvm-vm", "/machine.slice", {"reboot"}),
        ("containerd-shim", "/dev/null", "/system.slice/containerd.service", {"reboot"}),
        ("bash", "/dev/null", "/user.slice", set()),
    ],
)
def test_a_process_is_work_for_the_changes_that_would_harm_it(node, name, path, group, expected):
    assert counted(node.start(name, path, group=group)) == expected


def test_the_fabric_manager_stops_beside_work_only_with_consent(node):
    node.start("python3", "/dev/nvidia1")
    usage.refuse_fabric_stop("An unbind", allow_disruption=False)
    node.active.add(services.FABRIC_MANAGER)
    with pytest.raises(Refused, match=r"python3.*gpu_allow_disruption"):
        usage.refuse_fabric_stop("An unbind", allow_disruption=False)
    usage.refuse_fabric_stop("An unbind", allow_disruption=True)


@pytest.mark.parametrize("process_name", ["nvidia-new", None])
def test_a_new_daemon_is_one_row(node, monkeypatch, process_name):
    node.active.add(NEW)
    process = node.start("nvidia-new", group=f"/system.slice/{NEW}")
    assert counted(process) == EVERY_CHANGE
    with pytest.raises(unload.HeldError):
        unload.plan()

    row = Daemon(NEW, process_name, Pause.FOR_UNBIND, after_modules=True)
    monkeypatch.setattr(services, "DAEMONS", (*services.DAEMONS, row))
    assert counted(process) == set()
    assert NEW in units.contents(60)[f"{units.FOLDER}/{units.MODULES}"]
    with services.paused():
        assert node.active == {NEW}
    with services.paused(Pause.FOR_UNBIND):
        assert not node.active
    assert node.active == {NEW}

    monkeypatch.setattr(downtime.session, "why_unavailable", lambda: "There is no NVML.")
    monkeypatch.setattr(downtime, "_partition", lambda _journal: None)
    monkeypatch.setattr(downtime.nodes, "plan", lambda _gpus: SimpleNamespace(apply=list))
    begun = journal.Journal("580.1", "open")
    downtime.remember(begun)
    downtime.stop()
    assert not node.active
    downtime.start(journal.load())
    assert node.active == {NEW}

    unload.plan().apply()
    assert not node.active and not node.modules and not services.plan_resume().steps


def test_a_pause_outlasts_a_kill_and_ends_in_the_order_of_the_table(node):
    node.active = {services.PERSISTENCED, services.DCGM, services.EXPORTER}
    services.pause(services.monitors())
    services.pause([services.PERSISTENCED])
    assert node.calls == [f"stop {unit}" for unit in (services.EXPORTER, services.DCGM, services.PERSISTENCED)]
    services.plan_resume().apply()
    assert node.calls[3:] == [f"start {unit}" for unit in (services.PERSISTENCED, services.DCGM, services.EXPORTER)]
    assert not services.plan_resume().steps


def test_a_daemon_that_does_not_resume_is_reported_once(node):
    node.active, node.broken = {services.DCGM, NVSM}, {services.DCGM}
    with contextlib.suppress(Failed), services.paused():
        raise Failed("The reset did not work.")
    assert node.active == {NVSM}
    plan = services.plan_resume()
    plan.apply()
    assert len(plan.warnings) == 1 and services.DCGM in plan.warnings[0]
    assert not services.plan_resume().steps


def test_with_no_gpu_left_only_what_needs_none_resumes(node):
    node.active = {services.PERSISTENCED, NVSM}
    with services.paused(Pause.FOR_UNBIND):
        node.driver = "vfio-pci"
    assert node.active == {NVSM}


def test_an_unload_leaves_only_other_peoples_daemons_to_resume(node):
    node.active = {services.PERSISTENCED, services.DCGM, NVSM}
    unload.plan().apply()
    assert not node.active and not node.modules
    services.plan_resume().apply()
    assert node.active == {NVSM}


def test_an_unload_that_fails_starts_every_daemon_again(node):
    before = {services.PERSISTENCED, "nvidia-imex.service", NVSM}
    node.active, node.broken = set(before), {"nvidia"}
    with pytest.raises(Failed, match="could not be unloaded"):
        unload.plan().apply()
    assert node.active == before


def test_an_unload_stops_what_was_resumed_after_it_was_planned(node):
    node.active = {NVSM}
    services.pause([NVSM])
    plan = services.plan_resume()
    plan.extend(unload.plan())
    plan.apply()
    assert not node.active and not node.modules
