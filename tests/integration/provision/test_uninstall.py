"""`site`, then `uninstall`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import checks, partitions, plays
from harness.checks import configs
from lab.archives import Package
from lab.packages import vgpu

TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
DOCKER_CONFIG = "/etc/docker/daemon.json"
OTHER_SPEC = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [{"name": "0", "containerEdits": {}}]}
ALL = ["runtimes", "cdi", "partitions", "toolkit", "driver"]
THEIR_SPEC = "# Hand-tuned.\ncdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices: [{name: '0', containerEdits: {}}]\n"
# user::rw-, user:nobody:r--, group::---, mask::r--, other::---
ACL = "0200000001000600ffffffff02000400feff000004000000ffffffff10000400ffffffff20000000ffffffff"
PROTECT = f"""
import os
for path in ("{CONTAINERD_CONFIG}", "{DOCKER_CONFIG}"):
    os.chown(path, 0, 4321)
    os.setxattr(path, "user.managed_by", b"ops")
    os.setxattr(path, "system.posix_acl_access", bytes.fromhex("{ACL}"))
"""
SHOW = f"""
import os
for path in ("{CONTAINERD_CONFIG}", "{DOCKER_CONFIG}"):
    status = os.stat(path)
    print(status.st_gid, status.st_mode, status.st_nlink, sorted((n, os.getxattr(path, n)) for n in os.listxattr(path)))
