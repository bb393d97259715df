"""A daemon may report a path with its links resolved, as dockerd does from 29.2 for /var/run/cdi."""

import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._core.names import CDI_WRAPPER_NAME
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi import default_kind, registry, schema
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi.settings import Settings
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import toolkit
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd.effective import Effective
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared.settings import (
    Handler,
    from_daemon,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.crio import config, drop_in
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.crio import runtime as crio
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import (
    daemon,
    edits,
    runtime,
    settings,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.k3s import planner as k3s
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction.planning import Transaction
from ansible_collections.gpunode.provision.plugins.module_utils._node.verify import strategies


@pytest.fixture
def folders(tmp_path):
    """The names of one folder through a link and without it, as /var/run and /run are."""
    (tmp_path / "run/cdi").mkdir(parents=True)
    (tmp_path / "var").mkdir()
    (tmp_path / "var/run").symlink_to("../run")
    return f"{tmp_path}/var/run", f"{tmp_path}/run"


def plan_docker(monkeypatch, written, reported):
    def runtimes(folder):
        return {"nvidia": {"path": f"{folder}/nvidia-container-runtime"}}

    info = {"CDISpecDirs": ["/etc/cdi", f"{reported}/cdi"], "Runtimes": runtimes(reported), "DefaultRuntime": "runc"}
    monkeypatch.setattr(daemon, "info", lambda *_arguments: info)
    monkeypatch.setattr(runtime.service, "followers", lambda _unit: [])
    monkeypatch.setattr(runtime.service, "invocation", lambda _unit: "")
    data = {"cdi-spec-dirs": ["/etc/cdi", f"{written}/cdi"], "runtimes": runtimes(written)}
    journal, goal = daemon.DockerJournal(unit="docker.service"), settings.configured(data, [], "29.2.0")
    request = Request(handlers={"nvidia": f"{written}/nvidia-container-runtime"})
    runtime._plan_daemon(Transaction(journal), goal, (data, []), request, edits.Record())
    return journal


def test_docker_is_neither_restarted_nor_found_unhealthy_for_resolved_links(monkeypatch, folders):
    journal = plan_docker(monkeypatch, *folders)
    assert not journal.restart and not journal.reloads
    journal.restart = True
    journal.check_health(lambda: None)


def test_docker_that_reads_another_folder_is_still_restarted(monkeypatch, folders):
    journal = plan_docker(monkeypatch, folders[0], "/opt")
    assert journal.restart
    with pytest.raises(GpuError, match="does not report the new settings"):
        journal.check_health(lambda: None)


def test_another_name_for_the_same_spec_folder_is_no_edit(folders):
    linked, real = folders
    request = Request(spec_dirs=[f"{real}/cdi"])
    members, _warnings = edits.wanted({}, [f"--cdi-spec-dir={linked}/cdi"], "29.2.0", request, edits.Record())
    assert ("cdi-spec-dirs",) not in members
    theirs = config.merge({"f": f'[crio.runtime]\ncdi_spec_dirs = ["{linked}/cdi"]\n'.encode()}, "1.36.3")
    content = drop_in.render(theirs, config.Settings(), request)
    assert b"cdi_spec_dirs" not in content
    theirs.update(content, "ours")
    crio._review(theirs, request, "ours")


def test_crio_is_not_restarted_for_another_name_of_the_same_paths(folders):
    goal, live = (
        config.Settings({"nvidia": {"runtime_path": f"{folder}/runtime"}}, "crun", [f"{folder}/cdi"])
        for folder in folders
    )
    planned, request = (
        Transaction(crio.CrioJournal()),
        Request(handlers=goal.binaries, spec_dirs=goal.spec_dirs, restart=False),
    )
    crio._plan_restart(planned, (live, goal, goal), request, "1.36.3", edited=False)
    assert not planned.restart_required


def test_k3s_agrees_with_its_config_under_other_names_of_the_same_paths(folders):
    def essentials(folder):
        handler = {"runtimeType": "io.containerd.runc.v2", "options": {"BinaryName": f"{folder}/runtime"}}
        found = from_daemon({"cdiSpecDirs": [f"{folder}/cdi"], "containerd": {"runtimes": {"nvidia": handler}}})
        return k3s.essentials(found, ["nvidia"], ["spec_dirs"])

    assert essentials(folders[0]) == essentials(folders[1]) != essentials("/opt")


def test_verification_accepts_a_handler_of_containerd_under_another_name(folders):
    written, live = ({"nvidia": Handler("io.containerd.runc.v2", f"{each}/runtime", {})} for each in folders)
    found = Effective("c", "2.1", "f", "a", True, True, written, live, [], ctr=("ctr",))
    assert strategies.Chooser(["nvidia"], [], Settings(), b"", None, 1)._containerd("containerd", found).problems == []


def test_the_wrapper_is_recognised_through_a_link(monkeypatch, folders):
    linked, real = folders
    monkeypatch.setattr(toolkit, "HOMES", {f"{linked}/{CDI_WRAPPER_NAME}": toolkit.WRAPPER_HOME})
    assert default_kind.config_of(f"{real}/{CDI_WRAPPER_NAME}") == toolkit.WRAPPER_CONFIG


def test_a_spec_is_not_overridden_by_itself_under_another_name(folders):
    devices = [{"name": "a", "containerEdits": {"env": ["A=1"]}}]
    with open(f"{folders[1]}/cdi/a.json", "w") as stream:
        json.dump({"cdiVersion": "0.5.0", "kind": "example.com/a", "devices": devices}, stream)
    found = registry.inspect([f"{each}/cdi" for each in folders], schema.VERSIONS[-1], "example.com/a")
    assert (found.notes, list(found.devices)) == ([], ["example.com/a=a"])
