"""Strict allocation is for pods. A real Docker on the same node keeps every way to a GPU."""

import json
from functools import partial

from harness import plays
from integration.runtimes.test_docker_podman import CONFIG, prepare, require_only_gpu_0

THEIRS = {"runtimes": {"nvidia": {"path": "nvidia-container-runtime", "runtimeArgs": []}}}
ASKING = "--env=NVIDIA_VISIBLE_DEVICES=0"


def test_docker_keeps_its_gpus_and_containerd_gives_none_by_the_variable():
    with prepare("beside-kubelet", "debian13-engines", "2xt4").node as node:
        node.write(CONFIG, json.dumps(THEIRS))
        node.write("/var/lib/kubelet/config.yaml", "")
        node.run("systemctl reload docker")
        refused = plays.play(node, check=False, nvidia_runtime_enable_cri=True, nvidia_runtime_manage=["containerd"])
        assert refused.code and not refused.changed and "Add docker to nvidia_runtime_manage" in refused.text, refused
        run = plays.play(node, nvidia_runtime_enable_cri=True)
        assert "docker --gpus" in run.text
        for request in ("--gpus=device=0", f"--runtime=nvidia {ASKING}", f"--runtime=nvidia-cdi {ASKING}"):
            require_only_gpu_0(node, f"docker run --rm {request} busybox")
        for number, binary in enumerate(("nvidia-container-runtime", "nvidia-container-runtime.cdi")):
            ctr = f"ctr --namespace=k8s.io run --rm --rootfs --runc-binary={binary} {ASKING}"
            cheat = "--annotation=cdi.k8s.io/cheat=nvidia.com/gpu=0"
            assert "nvidia" not in node.run(f"{ctr} {cheat} /opt/root cheat{number} /bin/ls /dev").stdout
        assert plays.play(node).changed == 0
        assert node.run("gpu-node doctor").stdout.startswith("Healthy")

        uninstall = partial(plays.play, node, playbook="gpunode.provision.uninstall", gpu_allow_disruption=True)
        uninstall(nvidia_uninstall_layers=["runtimes"])
        assert json.loads(node.read(CONFIG)) == THEIRS
        node.run(f"rm {CONFIG}; systemctl restart docker")
        uninstall(nvidia_uninstall_layers=["cdi", "toolkit"])
        assert not node.run("find /usr/local/bin /usr/local/sbin /etc/gpu-node -name '*nvidia*'", check=False).stdout
