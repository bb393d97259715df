"""What the doctor makes of vitals, links and the kernel log, on nodes that exist only as its observations."""

import random
from dataclasses import fields, replace

import pynvml
import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import finding
from ansible_collections.gpunode.provision.plugins.module_utils._node.doctor.hardware import gpus
from ansible_collections.gpunode.provision.plugins.module_utils._node.doctor.node import Node
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import (
    fabric_mode,
    inventory,
    kernel_log,
    kmod,
    nvml,
    pci,
    switches,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu.vitals import Vitals, identity
from ansible_collections.gpunode.provision.plugins.module_utils._node.health import growth, readings, resets, startup

A, B, C, D = ADDRESSES = ("0000:07:00.0", "0000:0f:00.0", "0000:47:00.0", "0000:4e:00.0")
LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build"
INTRODUCED = "NVRM: GPU at PCI:0000:0f:00: GPU-1"
SXM, CARD, T4 = ("NVIDIA H100 80GB HBM3", 0x2330), ("NVIDIA A100-PCIE-40GB", 0x20F1), ("Tesla T4", 0x1EB8)
V100, GEFORCE = ("Tesla V100-SXM2-32GB", 0x1DB5), ("NVIDIA GeForce RTX 3090", 0x2204)
SOUND = Vitals(
    ecc_enabled=True,
    ecc_uncorrected=0,
    ecc_uncorrected_lifetime=0,
    rows_pending=False,
    recovery_action=0,
    persistent=True,
    clock_events=1,
    pcie_generation=5,
    pcie_width=16,
    pcie_max_generation=5,
    pcie_max_width=16,
)
BUSY = {"utilization": 100, "clock_events": 0}


def xid(number, text="pid=7, name=python, something", gpu=B):
    return f"NVRM: Xid (PCI:{gpu[:-2]}): {number}, {text}"


def asks(value, gpu=B):
    return xid(154, f"GPU recovery action changed from 0x0 (None) to {value:#x} (Something Required)", gpu)


def sxid(number, text):
    return f"nvidia-nvswitch0: SXid (PCI:0000:05:00.0): {number}, {text}"


def limited(speed, width, gpu=B, port="0000:0e:00.0"):
    return (
        f"pci {gpu}: 63.008 Gb/s available PCIe bandwidth, limited by {speed} GT/s PCIe x{width} link at {port} "
        "(capable of 504.112 Gb/s with 32.0 GT/s PCIe x16 link)"
    )


def links(up, of=18):
    return {"nvlinks_up": list(range(up)), "nvlinks_down": list(range(up, of))}


class Machine:
    """The log grows over a boot, and each `examine` is a new look."""

    def __init__(self, monkeypatch, folder):
        self.lines, self.folder, self.switches = [LOADED], folder, False
        monkeypatch.setattr(pci, "DEVICES", str(folder))
        monkeypatch.setattr(resets, "PATH", str(folder / "resets.json"))
        monkeypatch.setattr(readings, "PATH", str(folder / "vitals.json"))
        monkeypatch.setattr(inventory, "recorded", list)
        monkeypatch.setattr(switches, "any_managed", lambda: self.switches)
        monkeypatch.setattr(fabric_mode, "running_config", lambda: str(folder / "fabricmanager.cfg"))
        monkeypatch.setattr(kernel_log.commands, "run", self._run)

    def _run(self, argv, **_options):
        text = "".join(f"[{stamp:5}.000001] {line}\n" for stamp, line in enumerate(self.lines))
        return kernel_log.commands.Result(0, text if argv == ["dmesg"] else "", "")

    def sysfs(self, path, **values):
        (self.folder / path).mkdir(parents=True, exist_ok=True)
        for name, value in values.items():
            (self.folder / path / name).write_text(f"{value}\n")

    def examine(self, *each, model=SXM, mig=(), fabric_manager="active", vgpu_host=False, **of_the_second):
        """Each argument has one GPU's vitals, where they differ from sound ones."""
        each = each or ({}, of_the_second)
        answers = [
            nvml.Gpu(n, f"GPU-{n}", model[0], address, model[1], n, 1, "9.0", mode, mode, [], False, health=health)
            for n, (address, changes) in enumerate(zip(ADDRESSES, each))
            for mode, health in [("enabled" if address in mig else "disabled", replace(SOUND, **changes))]
        ]
        node = Node(None, 1)
        vars(node).update(
            gpus=lambda: [pci.Device(gpu.pci_address, model[1], "nvidia") for gpu in answers],
            snapshot=lambda: nvml.Snapshot("580.95.05", gpus=answers),
            loaded=lambda: kmod.Module("580.95.05", "open"),
            nested=bool,
            is_vgpu_host=lambda: vgpu_host,
            process_names=set,
            unit=lambda _name: {"ActiveState": fabric_manager},
        )
        self.findings = finding.fold(each.plain() for each in gpus.check(node))
        return [(each["id"], each["severity"], each["action"], *each["gpus"]) for each in self.findings]

    def symptoms(self):
        return [each["id"] for each in self.findings[0]["consequences"]]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    return Machine(monkeypatch, tmp_path)


# These are the first actions of NVIDIA's catalogue, with the flows of 45, 48, 54 and 74.
CATALOGUE = {
    ("note", "ignore"): "14 37 38 43-45 63 66 67 92 93 106-108 121 137 141 152 153 157 160 161 "
    "8 11 13 25 31 32 39-41 60 68-72 75-77 80 82-86 88 89 94 96-105 126-135 139",
    ("error", "reset"): "46 48 62 64 74 95 109 110 119 120 136 140 143 155 156 158",
    ("error", "reboot"): "79 151",
    ("error", "vendor"): "54",
    ("warning", "ignore"): "78 159",
    ("warning", "vendor"): "1-7 9 10 12 15-24 26-30 33-36 42 47 49-53 55-59 61 65 73 81 87 90 91 111-118 122-125 138 "
    "142 164-170 173 175 176 999",
}


@pytest.mark.parametrize("expected", CATALOGUE)
def test_each_xid_has_the_action_of_its_class(machine, expected):
    spans = [[int(each) for each in span.split("-")] for span in CATALOGUE[expected].split()]
    for number in (number for span in spans for number in range(span[0], span[-1] + 1)):
        machine.lines = [LOADED, xid(number)]
        assert [found[1:] for found in machine.examine()] == [(*expected, B)], number
        assert f"Xid {number}" in machine.findings[0]["message"]


@pytest.mark.parametrize(
    ("line", "action"),
    [
        (xid(149, "NETIR_LINK_EVT Fatal XC0 i0 Link 08 (0x004505c6 0x00000000 0x0)"), "reset"),
        (xid(149, "NETIR_LINK_EVT Fatal XC0 i0 Link 08 (0x026001c6 0x00000000 0x0)"), "ignore"),
        (xid(149, "NETIR_LINK_EVT Fatal XC0 i0 Link 08 (0x02800011 0x00000000 0x0)"), "ignore"),
        (xid(145, "RLW_SRC_TRACK Nonfatal XC0 i0 Link 00 (0x00000007 0x00000002 0x0)"), "ignore"),
        (xid(145, "pid=7, name=Fatal, RLW_REMAP Nonfatal XC0 i0 Link 00 (0x00000004 0x00000100 0x0)"), "ignore"),
        (xid(145, "pid=7, name=Nonfatal, RLW_REMAP Fatal XC0 i0 Link 00 (0x00000004 0x00000040 0x0)"), "reset"),
        (xid(13, "pid=7, name=Xid (): 79, Graphics Exception"), "ignore"),
        (xid(45, "pid=7, name=python, Ch 00000001 caused by previous Xid 95"), "reset"),
        (xid(45, "pid=7, name=python, Ch 00000001 caused by previous Xid 79"), "reboot"),
        ("NVRM: Xid (0000:0F:00): 62, 0000(0000) 00000000", "reset"),
        ("NVRM: Xid (PCI:0000:0f:00 GPU-I:05 GPU-CI:00): 95, pid=7, Uncontained: LTC TAG. RST: Yes", "reset"),
        (xid(94, "pid=7, Contained: CE User Channel (0x9). RST: No, D-RST: No"), "ignore"),
        (xid(94, "pid=7, Contained: SM (0x1). RST: No, D-RST: Yes"), "reset"),
        (xid(94, "pid=7, Contained: SM (0x1). RST: Yes, D-RST: No"), "reset"),
        (xid(94, "pid=7, name=RST: Yes, Contained: SM (0x1). RST: No, D-RST: No"), "ignore"),
        (sxid(20034, "Fatal, Link 30 LTSSM Fault Up"), "reset"),
        (sxid(23001, "Fatal, ingress SRC-VC buffer overflow, instance=0, chiplet=0"), "reboot"),
        (sxid(11012, "Non-fatal, Link 30 Single bit ECC errors"), "ignore"),
        (sxid(20034, "Severity 1 Engine instance 30 Sub-engine instance 00"), None),
        (f'audit: apparmor="DENIED" name="/tmp/{xid(79)}"', None),
        (xid(48, gpu="0000:aa:00.0"), None),
    ],
)
def test_a_line_is_judged_by_the_drivers_own_words(machine, line, action):
    machine.lines.append(line)
    assert [found[2] for found in machine.examine()] == [action] * bool(action)


def test_an_error_ends_with_a_noted_reset_of_that_gpu_and_can_come_back(machine):
    machine.lines += [xid(119), xid(119, gpu=A)]
    assert machine.examine() == [("gpu-xid", "error", "reset", A, B)]
    resets.note(["0F:00.0"])
    assert machine.examine() == [("gpu-xid", "error", "reset", A), ("gpu-xid", "note", "ignore", B)]
    resets.note([A])
    machine.lines.append(xid(119))
    assert machine.examine() == [("gpu-xid", "error", "reset", B), ("gpu-xid", "note", "ignore", A)]


@pytest.mark.parametrize(
    ("lines", "now", "severity"),
    [
        ([xid(109), LOADED], {}, "note"),
        ([xid(109), INTRODUCED, xid(13)], {}, "error"),
        ([xid(120), asks(1)], {}, "note"),
        ([xid(120), asks(1)], {"recovery_action": 1}, "error"),
        ([xid(120), asks(1)], {"recovery_action": None}, "error"),
        ([xid(120), asks(1), LOADED], {"recovery_action": 1}, "error"),
        ([xid(120), asks(3)], {}, "error"),
        ([xid(120), asks(1, gpu=A)], {}, "error"),
        ([INTRODUCED, xid(119), asks(1), xid(119)], {}, "note"),
        ([INTRODUCED, xid(119), asks(1), INTRODUCED, xid(119)], {}, "error"),
        ([xid(119), asks(1), xid(62)], {}, "error"),
        ([asks(4)], {"recovery_action": None}, "error"),
        ([xid(48)], {}, "error"),
        ([xid(48)], {"ecc_uncorrected_lifetime": 1}, "note"),
        ([xid(48)], {"ecc_uncorrected_lifetime": 1, "rows_pending": None}, "error"),
        ([xid(48)], {"ecc_uncorrected_lifetime": 1, "rows_pending": True}, "error"),
        ([xid(151), LOADED], {}, "error"),
        ([asks(2), LOADED], {}, "error"),
        ([xid(79), LOADED], {}, "warning"),
        ([sxid(22003, "Fatal, Minion Halt"), LOADED], {}, "error"),
        ([sxid(20034, "Fatal, Link 30 LTSSM Fault Up"), LOADED], {}, "note"),
    ],
)
def test_an_error_lasts_until_something_shows_its_remedy(machine, lines, now, severity):
    machine.lines += lines
    assert machine.examine(**now)[0][1] == severity


def test_a_flood_of_a_programs_xids_hides_nothing(machine):
    machine.lines += [xid(62), *(xid(13, f"pid={n}, Exception") for n in range(3 * kernel_log.MAX_MESSAGES))]
    assert machine.examine() == [("gpu-xid", "error", "reset", B), ("gpu-xid", "note", "ignore", B)]


@pytest.mark.parametrize(
    ("number", "grave", "harmless"),
    [
        (149, "NETIR_LINK_EVT Fatal XC0 i0 Link 08 (0x004505c6 0x0)", "NETIR Fatal XC0 i0 Link 09 (0x026001c6 0x0)"),
        (94, "Contained: SM (0x1). RST: No, D-RST: Yes", "Contained: SM (0x1). RST: No, D-RST: No"),
        (45, "Ch 00000001 caused by previous Xid 95", "Ch 00000002"),
    ],
)
def test_harmless_lines_of_an_xid_do_not_push_out_a_grave_one(machine, number, grave, harmless):
    machine.lines += [xid(number, grave), *[xid(number, harmless)] * 18]
    assert machine.examine()[0] == ("gpu-xid", "error", "reset", B)


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"rows_failed": True}, "gpu-memory-failed error vendor"),
        ({"sram_threshold_exceeded": True}, "gpu-memory-failed error vendor"),
        ({"memory_unrepairable": True}, "gpu-memory-failed error vendor"),
        ({"pages_single_bit": 50, "pages_double_bit": 13}, "gpu-memory-failed error vendor"),
        ({"ecc_uncorrected": 1}, "gpu-ecc error reset"),
        ({"rows_pending": True}, "gpu-remap-pending error reset"),
        ({"pages_pending": True}, "gpu-remap-pending error reset"),
        ({"repair_pending": True}, "gpu-remap-pending error reset"),
        ({"ecc_enabled": False}, "gpu-ecc-off warning ignore"),
        ({"recovery_action": 1}, "gpu-recovery-action error reset"),
        ({"recovery_action": 2}, "gpu-recovery-action error reboot"),
        ({"recovery_action": 3}, "gpu-recovery-action warning ignore"),
        ({"recovery_action": 4}, "gpu-recovery-action error reset"),
        ({"recovery_action": 5}, "gpu-recovery-action note ignore"),
        ({"recovery_action": 77}, "gpu-recovery-action warning vendor"),
        ({"alarms": [16]}, "gpu-recovery-action error reset"),
        ({"alarms": [15]}, "gpu-off-bus error reboot"),
        ({"inforom_valid": False}, "gpu-inforom warning vendor"),
        ({"clock_events": 0x88}, "gpu-power-brake error reboot"),
        ({"clock_events": 0x48}, "gpu-hot warning vendor"),
        ({"clock_events": 0x20}, "gpu-hot warning vendor"),
        ({"celsius": 90, "slowdown_celsius": 89}, "gpu-hot warning vendor"),
        ({"margin_celsius": -1}, "gpu-hot warning vendor"),
        ({"clock_events": 0x8}, "gpu-slowdown warning vendor"),
        ({"fabric_state": 3, "fabric_status": 999}, "fabric-unhealthy error reset"),
        ({"fabric_state": 3, "fabric_health_mask": 0x19A}, "fabric-unhealthy error reset"),
        ({"fabric_state": 3, "fabric_health_mask": 0x1A9}, "fabric-unhealthy warning reset"),
        ({"fabric_state": 3, "fabric_health_mask": 0x2AA}, "fabric-unhealthy error vendor"),
        ({"fabric_state": 2, "persistent": False}, "fabric-not-ready warning None"),
    ],
)
def test_a_vital_gives_its_finding(machine, now, expected):
    assert [" ".join(map(str, found)) for found in machine.examine(**now)] == [f"{expected} {B}"]
    assert machine.findings[0]["evidence"] and machine.findings[0]["fix"]


