"""What gpu_uninstall refuses before its first change, and what it finishes after a power cut."""

import json
import subprocess
from subprocess import PIPE
from unittest.mock import Mock

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import files
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError, Refused
from ansible_collections.gpunode.provision.plugins.module_utils._core.plan import Plan
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import toolkit
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import backups, lock, state
from ansible_collections.gpunode.provision.plugins.module_utils._node.host.lock import converge
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import installed as runtimes
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import wrapper_text
from ansible_collections.gpunode.provision.plugins.module_utils._node.toolkit import config as toolkit_config
from harness.simulation import Simulation
from lab.packages import toolkit as lab_toolkit

WRAPPER, RUNTIME, SPEC = toolkit.CDI_WRAPPER, "/usr/bin/nvidia-container-runtime", "/run/cdi/nvidia.yaml"
LAYERS = ["runtimes", "cdi", "toolkit"]
CONTAINERD, DOCKER = "/etc/containerd/config.toml", "/etc/docker/daemon.json"
CRIO, CRIO_DROP_IN = "/etc/crio/crio.conf.d/10-site.conf", "/etc/crio/crio.conf.d/zz-gpu-node.conf"
K3S = "/var/lib/rancher/k3s/agent/etc/containerd"
MICROK8S = "/var/snap/microk8s/current/args/containerd-template.toml"
CRI = 'plugins."io.containerd.grpc.v1.cri".containerd'
OUR_HEADER = "# Written by gpunode.provision, which keeps these handlers in step with the default one.\n"
WITH_CONTAINERD_UNIT = """#!/bin/sh
[ "$1" = show ] || exit 0
for word; do case $word in
containerd.service) echo UnitFileState=enabled
    echo 'ExecStart={ path=/usr/local/bin/containerd ; argv[]=containerd ; }';;
*.service) printf 'LoadState=not-found\\nActiveState=inactive\\n\\n';;
esac; done
"""
BASE = "nvidia-container-toolkit-base"
CONFIGS = "/etc/containerd /etc/docker /etc/crio /etc/k0s /etc/containers /var/lib/rancher /var/snap"


def handler(name, binary, default="runc"):
    table = f'[{CRI}.runtimes.{name}.options]\nBinaryName = "{binary}"\n'
    return f'version = 2\n[{CRI}]\ndefault_runtime_name = "{default}"\n{table}'


def with_toolkit(node):
    """As an install of ours leaves a node when the power fails just before its end."""
    node.write("/usr/bin/systemctl", "#!/bin/sh\n", "755")
    node.write("/srv/base.deb", lab_toolkit._base(lab_toolkit.LATEST, f"{lab_toolkit.LATEST}-1").content)
    node.run("PATH=$PATH:/usr/sbin:/sbin dpkg -i /srv/base.deb")
    node.write("/etc/gpu-node/toolkit.json", json.dumps({"format": 1, "packages": [BASE], "adopted": False}))
    entry = {"before": None, "ours": "", "had_folder": False}
    node.write("/etc/gpu-node/earlier.json", json.dumps({"format": 1, "toolkit": {"files": {toolkit.CONFIG: entry}}}))
    return node


@pytest.fixture(scope="module")
def installed():
    with Simulation("ubuntu-t4", own_processes=True) as node:
        for program in ("containerd", "dockerd", "crio", "k3s", "podman"):
            node.write(f"/usr/local/bin/{program}", "#!/bin/sh\necho 1.7.27\n", "755")
        node.write(WRAPPER, wrapper_text.script(RUNTIME), "755")
        node.run(f"ln -s {RUNTIME} /usr/local/bin/gpu-runc")
        yield with_toolkit(node)


@pytest.fixture
def node(installed):
    installed.run(f"rm -rf {CONFIGS}")
    return installed


def look(node, layers=tuple(LAYERS)):
    return node.module("_gpu_uninstall", check_mode=True, layers=list(layers))


@pytest.mark.parametrize(
    ("path", "content", "program"),
    [
        (CONTAINERD, handler("nvidia", RUNTIME), RUNTIME),
        (CONTAINERD, handler("gpu", "gpu-runc") + "not TOML", RUNTIME),
        (DOCKER, json.dumps({"runtimes": {"nvidia-cdi": {"path": WRAPPER}}}).replace("/", "\\/"), WRAPPER),
        (CRIO, f"[crio.runtime.runtimes.nvidia]\nruntime_path = '{RUNTIME}'\n", RUNTIME),
        (CRIO, "[crio.runtime.runtimes.nvidia-container-runtime]\n", RUNTIME),
        (f"{K3S}/config.toml.tmpl", '{{ template "base" . }}\n' + handler("gpu", WRAPPER), WRAPPER),
        (f"{K3S}/config.toml", handler("nvidia", RUNTIME, default="nvidia"), RUNTIME),
        ("/etc/k0s/containerd.d/gpu-node.toml", handler("nvidia-cdi", WRAPPER), WRAPPER),
        (MICROK8S, handler("nvidia-cdi", WRAPPER), WRAPPER),
        ("/etc/containers/containers.conf", f'[engine.runtimes]\nnvidia = ["{RUNTIME}"]\n', RUNTIME),
    ],
    ids=["containerd", "link", "docker", "crio", "crio by name", "k3s", "k3s default", "k0s", "microk8s", "podman"],
)
def test_a_program_that_a_config_names_is_not_removed(node, path, content, program):
    node.write(path, content)
    assert f"{path} names {program}" in look(node).get("msg", "")


