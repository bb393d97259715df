"""gpu_slurm_drain against real slurmctld, slurmd and munge."""

from functools import partial

import pytest
from harness.checks import eventually
from harness.slurm import GRES, Slurm
from integration.runtimes.by_hand import Modules
from lab import Node

OURS = "gpunode.provision: GPU driver upgrade"
UNTIL_TOLD = "until test -e /tmp/finish; do sleep 0.2; done"


@pytest.fixture(scope="module")
def installed():
    with Node.create("slurm", "debian13", "none") as node:
        modules = Modules(node)
        yield Slurm(node, "gpu01"), modules


@pytest.fixture
def slurm(installed):
    found = installed[0]
    yield found
    found.node.run("scancel --user=root; rm -f /tmp/finish")
    found.node.run("scontrol update NodeName=gpu01 State=RESUME", check=False)
    eventually(lambda: found.state() == "idle")


@pytest.fixture
def drain(installed):
    return partial(installed[1].succeeds, "gpu_slurm_drain")


@pytest.fixture
def refused(installed):
    return partial(installed[1].fails, "gpu_slurm_drain")


def running_job(slurm):
    job = slurm.submit(UNTIL_TOLD)
    eventually(lambda: slurm.job_state(job) == "RUNNING")
    return job


def test_an_idle_node_is_drained_and_returned_once(slurm, drain):
    assert drain(state="drained", check_mode=True)["changed"]
    assert slurm.state() == "idle"
    result = drain(state="drained")
    assert (result["name"], result["changed"], result["deferred"]) == ("gpu01", True, False)
    assert not drain(state="drained")["changed"]
    assert drain(state="returned", check_mode=True)["changed"]
    assert (slurm.state(), slurm.reason()) == ("drained", OURS)
    assert drain(state="returned")["changed"]
    assert not drain(state="returned")["changed"]
    eventually(lambda: slurm.state() == "idle")


@pytest.mark.extended
def test_a_job_is_waited_for_and_no_other_starts(slurm, drain):
    job = running_job(slurm)
    slurm.node.run(
        "systemd-run sh -c 'until sinfo | grep -q drng; do sleep 0.2; done; "
        "sbatch --parsable --output=/dev/null --wrap=true >/tmp/later; sleep 2; touch /tmp/finish'"
    )
    assert not drain(state="drained", timeout=60)["deferred"]
    later = slurm.node.read("/tmp/later").decode().strip()
    assert (slurm.job_state(job), slurm.job_state(later), slurm.state()) == ("COMPLETED", "PENDING", "drained")
    drain(state="returned")
    eventually(lambda: slurm.job_state(later) == "COMPLETED")


@pytest.mark.extended
def test_past_the_deadline_the_node_is_deferred_and_its_job_goes_on(slurm, drain):
    job = running_job(slurm)
    result = drain(state="drained", timeout=1)
    assert result["deferred"]
    assert f"job {job} (root, RUNNING)" in result["msg"]
    assert slurm.state() == "draining"
    drain(state="returned")
    assert slurm.job_state(job) == "RUNNING"
    assert slurm.state().rstrip("*") in ("allocated", "mixed")
    slurm.node.run("touch /tmp/finish")
    eventually(lambda: slurm.job_state(job) == "COMPLETED")


@pytest.mark.extended
def test_a_suspended_job_counts(slurm, drain):
    job = running_job(slurm)
    slurm.node.run(f"scontrol suspend {job}")
    result = drain(state="drained", timeout=0)
    assert result["deferred"]
    assert "SUSPENDED" in result["msg"]
    assert slurm.job_state(job) == "SUSPENDED"
    slurm.node.run(f"scontrol resume {job}")


def test_somebody_elses_drain_is_kept(slurm, drain):
    slurm.update("State=DRAIN Reason='bad DIMM [slot 3]'")
    assert not drain(state="drained")["changed"]
    result = drain(state="returned")
    assert not result["changed"]
    assert "stays out of service: bad DIMM [slot 3]." in result["msg"]
    assert (slurm.state(), slurm.reason()) == ("drained", "bad DIMM [slot 3]")


@pytest.mark.extended
@pytest.mark.parametrize("reason", ["bad DIMM", f"{OURS} : bad DIMM"])
def test_a_reason_that_was_given_meanwhile_is_kept(slurm, drain, reason):
    drain(state="drained")
    slurm.update(f"State=DRAIN Reason='{reason}'")
    assert not drain(state="returned")["changed"]
    assert (slurm.state(), slurm.reason()) == ("drained", reason)


@pytest.mark.extended
def test_a_node_that_was_down_is_left_down(slurm, drain):
    slurm.stop_slurmd()
    slurm.update("State=DOWN Reason='bad DIMM'")
    drain(state="drained")
    assert "stays out of service: bad DIMM." in drain(state="returned", timeout=0)["msg"]
    assert (slurm.state().rstrip("*"), slurm.reason()) == ("down", "bad DIMM")
    slurm.start_slurmd()


@pytest.mark.extended
def test_a_node_that_was_down_does_not_return_in_the_middle(slurm, drain):
    slurm.update("State=DOWN Reason='Not responding'")
    drain(state="drained")
    slurm.start_slurmd()
    eventually(lambda: "State=IDLE" in slurm.node.run("scontrol show node").stdout)
    assert slurm.state() == "drained"
    drain(state="returned")
    eventually(lambda: slurm.state() == "idle")


@pytest.mark.extended
def test_a_node_is_not_returned_before_slurmd_is_back(slurm, drain, refused):
    slurm.stop_slurmd()
    drain(state="drained")
    # That makes slurmctld call on every node.
    slurm.node.run("scontrol reconfigure")
    eventually(lambda: slurm.state().endswith("*"), 40)
    assert "Start slurmd" in refused(state="returned", timeout=1)
    assert slurm.reason() == OURS
    slurm.start_slurmd()
    assert drain(state="returned", timeout=60)["changed"]


@pytest.mark.extended
def test_a_node_that_comes_back_without_its_gpu_fails(slurm, drain, refused):
    drain(state="drained")
    slurm.node.write("/etc/slurm/gres.conf", "Name=gpu Count=0\n")
    slurm.start_slurmd()
    try:
        eventually(lambda: slurm.state() == "inval", 20)
        assert "count reported lower than configured" in refused(state="returned")
    finally:
        slurm.node.write("/etc/slurm/gres.conf", GRES)
        slurm.start_slurmd()
        eventually(lambda: slurm.state() == "drained")


@pytest.mark.extended
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "gpu02"}, "gpu02 not found"),
        ({"name": "gpu0[1]"}, "not the name of one Slurm node"),
        ({"hostname": "elsewhere"}, "no node for the host elsewhere"),
        ({"scontrol": "/opt/slurm/bin/scontrol"}, "There is no /opt/slurm/bin/scontrol"),
        ({"scontrol": "sinfo"}, "no word that names scontrol"),
        ({"scontrol": "runuser -u ops -- scontrol"}, "a user who may administer Slurm"),
    ],
)
def test_mistakes_are_named_and_change_nothing(slurm, refused, arguments, message):
    assert message in refused(state="drained", **arguments)
    assert slurm.state() == "idle"


@pytest.mark.extended
def test_the_node_is_found_by_a_full_host_name(slurm, drain):
    assert drain(state="drained", hostname="SLURM.example.org", check_mode=True)["name"] == "gpu01"