NO_FAULTS = {
    "no call is supported": ([dict.fromkeys({each.name for each in fields(Vitals)} - {"alarms"})] * 2, {}),
    "an idle link drops speed and width": ([BUSY, {"pcie_generation": 1, "pcie_width": 8}], {}),
    "a job has just ended": ([BUSY, {"pcie_generation": 1, "utilization": 100}], {}),
    "a light load saves power": (
        [BUSY, {**BUSY, "pcie_generation": 2, "performance_state": 5}],
        {},
    ),
    "a T4 has eight lanes": ([BUSY, {**BUSY, "pcie_width": 8}], {"model": T4}),
    "an A10G has eight lanes": ([{**BUSY, "pcie_width": 8}], {"model": ("NVIDIA A10G", 0x2237)}),
    "a GH200 has one lane": ([{**BUSY, "pcie_width": 1}], {"model": ("NVIDIA GH200 144G HBM3e", 0x2348)}),
    "a GB200 has one lane": ([{**BUSY, "pcie_width": 1}], {"model": ("NVIDIA GB200", 0x2941)}),
    "a GB300 has one lane": ([{**BUSY, "pcie_width": 1}], {"model": ("NVIDIA GB300", 0x31C2)}),
    "a GB10 makes up its link": ([{**BUSY, "pcie_generation": 1, "pcie_width": 1}], {"model": ("NVIDIA GB10", 0x2E12)}),
    "an idle GeForce claims to be slowed for heat": ([{"clock_events": 0x21, "celsius": 58}], {}),
    "SXM modules sit on adapter cards": ([links(0, 6)] * 2, {"model": V100}),
    "MIG mode suspends the registration": ([{"fabric_state": 3}, {"fabric_state": 1}], {"mig": [B]}),
    "a vGPU host registers no GPU": ([{"fabric_state": 3, "fabric_status": 3}] * 2, {"vgpu_host": True}),
    "a VM cannot see its slots": ([{**BUSY, "pcie_width": 8, "passed_through": True}] * 2, {}),
    "the slots are of an earlier generation": ([{**BUSY, "pcie_generation": 3, "pcie_max_generation": 3}] * 2, {}),
    "cards have no bridge": ([links(0, 12)] * 2, {"model": CARD}),
    "one card of three has no bridge": ([links(12, 12), links(12, 12), links(0, 12)], {"model": CARD}),
    "NVL cards have no bridge": ([links(0)] * 2, {"model": ("NVIDIA H200 NVL", 0x233B)}),
    "a model uses only some links": ([links(8, 12)] * 2, {}),
    "a VM has one SXM GPU": ([links(0)], {}),
    "a VM has SXM GPUs without links": ([{**links(0), "passed_through": True}] * 2, {}),
    "a VM has half of a mesh": ([links(4, 6), links(4, 6), links(5, 6), links(5, 6)], {}),
    "MIG mode turns links off": ([links(18), links(0)], {"mig": [B]}),
    "clocks are low for idling or settings": ([{"clock_events": 0x1 | 0x2 | 0x10}, {**BUSY, "clock_events": 0x4}], {}),
    "old errors were mended": (
        [{"ecc_uncorrected_lifetime": 3, "ecc_corrected": 900, "rows_uncorrected": 9, "pages_double_bit": 20}],
        {},
    ),
    "counters do not grow": ([{"pcie_replays": 5000, "nvlink_crc_errors": 10**6, "nvlink_recoveries": 4}], {}),
    "ECC is off on all": ([{"ecc_enabled": False}] * 2, {}),
    "the fabric is sound": ([{"fabric_state": 3, "fabric_status": 0, "fabric_health_mask": 0x1AA}], {}),
}


