"""A GPU Operator's runtime looks for a pod's GPU under the kind management.nvidia.com/gpu, which has only `all`."""

import json
from pathlib import Path

import pytest
from harness import clusters, plays

pytestmark = pytest.mark.extended

TOOLKIT = "/usr/local/nvidia/toolkit"
SETTINGS = """\
[nvidia-container-runtime]
mode = "cdi"

[nvidia-container-runtime.modes.cdi]
default-kind = "management.nvidia.com/gpu"
annotation-prefixes = ["nvidia.cdi.k8s.io/"]
"""
HANDLER = """
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.{name}]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "{binary}", SystemdCgroup = true }}
"""
RUNTIMES = {"nvidia": f"{TOOLKIT}/nvidia-container-runtime", "nvidia-cdi": f"{TOOLKIT}/nvidia-container-runtime.cdi"}
OPERATORS = f"{TOOLKIT} /etc/containerd/conf.d/99-nvidia.toml /var/run/cdi/management.nvidia.com-gpu.yaml"


def install_operators_toolkit(node):
    node.write(f"{TOOLKIT}/.config/nvidia-container-runtime/config.toml", SETTINGS)
    for binary in RUNTIMES.values():
        node.write(binary, f'#!/bin/sh\nXDG_CONFIG_HOME={TOOLKIT}/.config exec nvidia-container-runtime "$@"\n', 0o755)
    handlers = "".join(HANDLER.format(name=name, binary=binary) for name, binary in RUNTIMES.items())
    node.write("/etc/containerd/conf.d/99-nvidia.toml", f"version = 3\n{handlers}")
    node.run(
        "set -e; sed -i '1i imports = [\"/etc/containerd/conf.d/*.toml\"]' /etc/containerd/config.toml\n"
        "nvidia-ctk cdi generate --mode=management --vendor=management.nvidia.com --class=gpu "
        "--output=/var/run/cdi/management.nvidia.com-gpu.yaml\n"
        "systemctl restart containerd"
    )


def test_site_cures_the_management_kind_and_leaves_the_operators_files(cluster, site, nodes):
    site(gpu_device_list_strategy="envvar", gpu_strict_allocation=False)
    node = cluster.create_node("operated", "ubuntu2404", "2xt4")
    cluster.join(node, labels={"nvidia.com/gpu.present": "true"})
    try:
        plays.play(node, playbook=str(Path(__file__).parents[1] / "driver.yml"))
        install_operators_toolkit(node)
        files = f"find {OPERATORS} -type f -printf '%p %i %T@\\n' -exec sha256sum {{}} +"
        before = node.run(files).stdout
        cluster.apply(clusters.deployment("job", clusters.pod_spec("operated", "nvidia-cdi")))
        error = "unresolvable CDI devices management.nvidia.com/gpu=GPU-"
        cluster.wait(lambda: error in json.dumps(cluster.get("pods", "--selector=app=job")), "the reported error")

        on_node = {**site.keywords, "gpu_device_list_strategy": "envvar", "gpu_strict_allocation": False}
        refused = clusters.play(cluster, node, check=False, **on_node)
        assert refused.code
        assert "nvidia_runtime_take_over" in refused.text
        clusters.clear(cluster)
        run = clusters.play(cluster, node, nvidia_runtime_take_over=True, **on_node)
        assert f"Nodes: {len(nodes) + 1} proved" in run.text
        cluster.apply(clusters.deployment("job", clusters.pod_spec("operated", "nvidia-cdi")))
        clusters.assert_has_just_its_gpu(cluster, node, clusters.running_pod(cluster, "job"))
        assert node.run(files).stdout == before
    finally:
        clusters.clear(cluster)
        cluster.kubectl("delete", "node", "operated")
        node.remove()
