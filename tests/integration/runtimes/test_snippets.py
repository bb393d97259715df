"""runtime_snippet. Each snippet is applied the way its owner's source does it, and the real containerd runs on that."""

import os

import pytest
import tomlkit
import tomllib
import yaml
from harness import plays
from integration.containerd.rig import BINARIES, BY_HAND, CONFIG, PLATFORMS, Rig
from lab import Node

pytestmark = pytest.mark.extended

WRAPPER = BINARIES["nvidia-cdi"]
OLD, NEW = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
SYSTEMD_RUNC = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}
MICROK8S = "/var/snap/microk8s/current/args"
MICROK8S_TEMPLATE = f"""version = 2
[plugins."{OLD}"]
  enable_selinux = false
  [plugins."{OLD}".containerd]
    default_runtime_name = "${{RUNTIME}}"
    [plugins."{OLD}".containerd.runtimes.runc]
      runtime_type = "${{RUNTIME_TYPE}}"
    [plugins."{OLD}".containerd.runtimes.nvidia-container-runtime]
      runtime_type = "${{RUNTIME_TYPE}}"
"""


@pytest.fixture(scope="module", params=["1.7", "2.1"])
def node(request):
    with Node.create(f"snippets-{os.getpid()}", platform=PLATFORMS[request.param], hardware="none") as made:
        yield Rig(made, request.param)


@pytest.fixture
def rig(node):
    node.node.run(
        "rm -rf /etc/{k0s,kubernetes,gpu-node} /etc/containerd/*; cd /etc/systemd/system;"
        "rm -f nodeadm-config.service containerd.service.d/{test,gpu-node-handlers}.conf; systemctl daemon-reload"
    )
    node.plugin = NEW if node.release == "2.1" else OLD
    node.version = 3 if node.release == "2.1" else 2
    return node


def snippet(rig, **arguments):
    rig.by_hand = BY_HAND.replace("containerd_runtime", "runtime_snippet")
    try:
        return rig.succeeds(**arguments)
    finally:
        rig.by_hand = BY_HAND


def restart(rig, path, text):
    rig.node.write(path, text)
    rig.node.run("systemctl reset-failed; systemctl restart containerd")


def run_on(rig, config):
    rig.override_unit(f"[Service]\nExecStart=\nExecStart=/usr/bin/containerd --log-level info --config {config}\n")


def merged(base, patch):
    return {
        **base,
        **{key: merged(base.get(key, {}), value) if isinstance(value, dict) else value for key, value in patch.items()},
    }


def cri(rig, **containerd):
    return {"version": rig.version, "plugins": {rig.plugin: {"containerd": containerd}}}


def assert_live(rig):
    log = rig.daemon_log()
    assert WRAPPER in log
    assert "EnableCDI:true" in log or 'enableCDI\\":true' in log
    result = snippet(rig)
    assert (result["configured"], result.get("warnings", [])) == (True, [])


def test_k0s_takes_a_drop_in_of_its_own_version(rig):
    is_2 = rig.release == "2.1"
    imported = "/etc/k0s/containerd.d/*.toml" if is_2 else "/run/k0s/containerd-cri.toml"
    defaults = cri(rig, runtimes={"runc": SYSTEMD_RUNC})
    rig.node.write("/run/k0s/containerd-cri.toml", tomlkit.dumps(defaults))
    run_on(rig, "/etc/k0s/containerd.toml")
    rig.node.run("systemctl disable containerd")
    root = {"version": rig.version, "imports": [imported], **(defaults if is_2 else {})}
    restart(rig, "/etc/k0s/containerd.toml", f"# k0s_managed=true\n{tomlkit.dumps(root)}")
    found = rig.succeeds(required=False)
    assert ("k0s" in found["runtimes"], found["changed"]) == (True, False)
    before = snippet(rig)
    assert not before["configured"]
    assert "/etc/k0s/containerd.d/gpu-node.toml" in str(before["warnings"])
    patch = tomllib.loads(before["content"])
    assert (patch["version"], list(patch["plugins"])) == (rig.version, [rig.plugin])
    if is_2:
        restart(rig, "/etc/k0s/containerd.d/gpu-node.toml", before["content"])
    else:
        restart(rig, imported, tomlkit.dumps(merged(defaults, patch)))
    assert_live(rig)
    assert snippet(rig)["content"] == before["content"]