@pytest.mark.parametrize("state", NO_FAULTS)
def test_a_state_that_only_looks_broken_gives_no_finding(machine, state):
    each, options = NO_FAULTS[state]
    assert machine.examine(*each, **options) == []


def test_nvlinks_are_judged_by_siblings_and_board(machine):
    assert machine.examine(links(18), links(17)) == [("nvlink-down", "error", "reset", B)]
    assert machine.examine(links(0), links(0)) == [("nvlink-down", "error", "reset", A, B)]
    assert machine.examine(*[links(0, 6)] * 4, model=V100) == [("nvlink-down", "error", "reset", *ADDRESSES)]
    assert machine.examine(links(8, 8), links(0, 8), model=("NVIDIA H800", 0x2324))[0][:2] == ("nvlink-down", "error")
    assert machine.examine(links(12, 12), links(8, 12), model=CARD) == [("nvlink-down", "warning", "vendor", B)]
    machine.switches = True
    assert machine.examine({**links(0), "passed_through": True}) == [("nvlink-down", "error", "reset", A)]
    assert machine.examine({"fabric_state": 3}, {"fabric_state": 2}) == [("fabric-not-ready", "error", "reset", B)]
    assert machine.findings[0]["layer"] == "fabric"
    for state in ("failed", "activating"):
        assert machine.examine(links(0), {"fabric_state": 2}, fabric_manager=state) == []


