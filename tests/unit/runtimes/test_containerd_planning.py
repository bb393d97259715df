"""Loading, planning and undoing, on files alone.

tests/integration/containerd holds the same against real containerd.
"""

import os

import pytest
import tomllib
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import service
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import edit, record
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd_shared import (
    config,
    daemon,
    dump,
    pod_annotations,
    settings,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.request import Request

V1_6, V1_7, V2_1, V2_3 = (1, 6, 20), (1, 7, 24), (2, 1, 9), (2, 3, 0)
OLD, NEW = 'plugins."io.containerd.grpc.v1.cri"', 'plugins."io.containerd.cri.v1.runtime"'
TYPE = 'runtime_type = "io.containerd.runc.v2"\n'
RUNC = f"[{OLD}.containerd.runtimes.runc]\n{TYPE}options.SystemdCgroup = true\n"
RUNC_V3 = RUNC.replace(OLD, NEW)
OPERATORS = "/usr/local/nvidia/toolkit/nvidia-container-runtime"


class Folder:
    """A config folder with the record that a run would keep."""

    def __init__(self, path):
        self.path = path
        self.root = path / "config.toml"
        self.kept = record.Record()

    def write(self, text, **others):
        self.root.write_text(text)
        for name, other in others.items():
            (self.path / f"{name}.toml").write_text(other)

    def replace(self, old, new):
        assert old in self.root.read_text()
        self.root.write_text(self.root.read_text().replace(old, new, 1))

    def load(self, release):
        return config.load(str(self.root), release)

    def present(self, release, **arguments):
        found, request = self.load(release), Request(**arguments)
        added = edit.add_handlers(edit.prepare(found, request).config, request, self.kept.claims)
        self.kept = record.updated(self.kept, found, added.config.changes_from(found), added.claims)
        self.save(added.config)
        return added.method

    def absent(self, release):
        self.save(record.undone(self.load(release), self.kept))

    def save(self, edited):
        for name, content in edited.edits.items():
            path = self.path / name
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            if content is not None:
                path.write_bytes(content)

    def runtimes(self, release):
        loaded = self.load(release)
        return loaded.cri_table(*loaded.cri_sources)["containerd"]["runtimes"]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def names(loaded):
    return [source.path.rpartition("/")[2] for source in loaded.sources]


def test_imports_load_breadth_first_and_cycles_end(folder):
    folder.write(
        'imports = ["a.toml", "b.toml"]', a='imports = ["c.toml", "config.toml"]', b="", c='imports = ["a.toml"]'
    )
    assert names(folder.load(V1_7)) == ["config.toml", "a.toml", "b.toml", "c.toml"]


def test_a_relative_pattern_misses_on_old_releases_and_a_star_matches_hidden_files(folder):
    folder.write('imports = ["*x.toml"]', **{".x": "", "ax": ""})
    assert names(folder.load(V1_6)) == ["config.toml"]
    assert names(folder.load(V1_7)) == ["config.toml", ".x.toml", "ax.toml"]


@pytest.mark.parametrize(
    ("text", "others", "cause"),
    [
        ('imports = ["gone.toml"]', {}, "gone.toml, which does not exist"),
        ('imports = ["."]', {}, "Cannot read|not a regular file"),
        ('version = "2"', {}, "without quotes"),
        ('imports = "a.toml"', {}, "list of strings"),
        (f"[{OLD}.containerd]\nruntimes = 1", {}, "must be a table"),
        ("#" * 300_000, {}, "limit of 256 KiB"),
        ('imports = ["*.toml"]', {f"f{n}": "#" * 250_000 for n in range(5)}, "limit of 1024 KiB"),
        ('imports = ["*.toml"]', {f"f{n}": "" for n in range(101)}, "limit of 100 files"),
    ],
    ids=["missing", "folder", "version", "imports", "table", "size", "total", "count"],
)
def test_unloadable_configs_are_refused(folder, text, others, cause):
    folder.write(text, **others)
    with pytest.raises(GpuError, match=cause):
        folder.load(V1_7)


@pytest.mark.parametrize(
    ("release", "text", "imported", "cause"),
    [
        (V2_1, f"version = 2\n{RUNC}", "version = 3\n", "ignores these settings of .*config.toml.*SystemdCgroup"),
        (V2_1, f"version = 3\n{RUNC_V3}", f"version = 2\n{RUNC}", "ignores these settings of .*extra.toml"),
        (V2_1, f"version = 3\n{RUNC}", "", "ignores these settings"),
        (V1_7, f"version = 2\n{RUNC_V3}", "", "ignores these settings"),
        (V1_6, "version = 2\n", "version = 3\n", "extra.toml is config version 3"),
        (V1_7, RUNC, "", "convert_version_1"),
        (V2_1, RUNC, "", "convert_version_1"),
        (V1_7, "version = 2\n", 'disabled_plugins = ["io.containerd.grpc.v1.cri"]', "CRI is disabled.*extra.toml"),
        (V1_7, f"version = 2\n[{OLD}.containerd.runtimes.kata]\n{TYPE}", "", "'runc', is not declared"),
    ],
)
def test_configs_that_containerd_does_not_honour_are_refused(folder, release, text, imported, cause):
    folder.write(f'imports = ["extra.toml"]\n{text}', extra=imported)
    with pytest.raises(GpuError, match=cause):
        folder.present(release)


def test_files_of_two_versions_are_fine_where_containerd_converts_each(folder):
    folder.write('version = 3\nimports = ["extra.toml"]\n', extra=f"version = 2\n{RUNC}")
    assert folder.present(V2_3) == "drop-in"
    assert folder.runtimes(V2_3)["nvidia"]["options"]["SystemdCgroup"] is True


def test_a_default_nvidia_handler_gets_runcs_cgroup_driver(folder):
    nvidia = f'[{OLD}.containerd.runtimes.nvidia]\n{TYPE}options.BinaryName = "/usr/bin/nvidia-container-runtime"\n'
    folder.write(f'version = 2\n[{OLD}.containerd]\ndefault_runtime_name = "nvidia"\n{RUNC}{nvidia}')
    folder.present(V1_7)
    assert all(each["options"]["SystemdCgroup"] is True for each in folder.runtimes(V1_7).values())


def test_a_default_handler_of_another_type_is_not_the_model(folder):
    kata = f'[{OLD}.containerd]\ndefault_runtime_name = "kata"\nruntimes.kata.runtime_type = "io.containerd.kata.v2"\n'
    folder.write(f"version = 2\n{kata}{RUNC}")
    folder.present(V1_7, handlers={"gpu": "/bin/gpu"})
    assert folder.runtimes(V1_7)["gpu"] == {
        "runtime_type": "io.containerd.runc.v2",
        "options": {"SystemdCgroup": True, "BinaryName": "/bin/gpu"},
    }


def test_a_file_that_would_override_the_drop_in_is_edited_instead(folder):
    folder.write('version = 2\nimports = ["a.toml"]\n', a='imports = ["b.toml"]', b=f"[{OLD}]\nenable_cdi = false\n")
    assert folder.present(V2_1) == "in-place"
    assert "enable_cdi = true" in (folder.path / "b.toml").read_text()
    assert not (folder.path / "conf.d").exists()


@pytest.mark.parametrize(("first", "second"), [(V1_7, V2_1), (V2_1, V1_7)])
def test_handlers_survive_an_upgrade_or_downgrade_and_are_still_undone(folder, first, second):
    folder.write(f"version = 2\n{RUNC}")
    folder.present(first)
    assert folder.present(second) == "in-place"
    assert sorted(folder.runtimes(second)) == ["nvidia", "nvidia-cdi", "runc"]
    folder.absent(second)
    assert [path.read_text() for path in folder.path.rglob("*.toml")] == [f"version = 2\n{RUNC}"]


def test_our_handler_is_repaired_and_keeps_keys_that_the_user_added(folder):
    folder.write(f"version = 2\n{RUNC}")
    folder.present(V1_7)
    folder.replace('BinaryName = "/usr/bin/nvidia-container-runtime"', 'BinaryName = "/typo"\nRoot = "/mine"')
    folder.present(V1_7)
    options = folder.runtimes(V1_7)["nvidia"]["options"]
    assert options == {"BinaryName": "/usr/bin/nvidia-container-runtime", "Root": "/mine", "SystemdCgroup": True}
    folder.absent(V1_7)
    assert folder.root.read_text() == f"version = 2\n{RUNC}"


@pytest.mark.parametrize(("binary", "owner"), [(OPERATORS, "GPU Operator owns"), ("/bin/sh", "administrator owns")])
def test_a_handler_that_was_taken_from_us_is_neither_replaced_nor_removed(folder, binary, owner):
    folder.write(f"version = 2\n{RUNC}")
    folder.present(V1_7)
    folder.replace("/usr/bin/nvidia-container-runtime", binary)
    with pytest.raises(GpuError, match=owner):
        folder.present(V1_7)
    folder.absent(V1_7)
    assert sorted(folder.runtimes(V1_7)) == ["nvidia", "runc"]


def test_our_handler_can_be_given_another_binary(folder):
    folder.present(V1_7, handlers={"gpu": "/bin/sh"})
    folder.present(V1_7, handlers={"gpu": "/bin/true"})
    assert folder.runtimes(V1_7)["gpu"]["options"] == {"BinaryName": "/bin/true"}


def test_the_drop_in_does_not_silently_hide_a_later_owner(folder):
    folder.write('version = 2\nimports = ["other*.toml"]\n')
    folder.present(V2_1)
    (folder.path / "other.toml").write_text(f'[{OLD}.containerd.runtimes.nvidia.options]\nBinaryName = "{OPERATORS}"\n')
    with pytest.raises(GpuError, match="GPU Operator owns"):
        folder.present(V2_1)


def test_an_adopted_handler_gets_only_the_cgroup_driver(folder):
    theirs = f'[{OLD}.containerd.runtimes.gpu]\n{TYPE}options.BinaryName = "/bin/gpu"\n'
    folder.write(f"version = 2\n{RUNC}{theirs}")
    folder.present(V1_6, handlers={"gpu": "/bin/gpu"})
    assert folder.root.read_text() == f"version = 2\n{RUNC}{theirs}options.SystemdCgroup = true\n"


def test_absent_keeps_the_runc_and_version_that_a_later_handler_needs(folder):
    folder.write("")
    folder.present(V1_6)
    folder.root.write_text(folder.root.read_text() + f"[{OLD}.containerd.runtimes.kata]\n{TYPE}")
    folder.absent(V1_6)
    assert sorted(folder.runtimes(V1_6)) == ["kata", "runc"]
    assert folder.load(V1_6).version == 2


@pytest.mark.parametrize("release", [V1_7, V2_1])
def test_absent_disables_cri_again_in_a_file_that_was_edited_since(folder, release):
    folder.write('disabled_plugins = ["cri"]\n')
    folder.present(release, enable_cri=True)
    folder.root.write_text("oom_score = 1 # mine\n" + folder.root.read_text())
    folder.absent(release)
    assert folder.root.read_text() == 'oom_score = 1 # mine\ndisabled_plugins = ["cri"]\n'


def test_conversion_renames_tables_and_lists_in_place(folder):
    folder.write('disabled_plugins = ["zfs"]\n# why\n[plugins.cri] # here\nx = 1\n[plugins.opt]\npath = "/o"\n')
    folder.present(V2_1, convert_version_1=True)
    text = folder.root.read_text()
    assert f"# why\n[{OLD}] # here\nx = 1\n" in text
    assert tomllib.loads(text)["disabled_plugins"] == ["io.containerd.snapshotter.v1.zfs"]
    assert tomllib.loads(text)["plugins"]["io.containerd.internal.v1.opt"] == {"path": "/o"}


def test_the_diff_has_no_secret_from_inline_tables_comments_or_handler_options(folder):
    folder.write(
        'version = 2 # hunter2\nplugins = { "io.containerd.grpc.v1.cri" = { registry.configs.r.auth.password = '
        f'"hunter2", containerd.runtimes.runc = {{ {TYPE.strip()}, options.Token = "hunter2" }} }} }}\n'
    )
    before = folder.root.read_bytes()
    folder.present(V1_7)
    shown = [config.view("f", content) for content in (before, folder.root.read_bytes())]
    assert "nvidia-container-runtime" in shown[1]
    assert "hunter2" not in str(shown)


def test_the_proof_names_what_moved_but_no_value_or_registry_address():
    def dumped(secret):
        cri = {"sandbox_image": secret, "registry": {"auths": {f"https://me:{secret}@r": {"auth": secret}}}}
        return {"version": 2, "plugins": {config.CRI_V2: cri}}

    with pytest.raises(GpuError, match=r"sandbox_image.*registry\.auths") as raised:
        dump.require_nothing_else_moved(dumped("hunter2"), dumped("hunter3"), ["nvidia"], ["enable_cdi"])
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"handlers": [{"name": "Nvidia.x", "binary": "/b"}]}, "RuntimeClass"),
        ({"handlers": [{"name": "runc", "binary": "/b"}]}, "containerd's own"),
        ({"handlers": [{"name": "a", "binary": "b"}]}, "absolute path"),
        ({"handlers": [{"name": "a", "binary": "/b\n[x]"}]}, "absolute path"),
        ({"handlers": [{"name": "a", "binary": "/b"}] * 2}, "twice"),
        ({"spec_dirs": [""]}, "absolute path"),
        ({"handlers": [{"name": "a", "binary": "/b", "container_annotations": ["a/[b"]}]}, "matches no annotation"),
        ({"config_path": "config.toml"}, "absolute path"),
    ],
)
def test_bad_arguments_are_refused(params, cause):
    with pytest.raises(GpuError, match=cause):
        Request.from_params(params)


