"""The lab's vGPU manager, reactive sysfs, passthrough and IOMMU. The tests share one node, and each leaves it clean."""

import json
import shlex
import uuid
from pathlib import Path

import pynvml
import pytest
from lab import Node, hardware, vms
from lab.node import CommandError
from lab.packages import vgpu

pytestmark = pytest.mark.extended

GRAPHICS, AUDIO, BRIDGE = "0000:07:00.0", "0000:07:00.1", "0000:00:01.0"
A100, T4, L40S, BLACKWELL = "0000:87:00.0", "0000:90:00.0", "0000:b7:00.0", "0000:bd:00.0"
PCI = "/sys/bus/pci/devices"
SRIOV = "/usr/lib/nvidia/sriov-manage"
A100_4C, A100_8C, A100_3_20C, T4_8Q, T4_4Q, L40S_12Q, L40S_24Q, DC_1_12Q = 468, 470, 476, 233, 232, 1153, 1155, 1551
UUIDS = [str(uuid.UUID(int=number)) for number in range(1, 9)]


@pytest.fixture(scope="module")
def shared():
    board = hardware.load("passthrough")
    others = [hardware.gpu(model, index) for index, model in enumerate(("a100", "t4", "l40s", "rtx-pro-6000"), 4)]
    with Node.create("lab-partitions", "debian13", {**board, "gpus": [board["gpus"][0], *others]}) as node:
        node.write("/usr/lib/python3/dist-packages/pynvml.py", Path(pynvml.__file__).read_bytes())
        node.run(f"apt-get install --yes linux-headers-amd64 pciutils {vgpu.DEB} && mkdir -p /dev/char")
        yield node


@pytest.fixture
def node(shared):
    shared.run("systemctl start nvidia-vgpud nvidia-vgpu-mgr")
    yield shared
    shared.run(
        'for remove in /sys/bus/mdev/devices/*/remove; do [ ! -e "$remove" ] || echo 1 > "$remove"; done; '
        f"[ ! -d /sys/module/nvidia ] || {SRIOV} -d ALL"
    )


def nvml(node, address, expression):
    """The value of an expression about `gpu`, or the text "error N"."""
    code = f"""
import json
from pynvml import *
nvmlInit()
try:
    gpu = nvmlDeviceGetHandleByPciBusId({address!r})
    print(json.dumps({expression}, default=lambda handle: "handle"))
except NVMLError as error:
    print(json.dumps(f"error {{error.value}}"))
"""
    return json.loads(node.run(f"python3 -c {shlex.quote(code)}").stdout)


def write(node, path, text):
    """The error of a write, or "" if it worked."""
    return node.run(f"echo {text} > {path}", check=False).stderr.rpartition(": ")[2].strip()


def words(node, command):
    return node.run(command).stdout.split()


def create(node, parent, kind, name):
    return write(node, f"{PCI}/{parent}/mdev_supported_types/nvidia-{kind}/create", name)


def set_type(node, gpu, number, kind):
    return write(node, f"{PCI}/{gpu}/virtfn{number}/nvidia/current_vgpu_type", kind)


def driver(node, address):
    return node.run(f"readlink {PCI}/{address}/driver", check=False).stdout.strip().rpartition("/")[2]


def test_types_are_known_before_there_are_functions(node):
    details = "nvmlVgpuTypeGetFramebufferSize(t) >> 30, nvmlVgpuTypeGetMaxInstances(gpu, t)"
    details += ", nvmlVgpuTypeGetGpuInstanceProfileId(t)"
    types = nvml(node, A100, f"{{nvmlVgpuTypeGetName(t): [{details}] for t in nvmlDeviceGetSupportedVgpus(gpu)}}")
    assert (types["GRID A100X-4C"], types["GRID A100X-3-20C"]) == ([4, 10, 0xFFFFFFFF], [20, 2, 9])
    modes = "[nvmlDeviceGetVirtualizationMode(gpu), nvmlDeviceGetHostVgpuMode(gpu), nvmlDeviceGetCreatableVgpus(gpu)]"
    assert nvml(node, A100, modes) == [3, 1, []]
    assert words(node, "ls /sys/class/mdev_bus") == [T4]
    assert words(node, "systemctl stop nvidia-vgpu-mgr; ls /sys/class/mdev_bus") == []
    assert node.run("modprobe nvidia-uvm", check=False).returncode == 1