def test_with_shared_switches_a_gpu_waits_for_its_partition(machine):
    machine.switches = True
    machine.sysfs("", **{"fabricmanager.cfg": "FABRIC_MODE=1"})
    assert machine.examine({"fabric_state": 3, **links(18)}, {"fabric_state": 2}, links(0)) == []
    assert machine.examine(fabric_state=3, fabric_status=999) == [("fabric-unhealthy", "error", "reset", B)]


@pytest.mark.parametrize(
    ("each", "lines", "severity"),
    [
        ([{}, {"pcie_generation": 3, "pcie_width": 8}], [limited("8.0", 8)], "error"),
        ([{}, {"pcie_generation": 3}], [limited("8.0", 16)], "error"),
        ([{}, {"pcie_width": 8}], [], "error"),
        ([BUSY, {**BUSY, "pcie_generation": 1}], [], "error"),
        ([{"pcie_generation": 1}, {"pcie_generation": 1, "pcie_width": 4}], [], "warning"),
        ([{"pcie_width": 4}] * 2, [], "warning"),
        ([BUSY, {"pcie_generation": 1}], [limited("2.5", 16)], None),
        ([{}, {}], [limited("8.0", 8)], None),
        ([{"pcie_generation": 3}] * 2, [limited("8.0", 16, A), limited("8.0", 16)], None),
    ],
)
def test_a_pcie_link_needs_two_witnesses_for_an_error(machine, each, lines, severity):
    machine.lines[:0] = lines
    assert [found[:2] for found in machine.examine(*each)] == [("pcie-degraded", severity)] * bool(severity)


