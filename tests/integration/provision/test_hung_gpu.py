"""A hung GPU fails a play within a minute."""

import time

import pytest
from harness import plays

pytestmark = pytest.mark.extended
LIMIT = 60


def play_with(node, state, **options):
    address = node.gpus[1]["pci_address"]
    node.configure(gpu_states={address: state})
    try:
        started = time.monotonic()
        run = plays.play(node, check=False, **options)
        seconds = time.monotonic() - started
    finally:
        node.configure(gpu_states={})
    assert run.code and not run.changed and address in run.text, run
    assert seconds < LIMIT
    return address, run


def test_site_fails_at_its_first_look_and_changes_nothing(provisioned):
    address, run = play_with(provisioned, "hung")
    assert f"No answer came from {address}" in run.text, run


@pytest.mark.parametrize(("state", "cause"), [("hung", "NVML did not answer"), ("stalled", "CUDA did not answer")])
def test_verify_fails_that_gpu_alone_and_leaves_no_container(provisioned, state, cause):
    _address, run = play_with(provisioned, state, playbook="gpunode.provision.verify")
    assert "7 proved, 0 busy, 1 failed" in run.text and cause in run.text, run
    assert "gpu-node" not in provisioned.run("ctr namespaces list").stdout