def test_the_rest_of_sys_stays_visible_and_read_only(node):
    assert words(node, "cat /sys/class/net/lo/ifindex") == ["1"]
    assert node.run("test -w /sys/class/net/lo/mtu", check=False).returncode == 1
    denied = node.run(f"runuser -u ops -- sh -c 'echo x > {PCI}/{T4}/driver_override'", check=False)
    assert "Permission denied" in denied.stderr


def test_a_card_holds_one_size_until_it_is_full(node):
    assert create(node, T4, T4_8Q, UUIDS[0]) == ""
    assert create(node, T4, T4_8Q, UUIDS[0]) == "File exists"
    assert create(node, T4, T4_4Q, UUIDS[1]) == create(node, T4, T4_8Q, "nonsense") == "Invalid argument"
    assert [create(node, T4, T4_8Q, name) for name in UUIDS[1:3]] == ["", "Invalid argument"]
    assert words(node, "cat /sys/bus/mdev/devices/*/mdev_type/name") == ["GRID", "T4-8Q"] * 2
    assert words(node, f"cat {PCI}/{T4}/*/nvidia-{T4_8Q}/available_instances") == ["0"]


def test_a_function_holds_one_vgpu_and_a_vm_keeps_it(node):
    node.run(f"{SRIOV} -e {A100}")
    assert words(node, f"cat {PCI}/{A100}/sriov_numvfs {PCI}/{A100}/virtfn15/physfn/sriov_totalvfs") == ["16", "16"]
    assert [create(node, f"{A100}/virtfn0", A100_4C, name) for name in UUIDS[:2]] == ["", "Invalid argument"]
    assert create(node, f"{A100}/virtfn1", A100_8C, UUIDS[1]) == "Invalid argument"
    pid, mdev = vms.start(node, UUIDS[0]), f"/sys/bus/mdev/devices/{UUIDS[0]}"
    group = words(node, f"ls {mdev}/iommu_group/devices; basename $(readlink {mdev}/iommu_group)")
    assert group[0] == UUIDS[0]
    assert {"qemu-system-x86", f"/dev/vfio/{group[1]}"} <= set(
        words(node, f"cat /proc/{pid}/comm; readlink /proc/{pid}/fd/*")
    )
    assert write(node, f"{mdev}/remove", 1) == "Device or resource busy"
    assert "unbindLock" in node.run(f"{SRIOV} -d {A100}", check=False).stderr
    vms.stop(node, UUIDS[0])
    assert words(node, f"{SRIOV} -d {A100} > /dev/null; ls /sys/bus/mdev/devices/ /dev/vfio/ | grep -v :") == ["vfio"]


def test_enabling_functions_wipes_mig_instances_and_keeps_the_mode(node):
    nvml(node, A100, "[nvmlDeviceSetMigMode(gpu, 1), nvmlDeviceCreateGpuInstance(gpu, 9)]")
    node.run(f"{SRIOV} -e {A100}")
    assert nvml(node, A100, "nvmlDeviceGetGpuInstanceRemainingCapacity(gpu, 9)") == 2
    assert nvml(node, A100, "nvmlDeviceSetMigMode(gpu, 0)") == "error 19"
    assert {create(node, f"{A100}/virtfn0", kind, UUIDS[0]) for kind in (A100_4C, A100_3_20C)} == {"Invalid argument"}
    assert nvml(node, A100, "nvmlDeviceCreateGpuInstance(gpu, 9) and nvmlDeviceGetCreatableVgpus(gpu)") == [A100_3_20C]
    assert [create(node, f"{A100}/virtfn{n}", A100_3_20C, UUIDS[n]) for n in (0, 1)] == ["", "Invalid argument"]
    assert nvml(node, A100, "nvmlGpuInstanceDestroy(nvmlDeviceGetGpuInstanceById(gpu, 2))") == "error 19"
    node.run(f"{SRIOV} -d {A100}")
    assert nvml(node, A100, "nvmlDeviceSetMigMode(gpu, 0)") == 0