def test_a_real_run_refuses_too(node):
    node.write(CONTAINERD, handler("nvidia-cdi", WRAPPER))
    assert node.module("_gpu_uninstall", layers=["toolkit"])["failed"]
    node.run(f"test -x {WRAPPER} -a -x {RUNTIME}")


def test_comments_other_programs_and_what_a_distribution_declares_by_itself_are_no_obstacle(node):
    node.write(CONTAINERD, handler("nvidia", "/usr/local/nvidia/toolkit/nvidia-container-runtime") + f'# "{WRAPPER}"\n')
    node.write(f"{K3S}/config.toml", handler("nvidia", RUNTIME))
    node.write(MICROK8S, handler("nvidia-container-runtime", "nvidia-container-runtime"))
    assert f"remove {WRAPPER}" in look(node)["changes"]


def test_what_bears_our_header_is_undone_though_its_record_is_lost(node):
    node.write(CONTAINERD, 'version = 2\nimports = ["/etc/containerd/conf.d/*.toml"]\n')
    node.write("/etc/containerd/conf.d/zz-gpu-node.toml", OUR_HEADER + handler("nvidia", RUNTIME))
    node.write(CRIO_DROP_IN, f'{OUR_HEADER}[crio.runtime.runtimes.nvidia]\nruntime_path = "{RUNTIME}"\n')
    node.write(f"{K3S}/config.toml.d/zz-gpu-node.toml", OUR_HEADER + handler("nvidia", RUNTIME))
    node.write("/usr/bin/systemctl", WITH_CONTAINERD_UNIT, "755")
    node.run("mkdir -p /run/systemd/system")
    try:
        seen = look(node)
        assert seen.get("runtimes") == ["containerd", "crio", "k3s"], seen
        assert "what needs it: runtimes" in look(node, ["toolkit"])["msg"]
    finally:
        node.write("/usr/bin/systemctl", "#!/bin/sh\n", "755")
        node.run("rm -r /run/systemd")


def test_a_spec_that_was_set_aside_comes_back_though_the_record_is_lost(node):
    node.write("/etc/cdi/site.yaml", "kind: nvidia.com/gpu\n")
    node.module("cdi_spec")
    node.module("_gpu_uninstall", layers=["cdi"])
    node.run(f"test ! -e {SPEC} && rm /etc/cdi/site.yaml")


def test_a_read_only_usr_is_refused_before_the_spec_goes(node):
    node.module("cdi_spec")
    node.write("/etc/gpu-node/cdi.json", json.dumps({"format": 1, "generator": "auto"}))
    node.run("mount --bind -o ro /usr /usr")
    try:
        refusals = [look(node), node.module("_gpu_uninstall", layers=LAYERS)]
    finally:
        node.run("umount -l /usr")
    assert all("is on a read-only file system" in refusal.get("msg", "") for refusal in refusals)
    node.run(f"rm {SPEC} /etc/gpu-node/cdi.json")


@pytest.mark.parametrize("edit", ["", "# mine"])
def test_what_the_packages_wrote_before_a_power_cut_goes_unless_it_was_edited(edit):
    with Simulation("ubuntu-t4", own_processes=True) as node:
        with_toolkit(node).run(f"rm -rf {CONFIGS}; printf '{edit}' >> {toolkit.CONFIG}")
        node.run(f"nvidia-ctk cdi generate --output={SPEC}")
        result = node.module("_gpu_uninstall", layers=LAYERS)
        assert not result["failed"], result["msg"]
        assert node.run(f"ls {SPEC} {toolkit.CONFIG}", check=False).stdout.split() == ([toolkit.CONFIG] if edit else [])
        assert ("edited" in str(result.get("warnings"))) == bool(edit)


def test_a_check_that_meets_half_a_change_looks_again_when_that_has_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PATH", str(tmp_path / "lock"))
    writer = subprocess.Popen(
        ["flock", lock.PATH, "sh", "-c", f"echo; read line; touch {tmp_path}/done"], stdin=PIPE, stdout=PIPE
    )
    writer.stdout.readline()

    def make_plan():
        if not (tmp_path / "done").exists():
            writer.stdin.close()
            raise Refused("The toolkit is not from a package.")
        return Plan(result={"whole": True})

    assert converge(make_plan, check=True).result == {"whole": True}
    writer.wait()


def test_a_check_that_refuses_a_quiet_node_leaves_no_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PATH", str(tmp_path / "lock"))
    with pytest.raises(GpuError, match="No"):
        converge(Mock(side_effect=[Refused("No."), Plan()]), check=True)
    assert not list(tmp_path.iterdir())


def test_an_edit_that_was_killed_before_it_was_noted_is_still_undone(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(toolkit, "CONFIG", str(tmp_path / "config.toml"))
    (tmp_path / "config.toml").write_text("# theirs\n")
    write = files.write

    def until_the_config(path, *arguments):
        if (tmp_path / "config.toml").read_text() == "# theirs\n":
            write(path, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write", until_the_config)
        toolkit_config.plan({toolkit.ACCEPT_MOUNTS: True})[0].apply()
    undone = backups.plan_restore(backups.TOOLKIT)
    undone.apply()
    assert not undone.warnings and (tmp_path / "config.toml").read_text() == "# theirs\n"


def test_only_a_record_says_that_a_runtime_has_changes_of_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path))
    monkeypatch.setattr(runtimes, "names", lambda: ["docker"])
    (tmp_path / "docker-nvidia").mkdir()
    (tmp_path / "docker.json.bad").touch()
    assert runtimes.changed_by_us() == []
    (tmp_path / "docker-0123456789ab.json").touch()
    assert runtimes.changed_by_us() == ["docker"]
