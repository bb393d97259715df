"""Where a finding names a play and its variables, that very play must mend it.

Faults of different layers share a node, so that one run of the play serves several.
"""

import json
import re

import pytest
from harness import plays, snapshots
from harness.checks import SPEC, install_by_hand
from harness.simulated_node import CONFIG, CRI, NVIDIA, NVIDIA_BY_DEFAULT, RUNC, every_finding, handler, told
from harness.upgrades import DEFAULT
from integration.runtimes import rancher
from integration.runtimes.by_hand import Modules
from lab import Node

CASES = []
MANAGER = "/srv/lab/vgpu/nvidia-vgpu-ubuntu-580_580.95.02_amd64.deb"
SETSEBOOL = "#!/bin/sh\necho 1 1 > /run/selinuxfs/booleans/$2\n"


def repairs(*names, start="provisioned", hardware="2xt4", marks=pytest.mark.extended):
    def register(damage):
        CASES.append(pytest.param(set(names), start, hardware, damage, id=damage.__name__, marks=marks))
        return damage

    return register


def configure(node, text):
    node.run("rm -rf /etc/containerd/conf.d /etc/gpu-node/containerd*")
    node.write(CONFIG, f"version = 2\n{text}")
    node.run("systemctl restart containerd")


@repairs("cdi-stale", "cdi-duplicate", "handler-absent", "device-node-wrong")
def a_cluster_upgrade_and_a_stale_copy(node):
    node.run(f"mkdir -p /etc/cdi; sed 's/{DEFAULT}/550.54.14/g' {SPEC} > /etc/cdi/nvidia.yaml; rm {SPEC}")
    node.run("nvidia-ctk cdi generate --output=/run/cdi/a.yaml; sed -i '/GPU-/s/GPU-/GPU-x/' /run/cdi/a.yaml")
    node.run("cp /run/cdi/a.yaml /run/cdi/b.yaml; rm /dev/nvidia1; mknod /dev/nvidia1 c 195 0")
    node.write(CONFIG, f"version = 2\n{RUNC}")
    node.run("systemctl restart containerd")


@repairs("cdi-major-drift", "handler-binary-missing", "fabric-manager-absent", hardware="8xa100")
def a_purge_and_an_old_major(node):
    node.run(f"nvidia-ctk cdi generate --output={SPEC}; sed -i -E 's/(major\"?: )[45][0-9][0-9]/\\1499/' {SPEC}")
    node.run("rm /usr/local/bin/nvidia-container-runtime.cdi; systemctl disable --now nvidia-fabricmanager")


@repairs("cdi-nodes-omitted", "device-nodes-missing", "dropin-not-imported")
def a_spec_made_too_early_and_a_stray_drop_in(node):
    node.run(f"rm /dev/nvidia-uvm*; nvidia-ctk cdi generate --output={SPEC}")
    node.write("/etc/containerd/config.d/99-nvidia.toml", f"version = 2\n{RUNC}{NVIDIA}")
    configure(node, RUNC)


@repairs("cdi-too-new", "cgroup-driver-mismatch", "reload-drops-devices")
def a_new_format_and_a_hand_made_default(node):
    node.run(f"sed -i -E 's/(cdiVersion\"?: \"?)[0-9.]+/\\11.0.0/' {SPEC}; rm -rf /dev/char")
    configure(node, f"[{CRI}]\nenable_cdi = true\n" + NVIDIA_BY_DEFAULT + handler("runc", systemd=True) + NVIDIA)


@repairs("cdi-unparsable", "cri-disabled")
def a_torn_spec_and_no_cri(node):
    node.run(f"echo '  - \"' >> {SPEC}")
    node.write("/var/lib/kubelet/config.yaml", "")
    configure(node, 'disabled_plugins = ["io.containerd.grpc.v1.cri"]\n')


