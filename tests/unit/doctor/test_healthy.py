"""States that look broken and are not."""

import pytest
from harness.simulated_node import (
    CONFIG,
    FIRST,
    NVIDIA,
    NVIDIA_BY_DEFAULT,
    RUNC,
    SECOND,
    SPEC,
    VERSION,
    WITH_CDI,
    SimulatedNode,
    handler,
    ids,
    told,
)

CRI_OFF = 'disabled_plugins = ["cri"]\n'


def as_it_is(node):
    pass


def the_operators_management_spec(node):
    node.management_spec()
    node.run(f"sed 's,nvidia.com/gpu,k8s.device-plugin.nvidia.com/gpu,' {SPEC} > /run/cdi/k8s.device-plugin.yaml")
    node.run(f"rm {SPEC}")
    node.containerd(WITH_CDI + RUNC + NVIDIA)


def no_handler_where_containerd_injects(node):
    node.containerd("", "2.1.4")


def an_old_spec_that_is_overridden(node):
    node.run(f"mkdir /etc/cdi && sed s/{VERSION}/550.54.14/g {SPEC} > /etc/cdi/nvidia.yaml")


def a_fabric_manager_with_nothing_to_do(node):
    node.unit("nvidia-fabricmanager.service", "failed", "exit-code")


def a_vendor_vfio_host_without_an_mdev_bus(node):
    node.write("/usr/bin/nvidia-vgpu-mgr", "", "755")
    node.sysfs("0000:07:00.4", "nvidia/creatable_vgpu_types", "ID : vGPU Name\n")
    node.sysfs("0000:07:00.4", "nvidia/current_vgpu_type", "1145")
    node.run(
        f"rm {SPEC}; cd /run/lab/pci/devices; cp -d {FIRST}/vendor {FIRST}/device {FIRST}/class {FIRST}/driver "
        f"0000:07:00.4; ln -s ../0000:07:00.4 {FIRST}/virtfn0 && ln -s ../{FIRST} 0000:07:00.4/physfn"
    )


def a_driver_container(node):
    node.on_disk(None)
    node.run(f"rm /usr/bin/nvidia-smi; rm -f {SPEC}")


def binaries_that_the_operator_left(node):
    node.write("/usr/local/nvidia/toolkit/nvidia-container-runtime", "", "755")
    node.containerd(WITH_CDI)


def cri_off_under_docker(node):
    for name in ("docker", "dockerd"):
        node.program(name, "echo Docker version 28.3.0, build x")
    node.write("/etc/docker/daemon.json", "{}")
    node.containerd(CRI_OFF, kubelet=None, head="")


def cri_off_in_a_file_that_k3s_never_reads(node):
    node.write(CONFIG, CRI_OFF)
    node.write("/var/lib/rancher/k3s/agent/etc/containerd/config.toml", "version = 2\n" + RUNC + NVIDIA)


def a_kubelet_that_uses_docker(node):
    cri_off_under_docker(node)
    node.write("/var/lib/kubelet/config.yaml", "containerRuntimeEndpoint: unix:///run/cri-dockerd.sock\n")


def a_kubelet_in_a_container_of_docker(node):
    cri_off_under_docker(node)
    node.run("cp /bin/sleep /run/kubelet; unshare --mount --pid --fork /run/kubelet 20 >/dev/null 2>&1 & sleep 0.2")


def the_operators_unused_cdi_handler(node):
    node.run(f"rm {SPEC}")
    node.program("nvidia-container-runtime.cdi", "")
    node.containerd(NVIDIA_BY_DEFAULT + RUNC + NVIDIA + handler("nvidia-cdi", "/usr/bin/nvidia-container-runtime.cdi"))


def gkes_own_plugin(node):
    node.run(f"mkdir -p /home/kubernetes/bin/nvidia; rm {SPEC} /usr/bin/nvidia-c[ot]*")
    node.containerd(RUNC)


def an_idle_podman_and_no_toolkit(node):
    node.run(f"rm {SPEC} /usr/bin/nvidia-c[ot]*")
    node.program("podman", "echo podman version 5.4.0")


def a_kubelet_that_asks_containerd_for_its_cgroup_driver(node):
    node.run("mkdir /dev/char; ln -s ../nvidiactl /dev/char/195:255")
    both = handler("runc", systemd=True) + handler("nvidia", "/usr/bin/nvidia-container-runtime", True)
    node.containerd(both, "2.1.4", kubelet="cgroupDriver: cgroupfs\n")


def a_kubelet_with_an_empty_cgroup_driver(node):
    node.containerd(WITH_CDI + RUNC + NVIDIA, kubelet='cgroupDriver: ""\nsystemd: true\n')


def a_passthrough_host(node):
    node.unload()
    node.kernel(f"k.modules['vfio_pci'] = {{}}; k.bindings.update(dict.fromkeys(['{FIRST}', '{SECOND}'], 'vfio-pci'))")
    node.on_disk(None)


def a_module_that_taints_the_kernel(node):
    node.log(
        "nvidia: loading out-of-tree module taints kernel.",
        "nvidia: module verification failed: signature and/or required key missing - tainting kernel",
        "NVRM: Xid (PCI:0000:07:00): 13, pid=7, Graphics Exception",
    )


@pytest.mark.parametrize(
    ("state", "options"),
    [
        (as_it_is, {}),
        (the_operators_management_spec, {}),
        (no_handler_where_containerd_injects, {}),
        (an_old_spec_that_is_overridden, {}),
        (a_fabric_manager_with_nothing_to_do, {"hardware": "2xa100"}),
        (a_vendor_vfio_host_without_an_mdev_bus, {"hardware": "l40s"}),
        (a_driver_container, {"fixture": "driver-container-2xa100"}),
        (binaries_that_the_operator_left, {}),
        (cri_off_under_docker, {}),
        (cri_off_in_a_file_that_k3s_never_reads, {}),
        (a_kubelet_that_uses_docker, {}),
        (a_kubelet_in_a_container_of_docker, {}),
        (the_operators_unused_cdi_handler, {}),
        (gkes_own_plugin, {}),
        (an_idle_podman_and_no_toolkit, {}),
        (a_kubelet_that_asks_containerd_for_its_cgroup_driver, {}),
        (a_kubelet_with_an_empty_cgroup_driver, {}),
        (a_passthrough_host, {}),
        (a_module_that_taints_the_kernel, {}),
    ],
)
def test_it_gives_no_error_or_warning(state, options):
    with SimulatedNode(**options) as node:
        if "fixture" not in options:
            node.with_spec()
        state(node)
        diagnosis = node.doctor()
    assert diagnosis["healthy"] and not ids(diagnosis, "error", "warning"), told(diagnosis)


def test_a_passthrough_host_is_no_machine_image():
    with SimulatedNode() as node:
        a_passthrough_host(node)
        assert not node.module("gpu_verify", machine_image=True).get("skipped")