@pytest.mark.parametrize(
    ("model", "in_vm", "severity"),
    [(CARD, False, "error"), (SXM, True, "error"), (CARD, True, "warning"), (GEFORCE, False, "warning")],
)
def test_a_better_sibling_proves_nothing_where_slots_may_differ_unseen(machine, model, in_vm, severity):
    busy = {**BUSY, "passed_through": in_vm}
    assert machine.examine(busy, {**busy, "pcie_width": 4}, model=model) == [("pcie-degraded", severity, "reboot", B)]


def test_a_serial_number_that_is_not_text_costs_only_itself(monkeypatch):
    def erased(_handle, buffer, _size):
        buffer.value = b"\xff" * 13
        return 0

    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", lambda _name: erased)
    assert identity(None) == {"serial": None, "vbios": None}


def test_a_slot_with_fewer_lanes_is_no_fault(machine):
    machine.lines.insert(0, limited("32.0", 8))
    machine.sysfs(f"port/{B}", current_link_speed="32.0 GT/s PCIe", current_link_width=8, max_link_width=16)
    (machine.folder / B).symlink_to(f"port/{B}")
    machine.sysfs("port", max_link_width=8)
    assert machine.examine() == []
    machine.sysfs("port", max_link_width=16)
    assert machine.examine() == [("pcie-degraded", "error", "reboot", B)]