@repairs("cdi-wrong-node", "cdi-devices-outdated", "cdi-not-enabled", "selinux-denies-devices", marks=())
def wrong_devices_and_no_injection(node):
    node.run(f"sed -i 's,/dev/nvidia1,/dev/nvidia0,; s/{node.gpus[0]['uuid'][:12]}/GPU-00000000/' {SPEC}")
    configure(node, f"[{CRI}]\nenable_cdi = false\n" + RUNC)
    node.write("/run/selinuxfs/enforce", "1")
    node.write("/run/selinuxfs/booleans/container_use_devices", "0 0")
    node.write("/usr/sbin/setsebool", SETSEBOOL, 0o755)
    node.write("/var/log/audit/audit.log", 'avc:  denied { read } name="nvidiactl" scontext=u:r:container_t:s0\n')
    node.run(
        "mkdir -p /run/fs/cgroup /run/fs/selinux; mount --rbind /sys/fs/cgroup /run/fs/cgroup; "
        "mount --make-rprivate /run/fs/cgroup; mount --bind -o ro /run/selinuxfs /run/fs/selinux; "
        "mount --rbind /run/fs /sys/fs; mount -o remount,bind,ro /sys/fs"
    )


@repairs("cdi-hook-missing", "cdi-incomplete", "foreign-defaults-written")
def a_broken_spec_and_another_config(node):
    node.run(f"sed -i -E 's,/usr/bin/nvidia-c(di-hook|tk),/opt/gone,; s/libcuda\\.so/libnvidia-cfg.so/' {SPEC}")
    node.write("/etc/containerd/own.toml", f"version = 2\n{RUNC}")
    unit = "[Service]\nExecStart=\nExecStart=/usr/bin/containerd --config /etc/containerd/own.toml\n"
    node.write("/etc/systemd/system/containerd.service.d/own.conf", unit)
    node.run("systemctl daemon-reload; systemctl restart containerd")


@repairs("cdi-boot-race", "generated-config-edited", "runtime-not-detected")
def a_failed_refresh_under_k3s(node):
    node.run("mv /usr/bin/nvidia-container-runtime /usr/local/bin/nvidia-container-runtime.cdi /srv")
    rancher.install(node, "k3s", "server", "k3s.service")
    node.run("mv /srv/nvidia-container-runtime /usr/bin; mv /srv/nvidia-container-runtime.cdi /usr/local/bin")
    node.write("/run/systemd/system/nvidia-cdi-refresh.service", "[Service]\nType=oneshot\nExecStart=/bin/false\n")
    node.run("rm -r /etc/systemd/system/nvidia-cdi-refresh.service.d; systemctl daemon-reload")
    node.run(f"systemctl start nvidia-cdi-refresh; rm {SPEC}")


@repairs("cdi-missing", "cdi-kind-mismatch")
def the_operators_handler(node):
    folder = "/usr/local/nvidia/toolkit"
    node.write(f"{folder}/nvidia-container-runtime.cdi", '#!/bin/sh\nexec nvidia-container-runtime "$@"\n', 0o755)
    kind = '[nvidia-container-runtime.modes.cdi]\ndefault-kind = "management.nvidia.com/gpu"\n'
    node.write(f"{folder}/.config/nvidia-container-runtime/config.toml", kind)
    configure(node, RUNC + handler("nvidia-cdi", f"{folder}/nvidia-container-runtime.cdi"))
    node.run(f"rm {SPEC}")


@repairs("module-not-rebuilt")
def a_kernel_that_boots_next(node):
    node.run("touch /boot/vmlinuz-99.1; mkdir -p /lib/modules/99.1/build; touch /lib/modules/99.1/build/Makefile")
    node.run("sed -i 's/\"$(uname -r)\"/99.1/' /usr/sbin/update-grub && update-grub")


@repairs("driver-absent", "nouveau-bound", start="bare")
def a_bare_node_with_nouveau(node):
    node.configure(nouveau="in-use")