def test_sriov_manage_can_fail_with_status_0_and_a_busy_gpu_refuses(node):
    node.configure(sriov_fails=1, busy=[A100])
    assert words(node, f"{SRIOV} -e {A100} && cat {PCI}/{A100}/sriov_numvfs") == ["0"]
    assert "Cannot obtain unbindLock" in node.run(f"{SRIOV} -e {A100}", check=False).stderr
    assert write(node, f"{PCI}/{A100}/driver/unbind", A100) == "Device or resource busy"
    node.configure(busy=None)
    assert "unbindLock" in nvml(node, A100, f"__import__('subprocess').getoutput('{SRIOV} -e {A100}')")
    assert write(node, f"{PCI}/{A100}/sriov_numvfs", 16) != ""


def test_vendor_vfio_mixes_sizes_on_request(node):
    nvml(node, L40S, "nvmlDeviceSetVgpuHeterogeneousMode(gpu, 1)")
    node.run(f"{SRIOV} -e {L40S}")
    assert [set_type(node, L40S, 0, L40S_24Q), set_type(node, L40S, 1, L40S_12Q)] == ["", "Input/output error"]
    assert nvml(node, L40S, "nvmlDeviceSetVgpuHeterogeneousMode(gpu, 1)") == "error 19"
    assert set_type(node, L40S, 0, 0) == ""
    nvml(node, L40S, "nvmlDeviceSetVgpuHeterogeneousMode(gpu, 1)")
    node.configure(vgpu_create_fails=2)
    results = [set_type(node, L40S, *pair) for pair in enumerate((L40S_24Q, L40S_12Q, L40S_12Q, L40S_12Q, L40S_12Q))]
    assert results == ["", "Input/output error", "", "", "Input/output error"]
    assert node.read(f"{PCI}/{L40S}/virtfn9/nvidia/creatable_vgpu_types") == b"ID    : vGPU Name\n"


def test_blackwell_puts_several_vgpus_into_an_instance(node):
    nvml(node, BLACKWELL, "nvmlDeviceSetMigMode(gpu, 1)")
    node.run(f"{SRIOV} -e {BLACKWELL}")
    made = f"nvmlDeviceCreateGpuInstance(gpu, nvmlVgpuTypeGetGpuInstanceProfileId({DC_1_12Q}))"
    number = nvml(node, BLACKWELL, f"nvmlGpuInstanceGetInfo({made}).id")
    assert nvml(node, BLACKWELL, f"nvmlVgpuTypeGetMaxInstancesPerGpuInstance({DC_1_12Q})") == 2
    assert [set_type(node, BLACKWELL, n, DC_1_12Q) for n in range(3)] == ["", "", "Input/output error"]
    found = node.run(f"cat {PCI}/{BLACKWELL}/virtfn[012]/nvidia/gpu_instance_id", check=False)
    assert found.stdout.split() == [str(number)] * 2
    assert "No such device or address" in found.stderr


def hand_over(node, address, name):
    node.run(f"echo {name} > {PCI}/{address}/driver_override && echo {address} > {PCI}/{address}/driver/unbind")
    node.run(f"echo {address} > /sys/bus/pci/drivers_probe")