def test_a_misspelt_default_handler_is_refused(folder):
    with pytest.raises(GpuError, match="'nvidai', but the handlers are: nvidia, nvidia-cdi, runc"):
        folder.present(V1_7, default_handler="nvidai")


@pytest.mark.parametrize("words", ["--config /x", "--config=/x", "-c /x", "-config /x -l debug", "-c /y -c=/x"])
def test_every_spelling_of_the_config_option_is_read(words):
    assert service.option(["containerd", *words.split()], "config", "c") == "/x"


@pytest.mark.parametrize("release", [V1_7, V2_1])
def test_container_annotations_join_the_inherited_ones_stay_when_unset_and_are_undone(folder, release):
    original = f'version = 2\n{RUNC}container_annotations = ["a/*"]\n'
    folder.write(original)
    for asked, expected in [
        (["cdi.k8s.io/*"], ["a/*", "cdi.k8s.io/*"]),
        (None, ["a/*", "cdi.k8s.io/*"]),
        ([], ["a/*"]),
    ]:
        folder.present(release, container_annotations={} if asked is None else {"nvidia-cdi": asked})
        assert folder.runtimes(release)["nvidia-cdi"]["container_annotations"] == expected
        assert folder.runtimes(release)["nvidia"]["container_annotations"] == ["a/*"]
    folder.absent(release)
    assert folder.root.read_text() == original


