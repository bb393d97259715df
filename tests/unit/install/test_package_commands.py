"""How often a package manager is run. It is a script of the test's own."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.host.errors import NodeError
from ansible_collections.gpunode.provision.plugins.module_utils._node.install import apt, packages, rpm


@pytest.mark.parametrize(("tool", "words"), [(apt, "Could not get lock"), (rpm, "System management is locked")])
def test_only_a_held_lock_is_waited_for_and_not_for_ever(tmp_path, monkeypatch, tool, words):
    monkeypatch.setattr(packages.time, "sleep", lambda _seconds: None)
    once = f"test -e {tmp_path}/tried && exit; touch {tmp_path}/tried; echo {words} >&2; exit 1"
    assert tool.locked(["sh", "-c", once], 10).code == 0
    assert tool.locked(["false"], 10, check=False).code == 1
    monkeypatch.setattr(packages, "LOCK_WAIT", 0)
    with pytest.raises(NodeError, match=words):
        tool.locked(["sh", "-c", f"echo {words} >&2; exit 1"], 10, check=False)
