"""The snippets for other owners, on files alone.

tests/integration/runtimes/test_snippets.py has real containerd load them.
"""

import base64
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared import config
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared.handlers import Claims
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.snippets import (
    kubespray,
    needs,
    openshift,
    toml_snippets,
)
from ansible_collections.gpunode.provision.plugins.module_utils._steps import runtimes
from harness import COLLECTIONS

OLD = 'plugins."io.containerd.grpc.v1.cri"'
RUNC = f'version = 2\n[{OLD}.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n'
RENDER = {"import_role": {"name": "gpunode.provision.nvidia_runtime", "tasks_from": "openshift"}}
SECRET = f'[{OLD}.registry.configs.r.auth]\npassword = "hunter2"\n'


def needs_of(folder, text, **arguments):
    (folder / "config.toml").write_text(text)
    return needs.of(config.load(str(folder / "config.toml"), (1, 7, 24)), Request(**arguments), Claims())


@pytest.mark.parametrize("render", [toml_snippets.k0s, toml_snippets.microk8s, toml_snippets.eks, kubespray.render])
def test_no_snippet_holds_a_registry_password(tmp_path, render):
    content = render(needs_of(tmp_path, RUNC + SECRET)).content
    assert "nvidia-container-runtime.cdi" in content
    assert "hunter2" not in content


def test_a_config_that_k0s_does_not_manage_is_edited_by_hand(tmp_path):
    assert f"into {tmp_path}/config.toml" in toml_snippets.k0s(needs_of(tmp_path, RUNC)).instructions


def test_kubespray_is_said_to_lose_what_it_has_no_variable_for(tmp_path):
    kata = f'[{OLD}.containerd.runtimes.kata]\nruntime_type = "k"\nsnapshotter = "s"\noptions.Path = "/{{{{ x }}}}"\n'
    found = needs_of(tmp_path, RUNC + kata, container_annotations={"nvidia": ["a/*"]}, default_handler="nvidia")
    snippet = kubespray.render(found)
    assert "snapshotter of kata, container_annotations of nvidia." in snippet.warnings[0]
    assert (snippet.variables["enable_cdi"], snippet.variables["containerd_default_runtime"]) == (True, "nvidia")
    assert "Path: !unsafe" in snippet.content


def play(folder, tasks, variables, hosts="localhost"):
    """On the controller alone."""
    variables = {"ansible_python_interpreter": sys.executable, **variables}
    content = {"hosts": "all", "connection": "local", "gather_facts": False, "vars": variables, "tasks": tasks}
    (folder / "play.yml").write_text(yaml.safe_dump([content]))
    environment = {"ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS), "LC_ALL": "C.UTF-8", "PATH": "/usr/bin:/bin"}
    argv = [Path(sys.executable).with_name("ansible-playbook"), f"--inventory={hosts},", folder / "play.yml"]
    return subprocess.run(argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def test_the_role_renders_a_machine_config_without_a_node(tmp_path):
    variables = {"nvidia_runtime_output_dir": str(tmp_path), "nvidia_runtime_machine_config_pool": "gpu"}
    run = play(tmp_path, [RENDER], variables)
    assert run.returncode == 0, run.stdout + run.stderr
    found = yaml.safe_load((tmp_path / "localhost/gpu-node-machineconfig.yaml").read_text())
    assert found["metadata"]["labels"] == {"machineconfiguration.openshift.io/role": "gpu"}
    entries = {entry["path"]: entry for entry in found["spec"]["config"]["storage"]["files"]}
    texts = {
        path: base64.b64decode(entry["contents"]["source"].partition(",")[2]).decode()
        for path, entry in entries.items()
    }
    wrapper = tomllib.loads(texts[openshift.DROP_IN])["crio"]["runtime"]["runtimes"]["nvidia-cdi"]["runtime_path"]
    assert entries[wrapper]["mode"] == 493
    settings = texts[texts[wrapper].partition("NVIDIA_CTK_CONFIG_FILE_PATH=")[2].split()[0]]
    assert tomllib.loads(settings)["nvidia-container-runtime"]["mode"] == "cdi"


@pytest.mark.parametrize(
    ("arguments", "pool", "cause"), [({}, "A b", "role of"), ({"default_handler": "x"}, "a", "among")]
)
def test_a_machine_config_that_cannot_work_is_refused(arguments, pool, cause):
    with pytest.raises(GpuError, match=cause):
        openshift.render(Request(**arguments), pool)


def test_the_roles_result_covers_every_runtime():
    unused = {"changes": [], "configured": False, "handlers": ["runc"], "restart_required": False, "reason": "r"}
    k3s = {
        "changes": ["restart"],
        "configured": True,
        "handlers": ["nvidia"],
        "restart_required": True,
    }
    found = runtimes.joined({"containerd": unused, "k3s": dict(k3s), "podman": {}}, {})
    assert {key: found[key] for key in k3s} == k3s


@pytest.mark.parametrize("strict", [True, False])
def test_no_handler_of_a_machine_config_lets_a_pod_take_a_gpu(strict):
    found = yaml.safe_load(openshift.render(Request(), "worker", strict=strict).content)
    sources = {entry["path"]: entry["contents"]["source"] for entry in found["spec"]["config"]["storage"]["files"]}
    texts = {path: base64.b64decode(source.partition(",")[2]).decode() for path, source in sources.items()}
    for handler in tomllib.loads(texts[openshift.DROP_IN])["crio"]["runtime"]["runtimes"].values():
        script = texts[handler["runtime_path"]]
        settings = tomllib.loads(texts[script.partition("NVIDIA_CTK_CONFIG_FILE_PATH=")[2].split()[0]])
        assert settings["nvidia-container-runtime"]["modes"]["cdi"]["annotation-prefixes"] == []
        assert settings["accept-nvidia-visible-devices-envvar-when-unprivileged"] is not strict


def test_no_folder_is_made_that_would_hide_a_hosts_variables(tmp_path):
    names = {"a": "a", "b": "b.yml", "c": "c.yaml", "d": "d.json"}
    (tmp_path / "out").mkdir()
    for name in names.values():
        (tmp_path / "out" / name).write_text("{}")
    run = play(tmp_path, [RENDER], {"nvidia_runtime_output_dir": "out"}, hosts=",".join(names))
    for name in names.values():
        assert f"from loading out/{name}. " in run.stdout
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == list(names.values())
