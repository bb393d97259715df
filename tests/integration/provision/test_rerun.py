"""Running again on a provisioned node."""

import json

import pytest
from harness import FIXTURES, checks, plays
from harness.upgrades import DEFAULT


@pytest.fixture(scope="module")
def workload(provisioned):
    pid = checks.start_workload(provisioned)
    before = pid()
    assert before
    return lambda: pid() == before


@pytest.mark.covers("rule 1")
@pytest.mark.parametrize("options", [(), ("--check", "--diff")], ids=["run", "check"])
def test_a_converged_run_is_short_and_touches_nothing(provisioned, workload, options):
    before, calls = checks.fingerprint(provisioned), checks.remote_calls(provisioned)
    run = plays.play(provisioned, *options)
    assert run.changed == 0 and "WARNING" not in run.output
    assert checks.remote_calls(provisioned) - calls == (1 if options else 2)
    lines = run.output.splitlines()
    assert len(lines) <= 60 and DEFAULT in "".join(lines[-25:]), run
    assert checks.fingerprint(provisioned) ^ before == set()
    assert workload()


@pytest.mark.extended
@pytest.mark.parametrize(
    ("damage", "shown", "mended"),
    [
        (f"rm {checks.SPEC}", f"write {checks.SPEC}", f"test -s {checks.SPEC}"),
        (
            "sed -i 's/nvidia-cdi/other/' /etc/containerd/config.toml; systemctl restart containerd",
            "runtimes.nvidia-cdi",
            "containerd config dump | grep -q runtimes.nvidia-cdi",
        ),
        (
            "systemctl disable --now gpu-node gpu-node-modules gpu-node-refresh.path nvidia-persistenced",
            "enable gpu-node.service",
            "for unit in gpu-node gpu-node-modules gpu-node-refresh.path nvidia-persistenced; "
            "do systemctl is-enabled $unit || exit 1; done; systemctl is-active gpu-node-refresh.path",
        ),
        (
            "apt-mark unhold libcuda1; rm /usr/local/bin/nvidia-container-runtime.cdi /usr/local/bin/gpu-node",
            "hold libcuda1",
            "apt-mark showhold | grep -q libcuda1 && gpu-node facts",
        ),
    ],
    ids=["spec", "handler", "units", "hold-and-programs"],
)
def test_drift_is_shown_by_a_check_and_mended_by_a_run(provisioned, workload, damage, shown, mended):
    provisioned.run(f"systemctl stop gpu-node-refresh.path gpu-node-refresh.service; {damage}")
    before = checks.fingerprint(provisioned)
    assert shown in plays.play(provisioned, "--check", "--diff").text
    assert checks.fingerprint(provisioned) ^ before == set()
    assert plays.play(provisioned).changed
    assert provisioned.run(mended, check=False).returncode == 0
    assert not plays.module(provisioned, "_gpu_node")["changed"]
    assert workload()


@pytest.mark.extended
def test_an_upgrade_of_the_system_cannot_move_the_stack(ready):
    node = ready(hardware="8xa100", nvidia_driver_branch=580)
    assert DEFAULT in node.run("apt-cache madison nvidia-open").stdout
    assert "Inst " not in node.run("apt-get -s dist-upgrade").stdout


@pytest.mark.covers("rule 6")
def test_a_working_driver_is_not_replaced(provisioned):
    run = plays.play(provisioned, check=False, nvidia_driver_branch=595)
    assert run.code and f"has driver {DEFAULT} (open), and the play asks for branch 595" in run.text


@pytest.mark.extended
def test_nvidias_refresh_unit_cannot_overwrite_the_spec(provisioned):
    before = provisioned.read(checks.SPEC)
    provisioned.run("systemctl restart nvidia-cdi-refresh.service")
    assert provisioned.read(checks.SPEC) == before


@pytest.mark.extended
def test_settings_that_fail_are_not_recorded(provisioned):
    before = provisioned.read("/etc/gpu-node/cdi.json")
    assert plays.module(provisioned, "_gpu_node", hook_path="/etc/hostname")["failed"]
    assert provisioned.read("/etc/gpu-node/cdi.json") == before


@pytest.mark.covers("rule 2")
def test_a_reload_that_would_take_gpus_from_containers_needs_consent(provisioned):
    bundle = "/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/training"
    provisioned.write(f"{bundle}/config.json", (FIXTURES / "oci/legacy-hook.json").read_bytes())
    before = checks.fingerprint(provisioned)
    refused = plays.module(provisioned, "_gpu_node", boot_wait=30)
    assert refused["failed"] and "legacy hook: training" in refused["msg"]
    assert plays.module(provisioned, "gpu_toolkit", version="1.17.8", add_repository=False)["failed"]
    assert checks.fingerprint(provisioned) ^ before == set()
    assert not plays.module(provisioned, "_gpu_node")["failed"]
    assert plays.module(provisioned, "_gpu_node", boot_wait=30, allow_disruption=True)["changed"]
    provisioned.run("rm -r /run/k3s")


@pytest.mark.extended
def test_the_program_and_the_module_give_the_same_facts(provisioned):
    facts = plays.module(provisioned, "gpu_facts", become=False)["ansible_facts"]["gpu"]
    assert json.loads(provisioned.run("gpu-node facts --json").stdout) == facts
    assert (len(facts["devices"]), len(facts["nvswitches"]), facts["driver"]["flavour"]) == (8, 6, "open")
    assert facts["devices"][0]["sriov"]["total_vfs"] > facts["devices"][0]["sriov"]["num_vfs"] == 0
    assert (facts["toolkit"]["version"], facts["runtimes"]["containerd"]["running"]) == ("1.20.2", True)


@pytest.mark.extended
def test_moving_the_spec_leaves_one_file(provisioned):
    run = plays.play(provisioned, nvidia_cdi_spec_path="/etc/cdi/gpus.json", nvidia_cdi_generator="native")
    assert "8 proved" in run.text
    assert provisioned.run("find /etc/cdi /run/cdi -type f ! -name .gpus.json.gpu-node-sums").stdout.split() == [
        "/etc/cdi/gpus.json"
    ]
