"""Which members daemon.json gets, how they are taken back, and where Docker is found."""

import contextlib
import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import records
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import configure, needed
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import (
    daemon,
    document,
    edits,
    runtime,
    settings,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.service import Service
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.transaction.planning import Transaction

RUNTIMES = {("runtimes", "nvidia"), ("runtimes", "nvidia-cdi")}
CDI = ("features", "cdi")


def wanted(data, version="26.1.5", arguments=(), **request):
    return edits.wanted(data, list(arguments), version, Request(**request), edits.Record())


def converge(content, kept=None, **request):
    kept, data = kept or edits.Record(), document.parse(content, "f")
    members, _warnings = edits.wanted(data, [], "26.1.5", Request(**request), kept)
    written, record = edits.apply(content, data, members, kept)
    stored = json.loads(records.DOCKER.render(record))
    del stored["format"]
    return written, edits.Record(**stored)


def undo(content, record):
    return edits.undo(content, document.parse(content, "f"), record)


@pytest.mark.parametrize(
    ("version", "switch", "resolves"),
    [("24.0.9", False, False), ("25.0.0", True, True), ("28.1.1", True, True), ("28.2.0", False, True)],
)
def test_the_cdi_switch_is_set_only_where_it_is_needed(version, switch, resolves):
    members, _warnings = wanted({}, version)
    assert set(members) == RUNTIMES | ({CDI} if switch else set())
    assert bool(settings.configured({"features": {"cdi": True}} if switch else {}, [], version).spec_dirs) == resolves


def test_cdi_that_somebody_turned_off_stays_off_until_taken_over():
    members, warnings = wanted({"features": {"cdi": False}}, "29.0.0")
    assert CDI not in members
    assert "stays so" in warnings[0]
    assert wanted({"features": {"cdi": False}}, "29.0.0", take_over=True)[0][CDI] is True


def test_the_entry_of_nvidia_ctk_is_adopted_and_another_program_is_not():
    assert ("runtimes", "nvidia") not in wanted(
        {"runtimes": {"nvidia": {"args": [], "Path": "nvidia-container-runtime"}}}
    )[0]
    with pytest.raises(GpuError, match="somebody else's: it runs /opt/other"):
        wanted({"runtimes": {"nvidia": {"path": "/opt/other"}}})


@pytest.mark.parametrize(
    "arguments",
    [
        ["--add-runtime", "nvidia=/opt/own"],
        ["--feature=buildkit"],
        ["--default-runtime=runc"],
        ["--cdi-spec-dir", "/a"],
    ],
)
def test_a_key_is_never_written_beside_its_flag(arguments):
    with pytest.raises(GpuError, match=f"started with {arguments[0].partition('=')[0]}, which clashes"):
        wanted({}, arguments=arguments, default_handler="nvidia", spec_dirs=["/b"], take_over=True)


def test_a_flag_for_another_runtime_is_no_obstacle():
    assert ("runtimes", "nvidia") in wanted({}, arguments=["--add-runtime", "oci=/usr/sbin/runc"])[0]


def test_flags_that_say_what_is_wanted_are_enough():
    arguments = [f"--add-runtime={name}={binary}" for name, binary in Request().handlers.items()]
    assert wanted({}, arguments=[*arguments, "--feature", "cdi=true"]) == ({}, [])


@pytest.mark.parametrize("data", [{"runtimes": []}, {"features": "cdi"}, {"cdi-spec-dirs": [1]}, {"Runtimes": {}}])
def test_a_member_of_the_wrong_type_or_case_is_named(data):
    with pytest.raises(GpuError, match=next(iter(data))):
        settings.check_types(data, "f")


@pytest.mark.parametrize(
    "original",
    [
        None,
        b"",
        b'\xef\xbb\xbf{\r\n\t"mtu": 1e3}',
        b'{"runtimes": null}',
        b'{ "runtimes": {"nvidia": {"path": "/o"}} }',
    ],
)
def test_several_runs_are_undone_byte_for_byte(original):
    content, record = converge(original, take_over=True)
    content, record = converge(content, record, default_handler="nvidia", handlers={"nvidia": "/opt/new"})
    assert json.loads(content)["runtimes"]["nvidia"] == {"path": "/opt/new"}
    assert undo(content, record) == original


def test_an_undo_that_finds_nothing_of_ours_does_not_reformat_the_file():
    _content, record = converge(b"{}")
    assert undo(b'{"debug":true}', record) == b'{"debug":true}'


@pytest.mark.parametrize("run_again", [False, True])
def test_later_edits_outlast_the_undo(run_again):
    content, record = converge(b'{"default-runtime": "runc"}', default_handler="nvidia")
    data = {**json.loads(content), "debug": True}
    data["runtimes"]["kata"] = {"path": "/opt/kata"}
    content = json.dumps(data).encode()
    if run_again:
        content, record = converge(content, record, spec_dirs=["/opt/cdi"])
    assert json.loads(undo(content, record)) == {
        "default-runtime": "runc",
        "runtimes": {"kata": {"path": "/opt/kata"}},
        "debug": True,
    }


@pytest.mark.parametrize(
    ("arguments", "data", "address"),
    [
        ([], {}, "/var/run/docker.sock"),
        (["-H", "tcp://127.0.0.1:1", "--host=unix:///run/a.sock"], {}, "/run/a.sock"),
        (["-Hunix:///run/b.sock"], {}, "/run/b.sock"),
        ([], {"hosts": ["unix:///run/c.sock"]}, "/run/c.sock"),
    ],
)
def test_the_socket_comes_from_the_flags_or_the_file(arguments, data, address):
    assert daemon.Docker(Service("dockerd", arguments), "f").address(data) == address


def test_neither_the_diff_nor_an_error_of_dockerd_holds_a_secret():
    data = {"proxies": {"http-proxy": "http://u:secret@proxy"}, "runtimes": {"r": {"runtimeArgs": ["--key=secret"]}}}
    assert "secret" not in runtime._view("f", json.dumps(data).encode())
    message = "both: log-opts: (from flag: map[t:secret], from file: map[t:(x)]), mtu: (from flag: 1, from file: 2)"
    assert daemon.without_values(message, data) == "both: log-opts, mtu"
    assert "secret" not in daemon.without_values("bad --key=secret and https://v:secret@mirror", data)


@pytest.mark.parametrize(
    ("found", "cause"), [(None, "Rootless Docker"), ("/snap/docker/3265/bin/dockerd", "is a snap")]
)
def test_rootless_and_snap_are_explained(monkeypatch, found, cause):
    monkeypatch.setattr(daemon.service, "find", lambda *_arguments: found and Service(found))
    monkeypatch.setattr(daemon.service, "on_host", lambda _name, root: ["dockerd (pid 7)"])
    monkeypatch.setattr(needed, "why", lambda _name: "")
    with pytest.raises(GpuError, match=cause):
        configure.run(runtime.DockerRuntime(), {"default_runtime": None, "bundle": b""}, check=True)
    result = configure.run(
        runtime.DockerRuntime(), {"default_runtime": None, "bundle": b"", "required": False}, check=True
    )
    assert not result["changed"]
    assert cause in result["warnings"][0]


@pytest.mark.parametrize(
    ("now", "data", "arguments", "restarts"),
    [
        (True, {"live-restore": True}, [], True),
        (True, {}, ["--live-restore", "-D"], True),
        (True, {}, [], False),
        (True, {"live-restore": False}, [], False),
        (True, {}, ["--live-restore=false"], False),
        (False, {"live-restore": True}, [], False),
    ],
)
def test_live_restore_counts_only_if_the_next_daemon_has_it_too(monkeypatch, now, data, arguments, restarts):
    monkeypatch.setattr(daemon, "info", lambda _address: {"ContainersRunning": 1, "LiveRestoreEnabled": now})
    monkeypatch.setattr(runtime.service, "followers", lambda _unit: [])
    monkeypatch.setattr(runtime.service, "invocation", lambda _unit: "")
    journal, goal = daemon.DockerJournal(unit="docker.service"), settings.configured(data, arguments, "29.0.0")
    with contextlib.nullcontext() if restarts else pytest.raises(GpuError, match="stop 1 running"):
        runtime._plan_daemon(Transaction(journal), goal, (data, arguments), Request(), edits.Record())
    assert journal.restart == restarts


def test_making_an_nvidia_runtime_the_default_warns_once():
    plain, default = (settings.Settings(Request().handlers, name, []) for name in ("runc", "nvidia-cdi"))
    assert "any GPU" in runtime._exposure(plain, default)[0]
    assert runtime._exposure(default, default) == runtime._exposure(plain, plain) == []
