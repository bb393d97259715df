"""What follows from the states in dpkg's database. The real dpkg-query reads a database of the test's own."""

import hashlib

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import system
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import records, state
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import guards
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import managers
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.apt import apt

STANZA = """\
Package: {name}
Status: {status}
Version: 1
Architecture: all
Maintainer: Nobody <nobody@example.com>
Description: A stand-in
Conffiles:
 {folder}/{name}.conf {checksum}

"""
STATES = {
    "as-shipped": "deinstall ok config-files",
    "edited": "deinstall ok config-files",
    "make": "install ok installed",
    "containerd.io": "install ok half-configured",
}


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    checksum = hashlib.md5(b"shipped").hexdigest()
    stanzas = (STANZA.format(name=name, status=STATES[name], folder=tmp_path, checksum=checksum) for name in STATES)
    (tmp_path / "status").write_text("".join(stanzas))
    for name in STATES:
        (tmp_path / f"{name}.conf").write_text("mine" if name == "edited" else "shipped")
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path))
    monkeypatch.setattr(apt, "DATABASE", str(tmp_path))
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(system, "os_release", lambda: {"ID": "debian"})
    monkeypatch.setattr(guards.legacy_hook, "refuse_reload", lambda *_arguments: None)


def summaries(plan):
    return [step.summary for step in plan.steps]


def test_only_removed_packages_are_purged_and_edited_settings_can_be_spared(tmp_path):
    sparing = managers.native().plan_purge([*STATES, "absent"])
    assert summaries(sparing) == ["purge as-shipped"]
    assert sparing.warnings == [f"{tmp_path}/edited.conf stays, since it was edited."]
    assert summaries(managers.native().plan_purge(STATES, spare_edits=False)) == ["purge as-shipped, edited"]


def test_finishing_our_install_needs_consent_where_it_would_restart_a_runtime():
    assert not guards.plan_finishing(allow_disruption=False).steps
    records.INSTALLING.save({"others": []})
    with pytest.raises(Refused, match=r"containerd\.io.*`dpkg --configure -a`"):
        guards.plan_finishing(allow_disruption=False)
    assert summaries(guards.plan_finishing(allow_disruption=True)) == ["finish an install that was cut off"]


def test_on_an_rpm_system_dpkgs_database_is_of_no_account(monkeypatch):
    monkeypatch.setattr(system, "os_release", lambda: {"ID": "rhel"})
    guards.before_installing("the driver", allow_disruption=False)
    assert not managers.native().plan_purge(STATES).steps
