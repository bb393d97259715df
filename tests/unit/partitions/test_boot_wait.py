"""How a boot waits for a driver that is late."""

import time

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed
from ansible_collections.gpunode.provision.plugins.module_utils._core.plan import Plan
from ansible_collections.gpunode.provision.plugins.module_utils._node.boot import apply, bring_up, rebuild
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import kmod, pci
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import lock, records, state, systemd


@pytest.fixture
def failures(monkeypatch, tmp_path):
    """Each load of the driver takes one of these, and works once there is none. No real time passes."""
    found, clock = [], [0]

    def plan_load(uvm):
        if found:
            raise Failed(found.pop(0))
        return Plan()

    for owner, name, value in [
        (time, "monotonic", lambda: sum(clock)),
        (time, "sleep", clock.append),
        (state, "FOLDER", str(tmp_path)),
        (lock, "PATH", str(tmp_path / "lock")),
        (rebuild, "ATTEMPTS_LEFT", str(tmp_path / "attempts")),
        (systemd, "booted", lambda: False),
        (pci, "gpus", list),
        (kmod, "plan_load", plan_load),
        (bring_up, "loads_modules", lambda _settings: True),
        (bring_up, "plan", lambda _settings: bring_up.BringUp()),
    ]:
        monkeypatch.setattr(owner, name, value)
    records.CDI.save({"generator": "native"})
    return found


def test_a_driver_that_comes_in_time_is_awaited_and_each_reason_is_said_once(failures, capsys):
    failures += ["No module.", "No module.", "No GPU."]
    assert apply.run("all", 3) == 0
    assert capsys.readouterr().out == "Waiting for the driver: No module.\nWaiting for the driver: No GPU.\n"


@pytest.mark.parametrize("seconds", [0, 2])
def test_a_driver_that_comes_too_late_fails_the_boot_with_the_last_reason(failures, seconds):
    failures += [f"Attempt {number}." for number in range(9)]
    with pytest.raises(Failed, match=f"Attempt {seconds}"):
        apply.run("all", seconds)