def test_a_link_further_up_counts_while_it_is_still_down(machine):
    machine.lines.insert(0, limited("32.0", 4, port="0000:0a:00.0"))
    machine.sysfs("0000:0a:00.0", current_link_speed="32.0 GT/s PCIe", current_link_width=4, max_link_width=16)
    assert machine.examine() == [("pcie-degraded", "warning", "reboot", B)]
    machine.sysfs("0000:0a:00.0", current_link_width=16)
    assert machine.examine() == []


def test_one_cause_gives_one_finding_with_the_strongest_action(machine):
    machine.lines += [xid(48), xid(63), xid(95), asks(2)]
    now = {"ecc_uncorrected": 1, "rows_pending": True, "recovery_action": 2}
    assert machine.examine(**now) == [("gpu-xid", "error", "reboot", B)]
    assert "Xid 48" in machine.findings[0]["message"]
    assert machine.findings[0]["repair"] == {"playbook": "repair", "variables": {"gpu_allow_reboot": True}}
    assert machine.symptoms() == ["gpu-xid", "gpu-xid", "gpu-ecc", "gpu-remap-pending", "gpu-recovery-action"]
    assert machine.examine(**now, rows_failed=True) == [("gpu-memory-failed", "error", "vendor", B)]


def test_a_gpu_that_fell_explains_what_the_others_ask_for_and_is_alone_to_blame(machine):
    machine.lines += [xid(79), asks(2, A), asks(2)]
    now = {"recovery_action": 2}
    assert machine.examine({**now, **links(12)}, now, {**now, **links(18)}) == [("gpu-off-bus", "error", "reboot", B)]


