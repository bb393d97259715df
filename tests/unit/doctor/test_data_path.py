"""The checks of the data path, on PCI trees that are shaped like real servers, with values that real cards show."""

import os
import random
import struct
import subprocess
import time
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands, files
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.doctor.faults.data_path import (
    acs,
    cards,
    memlock,
    modules,
    ports,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.doctor.node import Node
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import extra_modules, kmod, pci, switches
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import processes

UP = {
    "link_layer": "InfiniBand",
    "state": "4: ACTIVE",
    "phys_state": "5: LinkUp",
    "rate": "400 Gb/sec (4X NDR)",
    "sm_lid": "0x14e",
    "counters/link_downed": "0",
}
DROPPED = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}
NEVER_UP = {**DROPPED, "phys_state": "3: Disabled", "sm_lid": "0x0"}
NO_MANAGER = {"state": "2: INIT", "sm_lid": "0x0"}
HALF = {"rate": "200 Gb/sec (2X NDR)"}
ROCE = {"link_layer": "Ethernet", "sm_lid": "0x0"}
EFA = {"link_layer": "Unknown", "sm_lid": "0x0", "rate": "100 Gb/sec (4X EDR)"}
CONNECTX_7 = {"vendor": "0x15b3", "device": "0x1021", "class": "0x020700"}
# What Linux sets on every port once it has an IOMMU: SrcValid, ReqRedir, CmpltRedir and UpstreamFwd.
ISOLATING = 0x1D


