"""Other tools that divide GPUs: what is refused while they run, and what they get back."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import processes
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import owners


@pytest.mark.parametrize(
    ("program", "take_over", "setting"),
    [
        ("nvidia-mig-manager", lambda takeover: takeover.of_mig(), "migManager"),
        ("nvidia-k8s-vgpu-dm", lambda takeover: takeover.of_vgpus([]), "vgpuDeviceManager"),
    ],
    ids=["mig", "vgpu"],
)
def test_the_operators_managers_are_not_displaced_even_with_consent(monkeypatch, program, take_over, setting):
    monkeypatch.setattr(processes, "running", lambda: [processes.Process(4242, program[:15])])
    with pytest.raises(Refused, match=rf"pid 4242.*{setting}\.enabled=false"):
        take_over(owners.Takeover(allowed=True, role="nvidia_mig"))


def test_mdevctl_gets_its_definitions_back_but_a_newer_one_is_not_overwritten(monkeypatch, tmp_path):
    theirs, aside = tmp_path / "mdevctl.d/0000:07:00.4", tmp_path / "set-aside/mdevctl.d/0000:07:00.4"
    monkeypatch.setattr(owners, "MDEVCTL", str(theirs.parent))
    monkeypatch.setattr(owners, "SET_ASIDE", str(aside.parent))
    for path, content in [(aside / "first", "old"), (aside / "second", "old"), (theirs / "second", "newer")]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    owners.plan_put_back().apply()
    assert {path.name: path.read_text() for path in theirs.iterdir()} == {"first": "old", "second": "newer"}
    assert [path.name for path in aside.iterdir()] == ["second"]
    assert not owners.plan_put_back().steps