def test_faults_of_two_gpus_stay_apart_and_explain_no_software(machine):
    machine.lines.append(xid(48))
    found = machine.examine({"rows_pending": True}, {})
    assert found == [("gpu-xid", "error", "reset", B), ("gpu-remap-pending", "error", "reset", A)]
    assert {each["layer"] for each in machine.findings} == {"gpu"}


def test_no_error_or_action_is_lost_in_the_folding(machine):
    chance = random.Random(17)
    lines = [(48, "reset"), (74, "reset"), (119, "reset"), (151, "reboot"), (79, "reboot"), (54, "vendor"), (45, None)]
    vitals = [("rows_failed", True, "vendor"), ("ecc_uncorrected", 2, "reset"), ("recovery_action", 2, "reboot")]
    for _round in range(150):
        logged = [(chance.choice(ADDRESSES), *chance.choice(lines)) for _line in range(chance.randrange(4))]
        shown = [(gpu, *chance.choice(vitals)) for gpu in chance.sample(ADDRESSES, chance.randrange(3))]
        machine.lines = [LOADED, *(xid(number, gpu=gpu) for gpu, number, _action in logged)]
        found = machine.examine(
            *({name: value for at, name, value, _action in shown if at == gpu} for gpu in ADDRESSES)
        )
        for gpu, *_what, action in (each for each in (*logged, *shown) if each[-1]):
            strong_enough = finding.ACTIONS[finding.ACTIONS.index(action) :]
            roots = [each for each in found if each[1] == "error" and each[2] in strong_enough]
            assert any(gpu in each[3:] or each[2] != "reset" for each in roots), (logged, shown, found)


