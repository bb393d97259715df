"""The IOMMU's kernel arguments. The boot loaders are scripts of the test's own, in a temporary folder."""

import os

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import iommu as reading
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import pci
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import iommu

GPU = pci.Device("0000:07:00.0", 0x20B0)
UPDATE_GRUB = """cd {0}; GRUB_CMDLINE_LINUX=quiet
for file in grub.d/*.cfg; do [ ! -e $file ] || . ./$file; done
printf '\\tlinux /vmlinuz root=/dev/sda %s\\n' "$GRUB_CMDLINE_LINUX" > grub.cfg"""
GRUBBY = """cd {0}
case $1 in
    --info=DEFAULT) echo "args=\\"ro $(cat args)\\"" ;;
    --update-kernel=ALL) echo "${{2#--args=}}" > args ;;
esac"""


class Machine:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        monkeypatch.setattr(iommu.system, "boot_id", lambda: iommu.files.peek(str(folder / "boot")))
        for name, path in (("GRUB_CFG", "grub.cfg"), ("DROP_IN", "grub.d/ours.cfg")):
            monkeypatch.setattr(iommu, name, str(folder / path))
        monkeypatch.setattr(state, "FOLDER", str(folder / "state"))
        monkeypatch.setattr(pci, "gpus", lambda: [GPU])
        monkeypatch.setattr(commands, "which", lambda name: (folder / name).exists())
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        (folder / "grub.cfg").touch()
        self.boot("first")

    def boot(self, name, command_line="ro"):
        (self.folder / "boot").write_text(name)
        self.monkeypatch.setattr(reading.Boot, "read", lambda: reading.Boot("intel", reading.split(command_line)))

    def install(self, name, script):
        (self.folder / name).write_text("#!/bin/sh\n" + script.format(self.folder))
        (self.folder / name).chmod(0o755)

    def converge(self, extra=("iommu=pt",)):
        plan = iommu.plan(extra, allow_reboot=True, allow_disruption=True)
        plan.apply()
        return plan.report()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("vendor", "command_line", "cause"),
    [
        ("intel", "ro", "needs intel_iommu=on"),
        ("intel", 'x="a intel_iommu=on" -- intel_iommu=on', "needs intel_iommu=on"),
        ("intel", "intel-iommu=sm_on,on", "Turn on VT-d"),
        ("intel", "intel_iommu=off intel_iommu=on", "Turn on VT-d"),
        ("intel", "intel_iommu=on intel_iommu=off", "started with intel_iommu=off"),
        ("amd", "iommu=off", "started with iommu=off"),
        ("amd", "amd_iommu=off", "started with amd_iommu=off"),
        ("amd", "intel_iommu=off", "Turn on AMD-Vi"),
        ("arm", "", "Turn on the SMMU"),
    ],
)
def test_the_cause_of_a_missing_group(monkeypatch, vendor, command_line, cause):
    monkeypatch.setattr(reading.Boot, "read", lambda: reading.Boot(vendor, reading.split(command_line)))
    assert cause in reading.why_missing([GPU])
    assert reading.why_missing([pci.Device(GPU.address, GPU.device_id, iommu_group=0)]) is None


@pytest.mark.parametrize(
    ("name", "script", "file"), [("update-grub", UPDATE_GRUB, "grub.cfg"), ("grubby", GRUBBY, "args")]
)
def test_arguments_are_added_once_and_a_reboot_that_ignored_them_is_not_repeated(machine, name, script, file):
    machine.install(name, script)
    assert machine.converge()["reboot_required"]
    assert (machine.folder / file).read_text().endswith("intel_iommu=on iommu=pt\n")
    assert machine.converge()["changes"] == ["ask for a reboot"]
    machine.boot("second")
    with pytest.raises(GpuError, match="has since booted without it"):
        machine.converge()


@pytest.mark.parametrize(
    ("name", "script", "file"), [("update-grub", UPDATE_GRUB, "grub.cfg"), ("grubby", GRUBBY, "args")]
)
def test_new_boot_entries_are_flushed_to_the_disk(machine, name, script, file):
    machine.install(name, script)
    machine.install("sync", f"cd {{0}}; cp {file} flushed")
    machine.converge()
    assert (machine.folder / "flushed").read_text().endswith("intel_iommu=on iommu=pt\n")


@pytest.mark.parametrize(("tables", "helps"), [(["APIC", "DMAR"], True), (["APIC"], False)])
def test_no_reboot_is_spent_on_a_firmware_without_vt_d(machine, monkeypatch, tables, helps):
    machine.install("update-grub", UPDATE_GRUB)
    monkeypatch.setattr(reading.Boot, "read", lambda: reading.Boot("intel", ["ro"], tables))
    if helps:
        assert machine.converge()["reboot_required"]
    else:
        with pytest.raises(GpuError, match=r"no DMAR table\. Turn on VT-d"):
            machine.converge()
    assert (machine.folder / "grub.d").exists() == helps


def test_the_nodes_own_value_is_kept(machine):
    machine.install("update-grub", UPDATE_GRUB)
    machine.boot("first", "iommu=nopt")
    machine.converge(["iommu=pt pci=realloc"])
    assert (machine.folder / "grub.cfg").read_text().endswith("quiet intel_iommu=on pci=realloc\n")


def test_a_drop_in_that_is_overridden_is_taken_back(machine):
    machine.install("update-grub", UPDATE_GRUB)
    (machine.folder / "grub.d").mkdir()
    (machine.folder / "grub.d/theirs.cfg").write_text("GRUB_CMDLINE_LINUX=console=ttyS0")
    with pytest.raises(GpuError, match="were put back"):
        machine.converge()
    assert os.listdir(machine.folder / "grub.d") == ["theirs.cfg"]


@pytest.mark.parametrize(
    ("extra", "cause"),
    [(['a="b"'], "not a plain"), (["a=$b"], "not a plain"), (["iommu=off"], "turn the IOMMU off"), ([], "neither")],
)
def test_refusals_come_before_any_change(machine, extra, cause):
    with pytest.raises(GpuError, match=cause):
        machine.converge(extra)
    assert sorted(os.listdir(machine.folder)) == ["boot", "grub.cfg"]


def test_only_the_arguments_that_grubby_added_are_taken_back(machine):
    machine.install("grubby", GRUBBY)
    (machine.folder / "args").write_text("iommu=pt")
    machine.converge()
    iommu.plan_undo().apply()
    assert (machine.folder / "args").read_text() == "--remove-args=intel_iommu=on\n"
    assert not iommu.plan_undo().steps


def test_a_run_before_the_reboot_keeps_the_arguments_that_it_leaves_out(tmp_path, monkeypatch):
    machine = Machine(tmp_path, monkeypatch)
    machine.install("update-grub", UPDATE_GRUB)
    machine.converge(["pci=realloc"])
    machine.converge(None)
    assert (tmp_path / "grub.cfg").read_text().split()[-2:] == ["intel_iommu=on", "pci=realloc"]
    machine.converge([])
    assert "pci=realloc" not in (tmp_path / "grub.cfg").read_text()
