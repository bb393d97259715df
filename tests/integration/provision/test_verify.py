"""Verification passes only when a container really gets its GPU."""

import contextlib
import json

import pytest
import yaml
from harness import checks, plays

WRAPPER = "/usr/local/bin/nvidia-container-runtime.cdi"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"


@pytest.fixture(scope="module")
def node(provisioned):
    provisioned.run("systemctl stop gpu-node-refresh.path gpu-node-refresh.service")
    return provisioned


@contextlib.contextmanager
def damaged(node, path, command):
    path = node.run(f"realpath {path}").stdout.strip()
    node.run(f"cp -a {path} /root/saved; F={path}; {command}")
    try:
        yield
    finally:
        node.run(f"rm -f {path}; mv /root/saved {path}")


def statuses(result):
    return [gpu["status"] for gpu in result["gpus"]]


@pytest.mark.extended
def test_every_gpu_is_proved_and_nothing_is_left(node):
    before, files = len(node.cuda_contexts()), node.run("ls /run/gpu-node").stdout
    result = plays.module(node, "gpu_verify")
    assert (statuses(result), result["path"], result["handlers"]) == (
        ["proved"] * 8,
        "handler",
        ["nvidia-cdi", "nvidia"],
    )
    assert set(node.cuda_contexts()[before:]) == {gpu["uuid"] for gpu in node.gpus}
    assert "gpu-node" not in node.run("ctr namespaces list").stdout
    assert node.run("ls /run/gpu-node").stdout == files


def test_a_gpu_in_use_gets_no_context(node):
    used, before = node.gpus[0], len(node.cuda_contexts())
    node.configure(busy=[used["pci_address"]])
    result = plays.module(node, "gpu_verify")
    node.configure(busy=[])
    assert not result["failed"] and statuses(result) == ["busy"] + ["proved"] * 7
    assert used["uuid"] not in node.cuda_contexts()[before:]


@pytest.mark.extended
def test_a_job_that_starts_during_the_run_gets_no_context_beside_it(node):
    used, before = node.gpus[7], len(node.cuda_contexts())
    node.write("/root/job.json", json.dumps({"busy": [used["pci_address"]]}))
    start_job = "printf '#!/bin/sh\\n/usr/lib/lab/run configure < /root/job.json\\nexec /root/saved \"$@\"\\n' > $F"
    with damaged(node, WRAPPER, start_job):
        result = plays.module(node, "gpu_verify")
    node.configure(busy=[])
    assert statuses(result) == ["proved"] * 7 + ["busy"]
    assert used["uuid"] not in node.cuda_contexts()[before:]


@pytest.mark.extended
def test_a_toolkit_that_serves_only_privileged_containers(node):
    key = "accept-nvidia-visible-devices-envvar-when-unprivileged"
    with damaged(node, "/etc/nvidia-container-runtime/config.toml", f"echo '{key} = false' > $F"):
        plays.module(node, "gpu_toolkit")
        result = plays.module(node, "gpu_verify")
    plays.module(node, "gpu_toolkit")
    assert statuses(result) == ["proved"] * 8, result["msg"]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("path", "command", "cause"),
    [
        (WRAPPER, "rm $F", WRAPPER),
        (WRAPPER, "printf '#!/bin/sh\\nexec runc \"$@\"\\n' > $F", "NVML did not load"),
        ("/usr/bin/nvidia-container-runtime", "printf '#!/bin/sh\\nexit 0\\n' > $F", "the probe did not run"),
        (checks.SPEC, "rm $F", "No spec of kind"),
        (checks.SPEC, "head -c 300 /root/saved > $F", "nvidia.yaml"),
        (checks.SPEC, "sed -i '/nvidia-uvm/d' $F", "CUDA error 999"),
        (f"{LIBRARIES}/libcuda.so.1", "rm $F; echo broken > $F", "CUDA did not load"),
        (f"{LIBRARIES}/libcuda.so.1", "rm $F", "do not exist"),
        (f"{LIBRARIES}/libnvidia-ml.so.1", "rm $F; echo broken > $F", "NVML did not start"),
    ],
)
def test_a_broken_part_fails(node, path, command, cause):
    with damaged(node, path, command):
        result = plays.module(node, "gpu_verify")
    assert result["failed"] and cause in result["msg"], result["msg"]
    assert set(statuses(result)) == {"failed"}


