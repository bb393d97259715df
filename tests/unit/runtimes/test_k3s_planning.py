"""What K3s needs, on files alone. tests/integration/runtimes/test_k3s.py holds the same against real containerd."""

from types import SimpleNamespace

import pytest
import tomllib
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import configure, k3s_service
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.k3s import (
    forecast,
    goal,
    runtime,
    template,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request

V1_6, V1_7, V2_1 = (1, 6, 19), (1, 7, 24), (2, 1, 4)
OLD, NEW = 'plugins."io.containerd.grpc.v1.cri"', 'plugins."io.containerd.cri.v1.runtime"'
RUNC = '.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\noptions.SystemdCgroup = true\n'
GENERATED = {2: f"version = 2\n[{OLD}{RUNC}", 3: f"version = 3\n[{NEW}{RUNC}"}
BASE = template.BASE.decode()
ANNOTATED = {"container_annotations": {"nvidia-cdi": ["cdi.k8s.io/*"]}}


@pytest.fixture
def plan(tmp_path):
    def make(release, generated, templates=None, path=("/usr/local/bin", "/usr/bin"), **arguments):
        for name, text in {"config.toml": generated, **(templates or {})}.items():
            (tmp_path / name).write_text(text)
        request = Request(**arguments, copy_cri_table=False)
        ahead = forecast.make(str(tmp_path), release, list(path), request.handlers)
        return ahead, goal.make(ahead, request)

    return make


def test_detection_is_enough_where_both_binaries_are_on_the_services_path(plan):
    _ahead, wanted = plan(V2_1, GENERATED[3])
    assert (wanted.method, wanted.template, wanted.drop_in) == ("detection", None, None)


def test_a_handler_off_the_path_is_declared_with_the_cgroup_driver_of_runc(plan):
    _ahead, wanted = plan(V2_1, GENERATED[3], path=["/usr/bin"])
    (table,) = tomllib.loads(wanted.drop_in.decode())["plugins"].values()
    assert list(table["containerd"]["runtimes"]) == ["nvidia-cdi"]
    assert table["containerd"]["runtimes"]["nvidia-cdi"]["options"]["SystemdCgroup"] is True


@pytest.mark.parametrize(
    ("release", "present", "version", "expected"),
    [
        (V2_1, [], 3, template.V3),
        (V2_1, [template.V2], 2, template.V2),
        (V2_1, [template.V2, template.V3], 3, template.V3),
        (V1_7, [template.V3], 2, template.V2),
    ],
)
def test_the_template_in_force_is_the_one_that_is_extended(plan, release, present, version, expected):
    ahead, _wanted = plan(release, GENERATED[version], dict.fromkeys(present, BASE))
    assert ahead.template_path.endswith(f"/{expected}")


def test_a_whole_template_gets_plain_tables_and_a_binary_stays_text(plan):
    _ahead, wanted = plan(V1_7, GENERATED[2], {template.V2: GENERATED[2]}, handlers={"nvidia": "/{{{ .Token }}"})
    assert b"{{" not in wanted.template
    (table,) = tomllib.loads(wanted.template.decode())["plugins"].values()
    assert table["containerd"]["runtimes"]["nvidia"]["options"]["BinaryName"] == "/{{{ .Token }}"


def test_a_template_that_lists_the_runtimes_without_a_cgroup_driver_is_mended(plan):
    own = GENERATED[3] + "{{range $k, $v := .ExtraRuntimes}}\n{{end}}"
    _ahead, wanted = plan(V2_1, GENERATED[3], {template.V3: own})
    assert wanted.drop_in.count(b"SystemdCgroup = true") == 2


@pytest.mark.parametrize(
    ("release", "generated", "templates", "arguments", "cause"),
    [
        (V2_1, GENERATED[3], {template.V3: f"{BASE}[{NEW}.containerd.runtimes.'nvidia-cdi']\n"}, {}, "comes twice"),
        (V2_1, f'imports = ["x/*"]\n{GENERATED[3]}', {template.V3: BASE}, ANNOTATED, "its own `imports`"),
        (V2_1, "[plugins.cri]\nx = 1\n", {template.V2: ""}, {}, "version 1"),
        (V1_7, GENERATED[2], {}, {"default_handler": "nvidia"}, "default_runtime_name.*copy_cri_table"),
        (V1_6, GENERATED[2], {}, {}, "too old"),
        (V2_1, GENERATED[3], {}, {"handlers": {"nvidia": "/x", "a": "/usr/bin/nvidia-container-runtime"}}, "take_over"),
        (V2_1, GENERATED[3], {template.V3: "#" * 300_000}, {}, "limit of 256 KiB"),
    ],
    ids=["twice", "imports", "version-1", "closed-table", "old", "other-binary", "size"],
)
def test_what_would_stop_the_service_or_have_no_effect_is_refused(
    plan, release, generated, templates, arguments, cause
):
    with pytest.raises(GpuError, match=cause):
        plan(release, generated, templates, **arguments)


@pytest.mark.parametrize(
    "theirs",
    [template.BASE, b"", b"\xef\xbb\xbf# x\r\n" + template.BASE, b'{{- template "base" . -}}', b"\n\na = 1\n\n"],
)
def test_our_part_comes_out_of_a_template_byte_for_byte(theirs):
    importing = template.importing(theirs, "/d/*.toml")
    assert template.without_ours(importing) == theirs
    assert importing.count(b"\xef\xbb\xbf") == importing.startswith(b"\xef\xbb\xbf")
    assert template.without_ours(template.appending(theirs, ("plugins", "cri"), {"a": {"b": "c"}})) == theirs


@pytest.mark.parametrize(
    ("files", "words", "folder"),
    [
        ({}, "", "/var/lib/rancher/k3s"),
        ({"c": '\ufeffdata-dir: "/a/"\r\ntoken: x\r\n'}, "", "/a"),
        ({"c": "data-dir: /a", "c.d/1.yaml": "data-dir: /b", "c.d/2.YML": "data-dir: /c", "c.d/3.bak": "["}, "", "/c"),
        ({"c": "data-dir: /a"}, "-d /flag", "/flag"),
    ],
)
def test_the_data_folder_comes_from_the_flag_then_from_the_config_files(tmp_path, files, words, folder):
    (tmp_path / "c.d").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    argv = ["/usr/local/bin/k3s", "agent", f"--config={tmp_path}/c", *words.split()]
    assert k3s_service._data_dir("k3s", argv, k3s_service._settings("k3s", argv, {}), {}) == folder


def test_a_broken_config_yaml_is_named_without_its_text(tmp_path):
    (tmp_path / "c").write_text("a: b\ntoken: hunter2: [")
    with pytest.raises(GpuError, match="cannot be read: line 2") as raised:
        k3s_service._settings("k3s", ["k3s", "agent", "-c", f"{tmp_path}/c"], {})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("words", "settings", "expected"),
    [
        ("--docker", {}, "docker"),
        ("--docker=false", {"docker": True}, None),
        ("", {"container-runtime-endpoint": "/run/crio/crio.sock"}, "container-runtime-endpoint"),
        ("--disable traefik", {"docker": False}, None),
    ],
)
def test_a_service_that_uses_another_runtime_is_recognised(words, settings, expected):
    assert k3s_service._external(["k3s", "server", *words.split()], settings) == expected