def test_passthrough_needs_the_whole_group(node):
    assert words(node, f"modprobe vfio-pci; ls {PCI}/{GRAPHICS}/iommu_group/devices") == [BRIDGE, GRAPHICS, AUDIO]
    hand_over(node, GRAPHICS, "vfio-pci")
    assert nvml(node, GRAPHICS, "gpu") == "error 6"
    assert GRAPHICS not in words(node, "ls /proc/driver/nvidia/gpus")
    with pytest.raises(CommandError, match="not viable"):
        vms.start(node, GRAPHICS)
    hand_over(node, AUDIO, "vfio-pci")
    vms.start(node, GRAPHICS)
    assert write(node, f"{PCI}/{GRAPHICS}/driver/unbind", GRAPHICS) == "Device or resource busy"
    vms.stop(node, GRAPHICS)
    node.run("systemctl stop nvidia-vgpu-mgr && rmmod nvidia_vgpu_vfio nvidia && modprobe nvidia")
    assert driver(node, GRAPHICS) == "vfio-pci"
    for address in (GRAPHICS, AUDIO):
        hand_over(node, address, "")
    assert (driver(node, GRAPHICS), driver(node, AUDIO)) == ("nvidia", "snd_hda_intel")


def test_a_reboot_forgets_all_but_amperes_mode_and_reads_the_boot_loader(node):
    for address in (A100, BLACKWELL):
        nvml(node, address, "[nvmlDeviceSetMigMode(gpu, 1), nvmlDeviceCreateGpuInstance(gpu, 0)]")
    node.run(f"{SRIOV} -e {L40S} && modprobe vfio-pci")
    assert create(node, T4, T4_8Q, UUIDS[0]) == ""
    hand_over(node, GRAPHICS, "vfio-pci")
    node.configure(iommu="needs-flag")
    node.write("/etc/default/grub.d/iommu.cfg", 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX intel_iommu=on"\n')
    # The kernel makes up a group for an mdev, also without an IOMMU.
    assert words(node, "update-grub && ls /sys/kernel/iommu_groups/*/devices") == [UUIDS[0]]

    node.reboot()
    assert words(node, f"ls /sys/bus/mdev/devices; cat {PCI}/{L40S}/sriov_numvfs; ls /sys/class/mdev_bus") == ["0", T4]
    assert driver(node, GRAPHICS) == "nvidia"
    assert nvml(node, BLACKWELL, "nvmlDeviceGetMigMode(gpu)") == [0, 0]
    assert nvml(node, A100, "[nvmlDeviceGetGpuInstanceRemainingCapacity(gpu, 0), nvmlDeviceSetMigMode(gpu, 0)]") == [
        1,
        0,
    ]
    assert {"intel_iommu=on", "DMAR", T4} <= set(
        words(node, f"cat /proc/cmdline; ls /sys/firmware/acpi/tables {PCI}/{T4}/iommu_group/devices")
    )
    node.configure(iommu="off-in-firmware", cpu_vendor="AuthenticAMD")
    assert words(node, "ls /sys/kernel/iommu_groups; grep -m1 vendor_id /proc/cpuinfo")[2:] == ["AuthenticAMD"]
    node.configure(iommu=None, cpu_vendor=None)


def test_the_runfile_refuses_what_the_installer_would(node):
    def install(*flags):
        return node.run(f"sh {vgpu.RUNFILE} {' '.join(flags)}", check=False)

    assert vgpu.VERSION in install("--info").stdout
    assert install("--check").returncode == 0
    assert "unrecognized option" in install("--silent", "--no-such-flag").stderr
    assert "alternate driver installation" in install("--silent").stderr
    node.run(f"dpkg --purge {vgpu.PACKAGE}")
    assert "already be loaded" in install("--silent").stderr
    node.run("modprobe -r nvidia_vgpu_vfio")
    assert install("--silent", "--dkms", "--kernel-module-type=open").returncode == 0
    assert "installed" in node.run("dkms status").stdout
    assert "Tesla T4" in node.run("nvidia-smi -L").stdout
    node.run("modprobe -r nvidia && nvidia-uninstall --silent")
    assert words(node, "find /usr/bin /usr/src /lib/modules/ -name 'nvidia*'") == []
    node.run(f"dpkg --install {vgpu.DEB}")