def test_a_device_that_gives_another_gpu_or_one_more_fails(node):
    spec, gpus = checks.spec_of(node), node.gpus
    nodes = {device["name"]: device["containerEdits"].get("deviceNodes") for device in spec["devices"]}
    nodes[gpus[1]["uuid"]].append({"path": "/dev/nvidia7"})
    nodes[gpus[2]["uuid"]][0] = {"path": "/dev/nvidia7"}
    node.write("/root/wrong.yaml", yaml.safe_dump(spec))
    with damaged(node, checks.SPEC, "cp /root/wrong.yaml $F"):
        result = plays.module(node, "gpu_verify")
    assert statuses(result) == ["proved", "failed", "failed"] + ["proved"] * 5
    assert "did not ask for" in result["gpus"][1]["reason"] and "does not see" in result["gpus"][2]["reason"]


@pytest.mark.extended
def test_two_entries_that_are_swapped_both_fail(node):
    spec, gpus = checks.spec_of(node), node.gpus
    one, other = (device for device in spec["devices"] if device["name"] in (gpus[3]["uuid"], gpus[4]["uuid"]))
    one["name"], other["name"] = other["name"], one["name"]
    node.write("/root/wrong.yaml", yaml.safe_dump(spec))
    with damaged(node, checks.SPEC, "cp /root/wrong.yaml $F"):
        result = plays.module(node, "gpu_verify")
    assert statuses(result) == ["proved"] * 3 + ["failed"] * 2 + ["proved"] * 3


@pytest.mark.extended
def test_each_of_112_mig_devices_is_proved_and_wrong_entries_are_named(ready):
    node = ready(hardware="16xa100", nvidia_mig_layout=[{"profiles": {"1g.5gb": 7}}])
    node.run("systemctl stop gpu-node-refresh.path gpu-node-refresh.service")
    before = len(node.cuda_contexts())
    result = plays.module(node, "gpu_verify")
    uuids = [[check["device"] for check in gpu["checks"] if check["through"] == "nvidia-cdi"] for gpu in result["gpus"]]
    assert statuses(result) == ["proved"] * 16 and len(set(node.cuda_contexts()[before:])) == 112

    spec = checks.spec_of(node)
    nodes = {device["name"]: device["containerEdits"].get("deviceNodes") for device in spec["devices"]}
    nodes[uuids[2][1]] += nodes[uuids[2][5]][1:]
    del nodes[uuids[9][3]][0]
    node.write(checks.SPEC, yaml.safe_dump(spec))
    result = plays.module(node, "gpu_verify")
    failed = {check["device"] for gpu in result["gpus"] for check in gpu["checks"] if check["status"] == "failed"}
    assert failed == {uuids[2][1], uuids[9][3]} and all(uuid in result["msg"] for uuid in failed)


@pytest.mark.extended
def test_the_handler_comes_from_the_effective_config(node):
    with damaged(node, "/etc/containerd/config.toml", f"sed -i 's|{WRAPPER}|/opt/gone|' $F"):
        result = plays.module(node, "gpu_verify")
    assert set(statuses(result)) == {"failed"} and "/opt/gone" in result["msg"]
    assert "running containerd does not offer" in result["problems"][0]


@pytest.mark.extended
def test_the_handlers_cgroup_driver_is_used(node):
    spy = 'printf \'#!/bin/sh\\necho "$*" >> /run/runtime-calls\\nexec /root/saved "$@"\\n\' > $F'
    node.run("cp -a /etc/containerd/config.toml /root/config.toml")
    node.run("sed -i '/SystemdCgroup/d; /BinaryName/a SystemdCgroup = true' /etc/containerd/config.toml")
    try:
        with damaged(node, WRAPPER, spy):
            result = plays.module(node, "gpu_verify")
    finally:
        node.run("mv /root/config.toml /etc/containerd/config.toml")
    assert statuses(result) == ["proved"] * 8, result["msg"]
    assert b"--systemd-cgroup" in node.read("/run/runtime-calls")


def test_a_stopped_fabric_manager_fails(node):
    with damaged(node, checks.SPEC, "systemctl stop nvidia-fabricmanager; gpu-node apply --stage refresh"):
        result = plays.module(node, "gpu_verify")
        node.run("systemctl start nvidia-fabricmanager")
    assert result["failed"] and "fabric manager is not running" in result["msg"]


@pytest.mark.extended
@pytest.mark.parametrize("state", ["lost", "gone"])
def test_one_gpu_of_eight_missing_fails_site_until_it_is_forgotten(node, state):
    address = node.gpus[6]["pci_address"]
    node.configure(gpu_states={address: state})
    try:
        run = plays.play(node, check=False)
        assert run.code and "7 proved, 0 busy, 1 failed" in run.text and address in run.text
        if state == "gone":
            assert "7 proved, 0 busy, 0 failed" in plays.play(node, nvidia_cdi_forget_gpus=[address.upper()]).text
    finally:
        node.configure(gpu_states={})
        node.reboot()