def test_a_marker_without_its_end_costs_no_text_and_no_time():
    theirs = b"# BEGIN gpunode.provision\nmine = 1\n" * 7000
    assert template.without_ours(template.appending(theirs, ("plugins", "cri"), {"a": {"b": "c"}})) == theirs


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_lines_on_both_sides_of_our_part_stay_apart(end):
    above = b"# site template\n" + template.importing(b"version = 3\n", "/d/*.toml")
    below = template.appending(b"a = 1", ("plugins", "cri"), {"a": {"b": "c"}}) + b"[debug]\n"
    assert template.without_ours(above.replace(b"\n", end)).split(end) == [b"# site template", b"version = 3", b""]
    assert template.without_ours(below.replace(b"\n", end)).split(end) == [b"a = 1", b"[debug]", b""]


@pytest.mark.parametrize("arguments", [{}, ANNOTATED])
@pytest.mark.parametrize(
    ("present", "version", "stays"),
    [([template.V2], 2, True), ([template.V3, template.V2], 3, True), ([template.V3], 3, False)],
)
def test_a_template_stays_where_another_base_would_take_its_place(plan, tmp_path, arguments, present, version, stays):
    imports = f'imports = ["{tmp_path}/{present[0].removesuffix(".tmpl")}.d/*.toml"]\n'
    ours = template.importing(template.BASE, "/d/*.toml").decode()
    _ahead, wanted = plan(V2_1, imports + GENERATED[version], dict.fromkeys(present, ours), **arguments)
    assert wanted.template == (template.BASE if stays else None)


@pytest.mark.parametrize("detected", [["nvidia"], ["nvidia", "nvidia-cdi"]])
def test_an_old_release_that_finds_a_new_toolkit_needs_no_second_edit(plan, detected):
    _ahead, first = plan((1, 7, 11), GENERATED[2])
    found = "".join(
        f'[{OLD}{RUNC.replace("runtimes.runc", f"runtimes.{name}")}options.BinaryName = "{Request().handlers[name]}"\n'
        for name in detected
    )
    _ahead, second = plan((1, 7, 11), GENERATED[2] + found, {template.V2: first.template.decode()})
    assert template.defines(first.template, "nvidia-cdi")
    assert second.template == first.template


@pytest.mark.parametrize("line", ["data-dir:\t/a", "data-dir\t: /a", "data-dir: /a\t", 'data-dir: "/a"\t# why'])
def test_a_tab_in_config_yaml_counts_as_a_space(tmp_path, line):
    (tmp_path / "c").write_text(f"{line}\nnode-label:\t\n  - a=b\t\n")
    assert k3s_service._settings("k3s", ["k3s", "agent", "-c", f"{tmp_path}/c"], {}) == {"data-dir": "/a"}


def test_an_unreadable_config_yaml_is_refused_unless_the_service_is_disabled(tmp_path, monkeypatch):
    (tmp_path / "c").write_text("node-label:\n\t- a=b\n")
    unit = {"ActiveState": "active", "UnitFileState": "enabled", "ExecStart": f"argv[]=k3s agent -c {tmp_path}/c ; "}
    monkeypatch.setattr(k3s_service.systemd, "booted", lambda: True)
    monkeypatch.setattr(k3s_service.systemd, "systemctl", lambda *_words, **_more: SimpleNamespace(out="k3s.service"))
    monkeypatch.setattr(k3s_service.systemd, "show", lambda *_names: {"k3s.service": unit})
    monkeypatch.setattr(k3s_service.daemon, "embedded", list)
    params = {"copy_cri_table": False, "bundle": b""}
    with pytest.raises(GpuError, match="line 2"):
        configure.run(runtime.on_node(), params, check=True)
    with pytest.raises(GpuError, match="line 2"):
        configure.run(runtime.on_node(), {**params, "required": False}, check=True)
    unit.update(ActiveState="failed", UnitFileState="disabled")
    assert k3s_service.find() is None