def test_container_annotations_that_the_user_added_to_our_handler_stay(folder):
    folder.write(f"version = 2\n{RUNC}")
    folder.present(V1_7, container_annotations={"nvidia": ["ours/*"]})
    folder.replace('"ours/*"', '"ours/*", "mine/*"')
    folder.present(V1_7, container_annotations={"nvidia": ["new/*"]})
    assert folder.runtimes(V1_7)["nvidia"]["container_annotations"] == ["mine/*", "new/*"]


def test_an_adopted_handler_gains_container_annotations(folder):
    theirs = f'[{OLD}.containerd.runtimes.gpu]\n{TYPE}options.BinaryName = "/g"\ncontainer_annotations = ["a/b"]\n'
    folder.write(f"version = 2\n{RUNC}{theirs}")
    folder.present(V1_7, handlers={"gpu": "/g"}, container_annotations={"gpu": ["c/*"]})
    assert folder.runtimes(V1_7)["gpu"]["container_annotations"] == ["a/b", "c/*"]


def test_pod_annotations_that_reach_cdi_are_not_copied_and_are_named(folder):
    globs = ["cdi.k8s.io/*", "*/*", "*.cdi.k8s.io/gpu?", "*", "io.kata/*"]
    folder.write(f"version = 2\n{RUNC}pod_annotations = {globs}\n")
    folder.present(V1_7)
    assert folder.runtimes(V1_7)["nvidia"]["pod_annotations"] == ["*", "io.kata/*"]
    found = dict.fromkeys(["runc", "gpu"], settings.Handler("", "", {}, {"podannotations": globs}))
    (inherited,) = pod_annotations.warnings(found, ["gpu"], "runc")
    assert "cdi.k8s.io/*, */*, *.cdi.k8s.io/gpu?. They were not copied" in inherited


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/usr/bin/containerd $ARGS", "/opt/my.toml"),
        ("/usr/bin/containerd --config=own.toml", "/srv/own.toml"),
        ("/usr/bin/taskset -c 0-3 /usr/bin/containerd", daemon.DEFAULT_CONFIG),
        ("/usr/bin/taskset -c 0-3 /opt/start", daemon.DEFAULT_CONFIG),
        ("/bin/sh -c /opt/start", daemon.DEFAULT_CONFIG),
        ("/usr/bin/env /usr/bin/ionice -c 2 /opt/start -c /x.toml", "/x.toml"),
        ("/opt/start -c /x.toml", "/x.toml"),
        ("/bin/sh -c exec /usr/bin/containerd", daemon.DEFAULT_CONFIG),
        ("/bin/sh -c exec /usr/bin/containerd -c /x.toml", "/x.toml"),
    ],
)
def test_a_stopped_containerd_has_the_config_of_its_own_options_not_of_its_wrappers(monkeypatch, command, expected):
    start = f"{{ path={command.split()[0]} ; argv[]={command} ; ignore_errors=no }}"
    unit = {"ExecStart": start, "WorkingDirectory": "/srv", "UnitFileState": "disabled"}
    monkeypatch.setattr(service, "on_host", lambda *_names: [])
    monkeypatch.setattr(service, "environment", lambda _unit: {"ARGS": "-c /opt/my.toml"})
    monkeypatch.setattr(service.commands, "which", lambda name: os.path.join("/usr/bin", name))
    monkeypatch.setattr(service.systemd, "booted", lambda: True)
    monkeypatch.setattr(service.systemd, "show", lambda *_names: {daemon.UNIT: unit})
    monkeypatch.setattr(daemon, "distribution", lambda: None)
    assert daemon.find() == daemon.Daemon("/usr/bin/containerd", expected, daemon.UNIT)
    monkeypatch.setattr(daemon, "distribution", lambda: "K3s")
    assert daemon.find() is None
    unit["UnitFileState"] = "enabled"
    assert daemon.find().config_path == expected