def test_microk8s_takes_the_settings_into_its_template(rig):
    def start(template):
        rig.node.write(f"{MICROK8S}/containerd-template.toml", template)
        text = template.replace("${RUNTIME}", "runc").replace("${RUNTIME_TYPE}", "io.containerd.runc.v2")
        restart(rig, f"{MICROK8S}/containerd.toml", text)

    run_on(rig, f"{MICROK8S}/containerd.toml")
    start(MICROK8S_TEMPLATE)
    result = snippet(rig)
    assert f"{MICROK8S}/containerd-template.toml" in result["instructions"]
    template = MICROK8S_TEMPLATE
    for section in result["content"].split("\n\n")[1:]:
        advice, header, settings = section.split("\n", 2)
        if advice == "# Append:":
            template += f"{header}\n{settings}\n"
        else:
            template = template.replace(header, f"{header}\n{settings}")
    start(template)
    assert_live(rig)
    assert snippet(rig)["content"] == ""
    start(template.replace(WRAPPER, "/usr/local/nvidia/toolkit/nvidia-container-runtime.cdi"))
    assert "GPU Operator owns the handler nvidia-cdi" in str(snippet(rig)["warnings"])


def test_eks_keeps_the_handlers_through_a_boot_once_it_has_the_node_config(rig):
    def boot(default, patch):
        options = {"BinaryName": BINARIES.get(default, "/usr/sbin/runc")}
        base = cri(rig, default_runtime_name=default, runtimes={default: merged(SYSTEMD_RUNC, {"options": options})})
        restart(rig, CONFIG, tomlkit.dumps(merged(base, patch)))

    rig.node.write("/etc/systemd/system/nodeadm-config.service", "")
    boot("runc", {})
    assert "eks" in rig.succeeds()["runtimes"]
    node_config = yaml.safe_load(snippet(rig)["content"])
    assert (node_config["apiVersion"], node_config["kind"]) == ("node.eks.aws/v1alpha1", "NodeConfig")
    boot("nvidia", tomllib.loads(node_config["spec"]["containerd"]["config"]))
    assert_live(rig)
    assert not rig.succeeds()["restarted"]
    boot("nvidia", {})
    rig.succeeds()
    assert all(rig.handlers()[name]["options"]["SystemdCgroup"] for name in BINARIES)


def kubespray(rig, variables):
    """Its template quotes every option but the words true and false."""
    runc = {"name": "runc", "type": "io.containerd.runc.v2", "base_runtime_spec": "cri-base.json"}
    runc["options"] = {"Root": "", "SystemdCgroup": "true", "BinaryName": "/usr/sbin/runc"}
    table = f'plugins."{rig.plugin}"'
    lines = [f"version = {rig.version}", variables.get("containerd_extra_args", ""), f"[{table}]"]
    lines += ["enable_cdi = true"] if variables.get("enable_cdi") else []
    lines += [
        f"[{table}.containerd]",
        f'default_runtime_name = "{variables.get("containerd_default_runtime", "runc")}"',
    ]
    for runtime in [runc, *variables["containerd_additional_runtimes"]]:
        lines += [f"[{table}.containerd.runtimes.{runtime['name']}]", f'runtime_type = "{runtime["type"]}"']
        if "base_runtime_spec" in runtime:
            lines.append(f'base_runtime_spec = "/etc/containerd/{runtime["base_runtime_spec"]}"')
        lines.append(f"[{table}.containerd.runtimes.{runtime['name']}.options]")
        for key, value in runtime["options"].items():
            lines.append(f"{key} = {value}" if value in ("true", "false") else f'{key} = "{value}"')
    lines += [f"[{table}.containerd.runtimes.runsc]", 'runtime_type = "io.containerd.runsc.v1"']
    restart(rig, CONFIG, "\n".join(lines) + "\n")


def test_kubespray_keeps_ours_and_its_other_runtimes_with_the_variables_that_the_role_writes(rig, tmp_path):
    rig.node.write("/etc/containerd/cri-base.json", "{}")
    rig.node.write("/etc/kubernetes/kubelet.env", "")
    kata = {"name": "kata", "type": "io.containerd.kata.v2", "options": {"ConfigPath": "/etc/kata.toml"}}
    kubespray(rig, {"containerd_additional_runtimes": [kata]})
    playbook = tmp_path / "play.yml"
    playbook.write_text("- {hosts: all, become: true, gather_facts: false, roles: [gpunode.provision.nvidia_runtime]}")
    plays.play(rig.node, playbook=str(playbook), nvidia_runtime_output_dir=str(tmp_path / "host_vars"))
    configured = rig.handlers()
    variables = yaml.safe_load((tmp_path / "host_vars" / rig.node.name / "gpu-node-kubespray.yml").read_text())
    assert variables == snippet(rig)["variables"]
    assert [runtime["name"] for runtime in variables["containerd_additional_runtimes"]] == ["kata", *BINARIES]
    kubespray(rig, variables)
    assert rig.handlers() == configured
    assert_live(rig)
    assert not rig.succeeds()["restarted"]
