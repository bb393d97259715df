"""Whatever a node holds, the doctor answers in time, changes nothing, and calls no gap healthy."""

import random

import pytest
from harness.simulated_node import (
    CONFIG,
    FIRST,
    LIBRARIES,
    NVIDIA,
    RUNC,
    SECOND,
    SPEC,
    VERSION,
    WITH_CDI,
    SimulatedNode,
    ids,
    told,
)

INPUTS = {
    SPEC: None,
    CONFIG: None,
    "/etc/os-release": None,
    "/etc/nvidia-container-runtime/config.toml": '[nvidia-container-runtime]\nmode = "auto"\n',
    "/etc/docker/daemon.json": '{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}',
    "/etc/gpu-node/gpus.json": f'{{"format": 1, "addresses": ["{FIRST}"]}}',
    "/etc/gpu-node/cdi.json": '{"format": 1}',
    "/etc/apt/sources.list.d/cuda.list": "deb [signed-by=/etc/cuda.asc] https://example.invalid/compute/cuda/ /\n",
    "/etc/cni/net.d/10.conflist": '{"plugins": [{"type": "bridge"}]}',
    "/etc/modprobe.d/nvidia.conf": "options nvidia NVreg_EnableGpuFirmware=0\n",
    "/var/lib/kubelet/config.yaml": "cgroupDriver: cgroupfs\n",
    "/run/kernel.log": "NVRM: loading NVIDIA UNIX Open Kernel Module\n",
    "/run/modinfo/running/version": None,
    f"{LIBRARIES}/libnvidia-ml.so.{VERSION}": None,
    "/run/lab/devices": "Character devices:\n195 nvidia\n",
    "/run/lab/module/nvidia/version": None,
    "/run/lab/driver/nvidia/version": None,
    f"/run/lab/driver/nvidia/gpus/{FIRST}/information": None,
    **{f"/run/lab/pci/devices/{SECOND}/{name}": None for name in ("vendor", "device", "class", "numa_node")},
}
DAMAGE = (
    "rm {path}",
    ": > {path}",
    "truncate -s $(($(stat -Lc %s {path}) * {share} / 100)) {path}",
    "rm {path} && mkdir {path}",
    "rm {path} && ln -s {path} {path}",
    "rm {path} && mkfifo {path}",
    "printf '\\377\\376\\000{{[\"' > {path}",
    "echo '[1, {{}}]' > {path}",
    "chmod 000 {path}",
)
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups /usr/bin/python3 /usr/local/bin/gpu-node doctor"


def furnished():
    node = SimulatedNode().with_spec()
    node.containerd(WITH_CDI + RUNC + NVIDIA)
    for name in ("docker", "dockerd"):
        node.program(name, "echo Docker version 28.3.0, build x")
    for path, content in INPUTS.items():
        if content:
            node.write(path, content)
    return node


@pytest.mark.parametrize("seed", range(4))
def test_missing_cut_or_unreadable_inputs_never_crash_it(seed):
    generator = random.Random(seed)
    paths = generator.sample(list(INPUTS), len(INPUTS))
    with furnished() as node:
        for number in range(0, len(paths), 4):
            batch = paths[number : number + 4]
            steps = [generator.choice(DAMAGE).format(path=path, share=generator.randrange(100)) for path in batch]
            node.run(
                "; ".join(
                    f"cp -aL {path} /run/kept{index}; rm {path}; cp -a /run/kept{index} {path}"
                    for index, path in enumerate(batch)
                )
            )
            node.run("; ".join(steps))
            diagnosis = node.doctor("--timeout 1")
            assert "does not understand" not in told(diagnosis), (steps, told(diagnosis))
            assert not (diagnosis["healthy"] and diagnosis["unchecked"])
            unprivileged = node.run(AS_NOBODY + " --timeout 1", check=False)
            assert unprivileged.returncode in (0, 3) and not unprivileged.stderr, (steps, unprivileged)
            assert "does not understand" not in unprivileged.stdout, steps
            node.run("; ".join(f"rm -rf {path}; mv /run/kept{index} {path}" for index, path in enumerate(batch)))


def test_what_a_user_may_not_read_is_not_counted_as_healthy():
    with furnished() as node:
        node.run(f"chmod 600 {CONFIG}")
        done = node.run(AS_NOBODY, check=False)
    assert done.returncode == 3 and "NOT CHECKED" in done.stdout and "become: true" in " ".join(done.stdout.split())


def test_it_changes_nothing():
    listing = "find /etc /run /dev /var/lib /usr/local -xdev ! -path '/run/lab*' ! -path '/dev/.lab*' -newer /run/mark"
    with furnished() as node:
        node.run("touch /run/mark; sleep 0.01")
        assert not node.module("gpu_doctor")["changed"]
        assert node.run(listing).stdout == ""


def test_a_hung_nvml_is_named_and_the_other_layers_are_still_checked():
    with SimulatedNode().with_spec() as node:
        node.configure(gpu_states={SECOND: "hung"})
        diagnosis = node.doctor("--timeout 1")
    assert ids(diagnosis)[0] == "driver-hung" and SECOND in told(diagnosis), told(diagnosis)
    assert {"CDI specs", "handlers"} <= set(diagnosis["checked"])


def test_a_read_that_never_ends_leaves_the_rest_unchecked():
    with SimulatedNode().with_spec() as node:
        node.program("modinfo", "exec sleep 20")
        diagnosis = node.doctor("--timeout 0.7")
    assert not diagnosis["healthy"] and "bus" in diagnosis["checked"]
    assert "handlers" in [each["check"] for each in diagnosis["unchecked"]]


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ("kind: nvidia.com/gpu\n" + "# padding\n" * 4_000_000, "larger than"),
        ("kind: nvidia.com/gpu\ndevices: " + "[" * 100_000, "nested"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), ""),
    ],
    ids=["huge", "deep", "aliases"],
)
def test_a_spec_past_the_limits_is_refused_and_not_waited_for(content, limit):
    with SimulatedNode() as node:
        node.write(SPEC, content)
        diagnosis = node.doctor()
    assert ids(diagnosis)[0] == "cdi-unparsable" and limit in told(diagnosis), told(diagnosis)
    assert not diagnosis["unchecked"]
