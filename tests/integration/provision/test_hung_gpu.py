"""A hung GPU costs `site` one wait."""

import time

import pytest
from harness import plays

pytestmark = pytest.mark.extended


def test_site_fails_at_its_first_look_and_changes_nothing(provisioned):
    address = provisioned.gpus[1]["pci_address"]
    provisioned.configure(gpu_states={address: "hung"})
    try:
        started = time.monotonic()
        run = plays.play(provisioned, check=False)
        seconds = time.monotonic() - started
    finally:
        provisioned.configure(gpu_states={})
    assert run.code and f"No answer came from {address}" in run.text and not run.changed, run
    assert seconds < 90