"""


def uninstall(node, *options, **variables):
    return plays.play(node, *options, playbook="gpunode.provision.uninstall", **variables)


def refused(node, **variables):
    before = checks.fingerprint(node)
    run = uninstall(node, check=False, **variables)
    assert run.code and checks.fingerprint(node) == before, run
    return run.text


@pytest.mark.extended
def test_a_node_with_several_runtimes_is_byte_for_byte_what_it_was(bare):
    node = bare("debian12-engines", "t4")
    node.write("/etc/cdi/theirs.json", json.dumps(OTHER_SPEC))
    before = configs(node)
    plays.play(node, gpu_strict_allocation=True)
    provisioned = checks.fingerprint(node)
    assert uninstall(node, "--check").changed and checks.fingerprint(node) == provisioned

    docker = node.read(DOCKER_CONFIG)
    node.write(DOCKER_CONFIG, docker + b"}")
    assert "daemon.json" in refused(node)
    assert "what needs it: runtimes" in plays.module(node, "_gpu_uninstall", layers=ALL)["msg"]
    node.write(DOCKER_CONFIG, docker)

    uninstall(node)
    assert configs(node) ^ before == set()
    node.run(f"test ! -e /sys/module/nvidia -a ! -e {checks.SPEC} && systemctl is-active containerd")
    assert uninstall(node).changed == 0


@pytest.mark.extended
def test_layers_go_one_by_one_and_later_edits_survive(bare):
    node = bare("debian13", "2xa100")
    containerd = node.read(CONTAINERD_CONFIG)
    plays.play(node, gpu_strict_allocation=True, nvidia_mig_layout=[{"gpus": [0], "profiles": {"7g.40gb": 1}}])
    node.run(f"echo '# mine' | tee -a {CONTAINERD_CONFIG} {TOOLKIT_CONFIG}")
    assert "what needs it: runtimes, cdi" in refused(node, nvidia_uninstall_layers="toolkit")
    assert "must be one or more of" in refused(node, nvidia_uninstall_layers=["drivers"])
    node.write("/srv/app.deb", Package("app", "1", depends=["libcuda1"]).content)
    node.run("dpkg -i /srv/app.deb")
    assert "not the driver's: app" in refused(node)
    node.write("/srv/tool.deb", Package("tool", "1", depends=["dkms"]).content)
    node.run("dpkg -P app && dpkg -i /srv/tool.deb")
    node.run(
        "systemd-run --unit=job python3 -c \"import os, time; os.open('/dev/nvidia1', os.O_PATH); time.sleep(600)\""
    )
    assert "in use by python3" in refused(node, nvidia_uninstall_layers="runtimes")
    node.run("systemctl stop job")

    uninstall(node, nvidia_uninstall_layers="partitions")
    assert not partitions.mig_devices(node) and checks.offered(node) == {gpu["uuid"] for gpu in node.gpus}
    uninstall(node, nvidia_uninstall_layers="runtimes, cdi, toolkit")
    assert node.read(CONTAINERD_CONFIG) == containerd + b"# mine\n"
    toolkit = node.read(TOOLKIT_CONFIG).decode()
    assert toolkit.endswith("# mine\n") and "unprivileged = false" not in toolkit
    node.run("nvidia-smi -L && ! command -v gpu-node && ! command -v nvidia-ctk")
    uninstall(node, nvidia_uninstall_layers=["driver"])
    node.run("test ! -e /etc/gpu-node && ! command -v nvidia-smi && command -v dkms")


@pytest.mark.extended
def test_somebody_elses_driver_and_toolkit_stay_even_if_site_finished_the_install(ready):
    node = ready()
    # What a node that was set up by hand looks like: the packages, and no record of ours.
    uninstall(node, nvidia_uninstall_layers="runtimes,cdi")
    node.run("apt-get download libcuda1 && mv libcuda1_*.deb /srv/libcuda1.deb && apt-mark unhold $(apt-mark showhold)")
    node.run("rm -r /etc/gpu-node /etc/apt/*/gpu-node* /usr/local/bin/nvidia* /etc/modprobe.d/gpu-node*")
    node.run("systemctl disable nvidia-persistenced")
    before = configs(node)
    node.run("dpkg --unpack /srv/libcuda1.deb")
    plays.play(node, gpu_strict_allocation=True)
    assert json.loads(node.read("/etc/gpu-node/driver.json"))["packages"]
    assert "stays, since the collection did not install it" in uninstall(node).text
    assert configs(node) ^ before == set()
    node.run("nvidia-smi -L")


@pytest.mark.extended
def test_a_vgpu_host_with_a_passed_through_gpu_is_what_it_was(bare):
    node = bare("debian13", "2xa100")
    node.configure(iommu="needs-flag")
    before, drivers = configs(node), partitions.drivers(node)
    plays.play(
        node,
        gpu_allow_reboot=True,
        nvidia_vfio_gpus=["0000:0f:00.0"],
        nvidia_vgpu_manager_src=vgpu.DEB,
        nvidia_vgpu_manager_remote_src=True,
        nvidia_vgpu_manager_checksum=node.run(f"sha256sum {vgpu.DEB}").stdout[:64],
        nvidia_vgpu_layout=[{"types": {"A100X-3-20C": 2}}],
    )
    assert partitions.counts(node) == {"A100X-3-20C": 2} and partitions.on_vfio(node) == {"0000:0f:00.0"}
    assert "The IOMMU stays on until the next boot" in uninstall(node).text
    assert configs(node) ^ before == set()
    assert not partitions.vgpus(node) and partitions.drivers(node) == drivers


@pytest.mark.extended
def test_an_uninstall_that_was_cut_off_in_dpkg_is_finished(bare):
    node = bare("ubuntu2404", "8xa100")
    before = configs(node)
    plays.play(node)
    # dpkg runs this while it removes the driver.
    node.write("/var/lib/dpkg/info/libnvidia-compute.prerm", '#!/bin/sh\nrm "$0"; touch /run/cut; sleep 600\n', 0o755)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(uninstall, node, check=False)
        node.run("until [ -e /run/cut ]; do sleep 0.2; done", timeout=120)
        node.power_cycle()
        assert running.result().code
    uninstall(node)
    assert configs(node) ^ before == set()


def attributes(node):
    return node.run(f"python3 -c '{SHOW}'").stdout


@pytest.mark.covers("rule 3", "rule 9")
def test_links_acls_and_handlers_survive(bare):
    node = bare("debian12-engines", "t4")
    node.write("/etc/cdi/nvidia.yaml", THEIR_SPEC)
    node.write(DOCKER_CONFIG, '{"log-level": "warn"}\n')
    node.run(f"mkdir -p /run/cdi && ln -s /etc/cdi/nvidia.yaml {checks.SPEC} && ln {DOCKER_CONFIG} /etc/daemon.json")
    node.run(f"python3 -c '{PROTECT}'")
    protected, before = attributes(node), checks.configs(node)

    node.write("/usr/local/bin/gpu-node", "#!/bin/sh\necho mine\n", 0o755)
    untouched = checks.fingerprint(node)
    assert "gpu-node exists and is somebody else's" in plays.play(node, check=False).text
    assert checks.fingerprint(node) == untouched
    node.run("rm /usr/local/bin/gpu-node")

    plays.play(node)
    assert attributes(node) == protected and b"nvidia" in node.read("/etc/daemon.json")
    specs = node.run("ls -li /etc/cdi /run/cdi").stdout
    node.run("gpu-node apply && gpu-node apply")
    assert node.run("ls -li /etc/cdi /run/cdi").stdout == specs

    node.run("mkdir /srv/lost && mv /etc/gpu-node/containerd.json /etc/gpu-node/docker.json /srv/lost")
    refusal = refused(node)
    assert f"{CONTAINERD_CONFIG} names" in refusal and f"{DOCKER_CONFIG} names" in refusal
    node.run("mv /srv/lost/* /etc/gpu-node")

    uninstall(node)
    assert attributes(node) == protected and checks.configs(node) ^ before == set()
    assert node.run(f"test -L {checks.SPEC} && cat {checks.SPEC}").stdout == THEIR_SPEC