@pytest.mark.parametrize(
    ("name", "step", "seconds", "expected"),
    [
        ("pcie_replays", 31, 1, None),
        ("pcie_replays", 32, 60, "pcie-errors"),
        ("pcie_replays", 300, 600, None),
        ("nvlink_crc_errors", 6000, 60, None),
        ("nvlink_crc_errors", 6001, 60, "nvlink-errors"),
        ("nvlink_recoveries", 1, 3000, "nvlink-errors"),
        ("nvlink_replays", -5, 60, None),
        ("ecc_uncorrected", 1, 0, "gpu-ecc"),
        ("ecc_corrected", 50, 60, None),
    ],
)
def test_counters_are_judged_by_their_growth(name, step, seconds, expected):
    before, after = replace(SOUND, **{name: 10}), replace(SOUND, **{name: 10 + step}, pcie_generation=1)
    assert [each.id for each in growth.faults(before, after, seconds)] == [expected] * bool(expected)
    assert not list(growth.faults(Vitals(), after, seconds))


def test_the_doctor_judges_rates_by_the_readings_of_the_watch(machine, monkeypatch):
    def at(second, **now):
        monkeypatch.setattr(readings.time, "monotonic", lambda: second)
        found = machine.examine(**now)
        readings.save([{"uuid": "GPU-1", "health": vars(replace(SOUND, **now))}, {"uuid": None, "health": None}])
        return [each[:2] for each in found]

    hot = {"clock_events": 0x48}
    assert at(0, **hot) == at(10, **hot) == [("gpu-hot", "warning")]
    assert at(60, **hot) == at(61, **hot) == at(125, **hot) == [("gpu-slowdown", "error")]
    assert at(9000, **hot, pcie_replays=0) == [("gpu-hot", "warning")]
    assert at(9060, pcie_replays=500) == [("pcie-errors", "warning")]


FAILS = [f"NVRM: GPU {B}: RmInitAdapter failed! (0x62:0x40:1860)", f"NVRM: GPU {B}: rm_init_adapter failed, device 1"]


@pytest.mark.parametrize(
    ("lines", "name", "action", "quoted"),
    [
        (
            [f"nvidia {B}: firmware: failed to load nvidia/580.95.05/gsp_ga10x.bin (-2)"],
            "gsp-firmware-missing",
            None,
            "gsp_ga10x.bin",
        ),
        (
            ["NVRM: _kgspFwContainerVerifyVersion: GSP firmware image version mismatch: got version 1, expected 2"],
            "gsp-firmware-missing",
            None,
            "got version 1",
        ),
        ([f"NVRM: GPU {B}: GPU does not have the necessary power cables connected."], None, "vendor", "power cables"),
        (["NVRM: GPU1 _kgspBootGspRm: unexpected WPR2 already up, cannot proceed"], None, "reboot", "WPR2"),
        (["NVRM: confComputeConstructEngine_IMPL: CPU does not support confidential compute."], None, None, "CPU"),
        (["NVRM: nvAssertFailedNoLog: Assertion failed", "NVRM: kfspWait: timed out."], None, "reboot", "timed out"),
        ([f"nvidia {B}: Direct firmware load for nvidia/580.95.05/gsp_log_tu10x.bin failed"], None, "reboot", "0x62"),
        (
            ["NVRM: RmFetchGspRmImages: No firmware image found", f"NVRM: GPU {A}: RmInitAdapter failed! (0x61)"],
            None,
            "reboot",
            "0x62",
        ),
        (["NVRM: RmFetchGspRmImages: No firmware image found", *FAILS], None, "reboot", "0x62"),
    ],
)
def test_the_line_that_explains_a_failed_start_is_quoted_first(lines, name, action, quoted):
    fault = startup.failure(B, kernel_log.messages("\n".join([LOADED, *lines, *FAILS])), bound=True)
    assert (fault.id, fault.action) == (name or "gpu-init-failed", action)
    assert quoted in fault.message(B) and quoted in fault.evidence[0]


def test_a_failure_from_before_the_last_load_explains_nothing():
    assert startup.failure(B, [LOADED, *FAILS, LOADED], bound=True) is None
    assert startup.failure(B, [LOADED, *FAILS], bound=False) is None