@repairs("driver-absent", "toolkit-absent", start="debian12-engines")
def a_bare_docker_host(node):
    node.run("systemctl start docker")


@repairs("module-not-loaded", start="bare")
def a_driver_that_nothing_loads(node):
    install_by_hand(node, "580.142")
    node.reboot()


@repairs("headers-missing", start="bare")
def an_install_without_headers(node):
    a_module_that_is_gone(node)
    node.run("apt-get purge -y 'linux-headers-*'")


@repairs("module-not-rebuilt", start="bare")
def a_module_that_is_gone(node):
    install_by_hand(node, "580.142")
    node.run("rmmod nvidia; dkms remove nvidia/580.142 --all")


@repairs("upgraded-not-reloaded", start="bare")
def an_unattended_upgrade(node):
    install_by_hand(node, "580.142")
    node.run("apt-get -y dist-upgrade")


@repairs("fabric-manager-version", start="bare", hardware="8xa100")
def a_fabric_manager_of_another_version(node):
    install_by_hand(node, "580.142")
    node.run("apt-get install -y nvidia-fabricmanager=580.178.04-1")


@repairs("vgpu-manager-stopped", "vgpu-vfs-lost", "iommu-off", start="bare", hardware="a100")
def a_vgpu_host_after_a_boot(node):
    node.configure(iommu="needs-flag")
    node.run(f"apt-get update && apt-get install -y linux-headers-amd64 {MANAGER}")
    node.reboot()
    node.run("systemctl stop nvidia-vgpu-mgr")


@repairs("iommu-group-shared", start="bare", hardware="passthrough")
def a_gpu_passed_through_without_its_audio(node):
    node.run("modprobe vfio-pci; cd /sys/bus/pci; echo vfio-pci > devices/0000:07:00.0/driver_override")
    node.run("echo 0000:07:00.0 > /sys/bus/pci/drivers_probe")


@pytest.mark.parametrize(("names", "start", "hardware", "damage"), CASES)
def test_the_play_of_the_finding_mends_it(names, start, hardware, damage):
    if start == "provisioned":
        node = snapshots.provisioned("broken", "debian13", hardware)
        node.run("systemctl stop gpu-node-refresh.path gpu-node-refresh.service")
    else:
        node = Node.create("broken", "debian13" if start == "bare" else start, hardware)
    with node:
        damage(node)
        diagnosis = Modules(node).succeeds("gpu_doctor")
        claims = [each for each in every_finding(diagnosis) if each["id"] in names and each["repair"]]
        assert {each["id"] for each in claims} == names, told(diagnosis)
        (playbook,) = {each["repair"]["playbook"] for each in claims}
        variables = {name: value for each in claims for name, value in each["repair"]["variables"].items()}
        plays.play(node, playbook=f"gpunode.provision.{playbook}", **variables)
        diagnosis = Modules(node).succeeds("gpu_doctor")
        assert diagnosis["healthy"], json.dumps(variables) + told(diagnosis)
        assert not names.intersection(each["id"] for each in every_finding(diagnosis)), told(diagnosis)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "hardware", "version", "package"),
    [
        ("needs-proprietary-module", "v100", "580.142", "nvidia-open"),
        ("needs-open-module", "rtx-pro-6000", "580.142", "cuda-drivers"),
        ("branch-dropped-gpu", "v100", "595.91.07", "cuda-drivers"),
    ],
)
def test_the_advice_for_a_wrong_driver_works(name, hardware, version, package):
    with Node.create("broken", "debian13", hardware) as node:
        install_by_hand(node, version, package, load=False)
        first = Modules(node).succeeds("gpu_doctor")["findings"][0]
        assert first["id"] == name and first["fix"].startswith("Remove this driver")
        node.run(f"apt-get autopurge -y {package}")
        assert "1 proved" in plays.play(node, **dict(re.findall(r"-e (\w+)=(\w+)", first["fix"]))).text