def config(control):
    """Advanced Error Reporting comes first, and ACS follows at 0xf24, as on a PLX switch."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0xF24 << 20 | 1 << 16 | 0x0001)
    struct.pack_into("<IHH", space, 0xF24, 1 << 16 | 0x000D, 0x5F, control)
    return bytes(space)


class Server:
    def __init__(self, root):
        self.root, self.bus, self.names = root, root / "bus", 0
        self.bus.mkdir()
        self.loaded, self.programs, self.running = set(), {}, []
        self.facts = {"serves_containers": True, "nested": False, "kubelets": [], "containerd": None, "owner": None}
        self.facts |= {"on_disk": kmod.Module("580.142", "open"), "loaded": kmod.Module("580.142", "open")}

    def write(self, address, name, content):
        path = self.bus / address / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())

    def add(self, address, parent=None, **attributes):
        folder = ((self.bus / parent).resolve() if parent else self.root / "pci0000:00") / address
        folder.mkdir(parents=True)
        (self.bus / address).symlink_to(folder)
        for name, value in {"vendor": "0x1000", "class": "0x060400", **attributes}.items():
            self.write(address, name, value)
        return address

    def root_port(self, bus):
        return self.add(f"0000:{bus:02x}:01.0", vendor="0x8086", config=config(ISOLATING))

    def card(self, address, parent, board="MT_0000000838", name=None, **port):
        self.add(address, parent, **CONNECTX_7)
        self.bind(address, "driver", "mlx5_core")
        device, self.names = f"infiniband/{name or f'mlx5_{self.names}'}", self.names + 1
        self.write(address, f"{device}/board_id", board)
        for key, value in {**UP, **port}.items():
            self.write(address, f"{device}/ports/1/{key}", value)

    def rails(self, *states, control=0, gpu="0x2330", switched=True):
        """Each rail is a GPU at N3:00.0 and a card at N4:00.0, below ports N2:00.0 and N2:01.0. None has no card."""
        for number, state in enumerate(states, 1):
            if switched:
                upstream = self.add(f"0000:{number}1:00.0", self.root_port(number * 16), config=bytes(4096))
                above = [self.add(f"0000:{number}2:0{slot}.0", upstream, config=config(control)) for slot in (0, 1)]
            else:
                above = [self.root_port(number * 16 + offset) for offset in (0, 1)]
            self.add(f"0000:{number}3:00.0", above[0], vendor="0x10de", device=gpu, **{"class": "0x030200"})
            if state is not None:
                self.card(f"0000:{number}4:00.0", above[1], **state)
        return self

    def bind(self, address, name, target):
        (self.bus / address / name).symlink_to(f"../{target}")

    def start(self, name, kibibytes, title=None):
        """Start a real process with this limit, which the node shows under this name."""
        script = f'ulimit -Sl {kibibytes} && exec -a "$0" sleep 60'
        child = subprocess.Popen(["bash", "-c", script, title or name])
        self.running.append((child, processes.Process(child.pid, name)))
        while self.running[-1][1].argv[-1] != "60":
            assert child.poll() is None
            time.sleep(0.005)

    def findings(self, check, timeout=5):
        node = Node(None, timeout)
        vars(node).update({name: lambda value=value: value for name, value in self.facts.items()})
        node.release = "6.8.0-60-generic"
        return list(check(node))

    def told(self, check):
        return [(each.id, each.severity, " ".join(each.evidence)) for each in self.findings(check)]


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = Server(tmp_path)
    monkeypatch.setattr(pci, "DEVICES", str(server.bus))
    monkeypatch.setattr(kmod, "is_loaded", server.loaded.__contains__)
    monkeypatch.setattr(processes, "running", lambda: [process for _child, process in server.running])
    monkeypatch.setattr(commands, "which", lambda name: name if name in server.programs else None)
    monkeypatch.setattr(commands, "run", lambda argv, **_options: commands.Result(*server.programs[argv[0]], ""))
    for module, name in ((memlock, "LIMITS"), (memlock, "CRIO_CONFIG"), (modules, "LISTS")):
        monkeypatch.setattr(module, name, (f"{tmp_path}/{name}",))
    monkeypatch.setattr(memlock, "DOCKER_CONFIG", f"{tmp_path}/daemon.json")
    switches._has_mark.cache_clear()
    yield server
    switches._has_mark.cache_clear()
    for child, _process in server.running:
        child.kill()
        child.wait()


@pytest.mark.parametrize(
    ("rails", "name", "severity", "evidence"),
    [
        ([{}, DROPPED], "ib-port-down", "warning", "mlx5_1 port 1 (0000:24:00.0) is DOWN, Polling: it had a link"),
        ([{**NEVER_UP, "counters/link_downed": "3"}], "ib-port-down", "warning", "it had a link"),
        ([NO_MANAGER, NO_MANAGER], "ib-port-down", "warning", "no subnet manager"),
        ([{}] * 7 + [NEVER_UP], "ib-port-down", "warning", "7 of the 8 cards"),
        ([{}, NEVER_UP], "ib-port-down", "note", "1 of the 2 cards"),
        ([{}, HALF], "ib-port-slow", "warning", "mlx5_1 port 1 (0000:24:00.0) runs at 200 Gb/sec (2X NDR), and mlx5_0"),
        ([{"rate": "2.5 Gb/sec (1X SDR)"}], "ib-port-slow", "warning", "falls back"),
    ],
)
@pytest.mark.parametrize("switched", [True, False])
def test_a_port_that_is_down_or_slow_is_named(server, rails, name, severity, evidence, switched):
    found = server.rails(*rails, switched=switched).told(ports.check)
    if severity == "note" and not switched:
        assert found == []
    else:
        assert [each[:2] for each in found] == [(name, severity)] and evidence in found[0][2]


@pytest.mark.parametrize(("fault", "name"), [(NEVER_UP, "ib-port-down"), (HALF, "ib-port-slow")])
@pytest.mark.parametrize("beside_a_gpu", [True, False])
def test_storage_cards_of_the_same_model_do_not_stand_in_for_a_rail(server, fault, name, beside_a_gpu):
    server.rails({}, {}, {}, fault)
    for number in (1, 2):
        above = f"0000:{number}2:01.0" if beside_a_gpu else server.root_port(0xA0 + number)
        server.card(f"0000:{number}5:00.0", above)
    ((found, severity, evidence),) = server.told(ports.check)
    assert (found, severity) == (name, "warning") and evidence.startswith("mlx5_3 port 1")


def test_a_card_that_its_driver_gave_up_on_is_named(server):
    server.rails({}, None).add("0000:24:00.0", "0000:22:01.0", driver_override="(null)", **CONNECTX_7)
    ((name, severity, evidence),) = server.told(ports.check)
    assert (name, severity) == ("ib-port-down", "warning") and evidence.startswith("0000:24:00.0 has no driver")


def uncabled_second_ports(server):
    server.rails({}, {}, {}, None)
    for number in "123":
        server.card(f"0000:{number}4:00.1", f"0000:{number}2:01.0", **NEVER_UP)


def slower_second_ports(server):
    server.rails({}, None).card("0000:14:00.1", "0000:12:01.0", **HALF)


def storage_cards_of_another_model(server):
    server.rails({}, {}, None)
    server.card("0000:15:00.0", "0000:12:01.0", "MT_0000000223", **HALF)
    server.card("0000:25:00.0", "0000:22:01.0", "MT_0000000594", **NEVER_UP)


def spare_cards_beyond_one_for_each_gpu(server):
    server.rails({}, {})
    server.card("0000:15:00.0", "0000:12:01.0", **HALF)
    server.card("0000:25:00.0", "0000:22:01.0", **NEVER_UP)


def storage_cards_away_from_the_gpus(server):
    server.rails({}, {}, None, None)
    server.card("0000:a1:00.0", server.root_port(0xA0), **HALF)
    server.card("0000:b1:00.0", server.root_port(0xB0), **NEVER_UP)


def a_slower_subnet(server):
    server.rails({}, {**HALF, "sm_lid": "0x1"})


def ethernet_and_efa(server):
    server.rails(ROCE, {**ROCE, **DROPPED}, {**ROCE, "rate": "10 Gb/sec (1X QDR)"}, EFA)


def an_odd_card_beyond_an_even_share(server):
    server.rails({}, {}, {}, {}, NEVER_UP, None, None, None, switched=False)


def a_slower_odd_card_on_a_subnet_whose_manager_has_the_same_address(server):
    server.rails({}, {}, HALF, None, switched=False)


def a_card_that_is_kept_for_a_guest(server):
    server.rails({}, None).add("0000:24:00.0", "0000:22:01.0", driver_override="vfio-pci", **CONNECTX_7)


def no_cable_at_all(server):
    server.rails(NEVER_UP, NEVER_UP)


def virtual_functions(server):
    server.rails({}, {}).card("0000:14:00.2", "0000:12:01.0", **{**DROPPED, "phys_state": "5: LinkUp"})
    server.bind("0000:14:00.2", "physfn", "0000:14:00.0")


def the_bridge_to_the_nvswitches(server):
    """Only two of its four functions have the mark."""
    server.rails({}, {}, gpu="0x2901")
    above = server.root_port(0xA0)
    for function in range(4):
        server.card(f"0000:a1:00.{function}", above, "MT_0000001121", rate="100 Gb/sec (4X EDR)", **NO_MANAGER)
        server.write(f"0000:a1:00.{function}", "vpd", "SMDL=SW_MNG" if function > 1 else "")


def the_planes_of_a_card(server):
    server.rails({})
    for key, value in {**UP, **NO_MANAGER}.items():
        server.write("0000:14:00.0", f"infiniband/smi0/ports/2/{key}", value)


def a_host_for_virtual_machines(server):
    server.rails({}, DROPPED).facts["serves_containers"] = False


@pytest.mark.parametrize(
    "shape",
    [
        uncabled_second_ports,
        slower_second_ports,
        storage_cards_of_another_model,
        spare_cards_beyond_one_for_each_gpu,
        storage_cards_away_from_the_gpus,
        a_slower_subnet,
        ethernet_and_efa,
        an_odd_card_beyond_an_even_share,
        a_slower_odd_card_on_a_subnet_whose_manager_has_the_same_address,
        a_card_that_is_kept_for_a_guest,
        no_cable_at_all,
        virtual_functions,
        the_bridge_to_the_nvswitches,
        the_planes_of_a_card,
        a_host_for_virtual_machines,
    ],
)
def test_ports_that_only_look_broken(server, shape):
    shape(server)
    assert server.told(ports.check) == []


def test_a_card_that_hangs_costs_only_its_own_ports_and_is_not_taken_for_a_hung_gpu(server, monkeypatch):
    peek = files.peek

    def hanging(path):
        if path.endswith("mlx5_0/ports/1/state"):
            (server.root / "name").write_text(peek("/proc/self/comm"))
            time.sleep(60)
        return peek(path)

    monkeypatch.setattr(files, "peek", hanging)
    hung, down = server.rails({}, DROPPED).findings(ports.check, timeout=1)
    assert (hung.id, hung.severity, hung.action, down.id) == ("rdma-card-hung", "warning", None, "ib-port-down")
    assert len(hung.evidence) == 1 and "0000:14:00.0" in hung.evidence[0]
    assert (server.root / "name").read_text() not in ("", *kmod.DRIVER_CLIENTS)


def test_no_second_probe_starts_while_one_is_stuck(server, monkeypatch):
    monkeypatch.setattr(processes, "running", lambda: [SimpleNamespace(name=cards.PROBE_NAME, survived_kill=True)])
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("It started a probe."))
    assert [each.id for each in server.rails({}).findings(ports.check)] == ["rdma-card-hung"]


@pytest.mark.parametrize("rails", [[{}, {}], [ROCE, ROCE], [EFA, EFA]])
def test_acs_is_named_only_on_the_switch_ports_between_a_gpu_and_its_card(server, rails):
    server.rails(*rails)
    server.add("0000:12:02.0", "0000:11:00.0", config=config(ISOLATING))
    assert server.told(acs.check) == []
    server.write("0000:22:01.0", "config", config(ISOLATING))
    assert server.told(acs.check) == [
        ("acs-redirect", "warning", "0000:22:01.0, between GPU 0000:23:00.0 and mlx5_1, has ReqRedir+ CmpltRedir+")
    ]


@pytest.mark.parametrize("control", [0x01, 0x11, ISOLATING | 0x40])
def test_acs_that_leaves_a_direct_route_is_no_fault(server, control):
    assert server.rails({}, control=control).told(acs.check) == []


@pytest.mark.parametrize(
    "excuse",
    [
        lambda server: server.programs.update({"systemd-detect-virt": (0, "kvm")}),
        lambda server: server.bind("0000:23:00.0", "driver", "vfio-pci"),
        lambda server: server.bind(server.add("0000:14:00.3", "0000:12:01.0"), "driver", "mlx5_vfio_pci"),
        lambda server: server.write("0000:10:01.0", "vendor", "0x10de"),
        lambda server: server.write("0000:14:00.0", "infiniband/mlx5_0/ports/1/link_layer", "Ethernet"),
        lambda server: server.write("0000:14:00.0", "infiniband/mlx5_0/ports/1/state", "1: DOWN"),
        lambda server: server.facts.update(serves_containers=False),
    ],
    ids=["guest", "passthrough", "a card for a guest", "Grace", "one Ethernet card", "no link", "vGPU"],
)
def test_acs_is_no_fault_where_it_is_needed_or_nothing_uses_rdma(server, excuse):
    server.rails({}, None, control=ISOLATING).programs["systemd-detect-virt"] = (1, "none")
    assert server.told(acs.check)
    excuse(server)
    assert server.told(acs.check) == []


@pytest.mark.parametrize(
    ("of_card", "of_gpu", "named"),
    [(0, 0, []), (ISOLATING | 0x40, ISOLATING, []), (ISOLATING, ISOLATING, ["0000:12:00.0", "0000:12:01.0"])],
    ids=["rdma_topo --no-virt", "rdma_topo --virt", "the kernel's default"],
)
def test_acs_counts_only_in_the_switch_where_the_two_meet(server, of_card, of_gpu, named):
    """On an HGX B300 the GPU is below a second switch inside its ConnectX-8, whose port stays isolating."""
    upstream = server.add("0000:11:00.0", server.root_port(0x10), config=bytes(4096))
    server.card("0000:13:00.0", server.add("0000:12:00.0", upstream, config=config(of_card)))
    inner = server.add("0000:14:00.0", server.add("0000:12:01.0", upstream, config=config(of_gpu)), config=bytes(4096))
    above = server.add("0000:15:00.0", inner, config=config(ISOLATING))
    server.add("0000:16:00.0", above, vendor="0x10de", device="0x3182", **{"class": "0x030200"})
    assert [line.partition(",")[0] for each in server.findings(acs.check) for line in each.evidence] == named


def test_slow_ethernet_cards_beside_the_gpus_are_no_rails(server):
    serving = {**ROCE, "rate": "25 Gb/sec (1X EDR)"}
    server.rails(serving, serving, control=ISOLATING).start("slurmd", 64)
    assert server.told(acs.check) == server.told(memlock.check) == []


def test_acs_on_root_ports_is_no_fault(server):
    assert server.rails({}, {}, switched=False).told(acs.check) == []


def test_a_user_who_sees_only_the_header_is_not_told_that_all_is_well(server):
    server.rails({}).write("0000:12:00.0", "config", bytes(64))
    with pytest.raises(Refused, match="Only root"):
        server.findings(acs.check)


def test_any_configuration_space_is_read_to_an_end():
    chance, circle = random.Random(3), bytes(0x100) + struct.pack("<I", 0x100 << 20 | 1) + bytes(0xEFC)
    assert [acs.control(each) for each in (b"", bytes(256), b"\xff" * 4096, circle)] == [0] * 4
    assert all(0 <= acs.control(chance.randbytes(chance.randrange(4097))) <= 0xFFFF for _round in range(500))


def test_slurmd_passes_its_limit_on_only_where_rdma_is_used(server, monkeypatch):
    server.rails(ROCE).start("slurmd", 64)
    server.start("containerd", 64)
    assert server.told(memlock.check) == []
    server.loaded.add("nvidia_peermem")
    evidence = f"{server.running[0][1]} may lock 64 KiB"
    assert server.told(memlock.check) == [("memlock-low", "warning", evidence)]
    monkeypatch.setattr(memlock, "ENOUGH_BYTES", 64 * 1024)
    assert server.told(memlock.check) == []


def test_a_runtime_passes_its_limit_on_unless_its_config_sets_one(server):
    server.rails({}).start("containerd", 64)
    assert [each[1] for each in server.told(memlock.check)] == ["note"]
    (server.root / "daemon.json").write_text('{"default-ulimits": {"memlock": {"Hard": -1, "Soft": -1}}}')
    assert server.told(memlock.check) == []

    table = {"containerd": {"runtimes": {"runc": {"base_runtime_spec": f"{server.root}/base.json"}}}}
    server.start("containerd", 32)
    of_pods = server.running[1][1]
    server.facts["containerd"] = SimpleNamespace(has_kubelet=True, table=table, daemon=of_pods)
    assert server.told(memlock.check) == [("memlock-low", "note", f"{of_pods} may lock 32 KiB")]
    (server.root / "base.json").write_text('{"process": {"rlimits": [{"type": "RLIMIT_MEMLOCK"}]}}')
    assert server.told(memlock.check) == []

    server.facts.update(containerd=None, kubelets=[["kubelet"]])
    server.start("crio", 64)
    (server.root / "CRIO_CONFIG").write_text('# default_ulimits = ["memlock=-1:-1"]\n')
    assert [each[2] for each in server.told(memlock.check)] == [f"{server.running[2][1]} may lock 64 KiB"]
    (server.root / "CRIO_CONFIG").write_text('default_ulimits = ["memlock=-1:-1"]\n')
    assert server.told(memlock.check) == []


def test_a_daemon_inside_a_pod_is_not_the_nodes(server, monkeypatch):
    server.rails({}).start("slurmd", 64)
    monkeypatch.setattr(processes.Process, "in_pod", True)
    assert server.told(memlock.check) == []


def test_logins_are_judged_by_the_sessions_of_users(server):
    server.rails({})
    for title in ("sshd: /usr/sbin/sshd -D [listener]", "sshd: root@pts/0", "sshd: ops [priv]"):
        server.start("sshd", 64, title)
    assert server.told(memlock.check) == []
    server.start("sshd-session", 64, "sshd-session: ops@notty")
    assert server.told(memlock.check) == [("memlock-low", "warning", f"{server.running[3][1]} may lock 64 KiB")]
    (server.root / "LIMITS").write_text("@rdma - memlock unlimited\n")
    assert server.told(memlock.check) == []


@pytest.mark.parametrize(
    ("depends", "has_ofed", "listed", "flavour", "severities"),
    [
        ("", True, True, "open", ["warning"]),
        ("", False, True, "open", ["warning"]),
        ("", True, False, "proprietary", ["warning"]),
        ("", True, False, "open", ["note"]),
        ("", False, False, "open", []),
        ("", False, False, "proprietary", ["note"]),
        ("nvidia,ib_uverbs", True, True, "open", []),
        ("ib_core,nvidia", True, True, "open", []),
    ],
)
def test_peermem_that_was_built_without_ofed(server, monkeypatch, depends, has_ofed, listed, flavour, severities):
    monkeypatch.setattr(extra_modules, "has_peer_memory", lambda _release: has_ofed)
    (server.root / "LISTS").write_text("nvidia-peermem\n" if listed else "# nvidia-peermem\n")
    server.programs["modinfo"], server.facts["on_disk"] = (0, f"{depends}\n"), kmod.Module("580.142", flavour)
    assert server.told(modules.check_peermem) == []
    assert [each[1] for each in server.rails({}).told(modules.check_peermem)] == severities


@pytest.mark.parametrize(("rail", "loaded"), [(EFA, "efa_nv_peermem"), ({}, "nv_peer_mem")])
def test_a_stub_of_peermem_is_no_loss_where_another_module_does_its_work(server, monkeypatch, rail, loaded):
    monkeypatch.setattr(extra_modules, "has_peer_memory", lambda _release: True)
    server.programs["modinfo"], server.facts["on_disk"] = (0, "\n"), kmod.Module("580.142", "proprietary")
    server.loaded.add(loaded)
    assert server.rails(rail).told(modules.check_peermem) == []
