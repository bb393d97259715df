"""Every reader of other people's YAML agrees with Go. The expected results were recorded from go-yaml 2.4.0."""

import pytest
from ansible.errors import AnsibleLookupError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.gpunode.provision.plugins.lookup import _text
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi import document, schema
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import config_files, request
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import k3s_service
from harness import plays

READ = [
    ("a: b\t# why\n", "b"),
    ("a: b\t\n", "b"),
    ("a:\tb\n", "b"),
    ("a\t: b\n", "b"),
    ("a: 'b'\t# why\r\n", "b"),
    ("a: b\tc\n", "b\tc"),
    ("a: b\n \tc\n", "b c"),
    ("a: |\t# why\n  b\tc\n", "b\tc\n"),
    ("a: >-#why\n  b\n", "b"),
    ("x: [1,\t2,\n\t3]\na: b\n", "b"),
    ("%YAML\t1.1\t\n---\t\na: b\n", "b"),
    ("a: !Passw0rd\n", ""),
    ("a: !tag\tb\n", "b"),
    ("a: =\n", "="),
    ("a: 2024-13-01\n", "2024-13-01"),
    ("a: 0x\n", "0x"),
    ("x: &v c\ny: &v b\na: *v\n", "b"),
    ("'<<': c\na: b\n", "b"),
    ("a: b\n---\n[\n", "b"),
]
REFUSED = [
    (b"x:\n\t- hunter2\n", "line 2: a tab"),
    (b"x:\n  -\thunter2\n", "line 2: a tab"),
    (b"x: hunter2\n\t\ny: 1\n", "line 2: a tab"),
    (b"x: |\n \thunter2\n", "line 2: a tab"),
    (b"x: 1\ny: *hunter2\n", r"line 2: a value that begins with \*"),
    (b"x: 1\ny: !hunter2!a\n", "line 2: a value that begins with !"),
    (b"x: 1\ny: @hunter2\n", "line 2: a value that begins with @"),
    (b"x: 1\ny: 'hunter2\nz: 1\n", "line 2: a quote is not closed"),
    (b'x: 1\ny: "hunter2\\/"\n', "line 2: a backslash"),
    (b'x: 1\ny: "hunter2\\UFFFFFFFF"\n', "line 2: an escape"),
    (b'x: 1\ny: "hunter2\\ud800"\n', "line 2: an escape"),
    (b"x: 1\nhunter2\ny: 1\n", "line 2: a key has no colon"),
    (b"x: 1\ny: {a:[hunter2]}\n", "line 2: a comma or a closing bracket"),
    (b"x: 1\n# hunter2 ge\xe4ndert\n", "line 2: it is not UTF-8"),
    (b"x: 1\ny: hunter2\x1b\n", r"line 2: it holds the control character U\+001B"),
    ("x: hunter2\n".encode("utf-16-le"), "line 1: it is not UTF-8"),
    (b"```yaml\nx: hunter2\n```\n", "line 1: a Markdown fence"),
    ("x:\u00a0hunter2\ny: 1\n".encode(), "line 1: a no-break space"),
    ("x: 1\ny:\u00a0hunter2\nz: 1\n".encode(), "line 2: a no-break space"),
    (b'// hunter2\n{\n  "x": 1\n}\n', "line 1: a comment begins with #"),
    (b"%YAML 1.2\n---\nx: hunter2\n", "line 1: the only directives"),
]
MIG = "version: v1\nmig-configs:\n  one:\n    - devices: all\t# each\n      mig-enabled:\ttrue\t\n"


def k3s_settings(folder, content):
    (folder / "config.yaml").write_bytes(content)
    return k3s_service._settings("k3s", ["k3s", "agent", "-c", f"{folder}/config.yaml"], {})


@pytest.mark.parametrize(("text", "value"), READ)
def test_what_go_reads_is_read(tmp_path, text, value):
    for content in (text.encode(), text.encode("utf-8-sig"), text.encode("utf-16")):
        assert document.parse(content)["a"] == value
        assert k3s_settings(tmp_path, content)["a"] == value


@pytest.mark.parametrize(("content", "cause"), REFUSED)
def test_what_go_refuses_is_refused_by_line_and_cause_without_values(tmp_path, content, cause):
    with pytest.raises(GpuError, match=cause):
        document.parse(content)
    with pytest.raises(GpuError, match=f"{tmp_path}/config.yaml .*{cause}") as raised:
        k3s_settings(tmp_path, content)
    assert "hunter2" not in str(raised.value)


def test_only_cdi_refuses_a_repeated_key(tmp_path):
    with pytest.raises(GpuError, match="line 2: the key 'a' appears twice"):
        document.parse(b'{"a": "x",\n"a": "y"}')
    assert k3s_settings(tmp_path, b"a: x\na: z\n") == {"a": "z"}
    again = MIG + "  one:\n    - &base {devices: all}\n    - {devices: [0], <<: *base}\n"
    assert config_files.select(again, "mig-configs", None) == ("one", [{"devices": "all"}] * 2)


@pytest.mark.parametrize(("word", "expected"), [("no", None), ("Off", None), ("N", None), ("yes", "docker")])
def test_a_k3s_switch_takes_the_words_of_yaml(tmp_path, word, expected):
    assert k3s_service._external(["k3s", "agent"], k3s_settings(tmp_path, f"docker: {word}\n".encode())) == expected


def test_a_mig_file_may_have_tabs():
    assert config_files.select(MIG, "mig-configs", None) == ("one", [{"devices": "all", "mig-enabled": "true"}])


def test_a_mig_file_that_ends_before_its_devices_does_not_ask_for_none():
    with pytest.raises(GpuError, match="mig-devices is empty"):
        request.mig_entries(None, MIG + "      mig-devices:\n", None)
    assert request.mig_entries(None, MIG + "      mig-devices: {}\n", None)[0].counts == {}


@pytest.mark.parametrize("major", ["195", "195.0", "+195", "1_95", "0xC3"])
def test_a_whole_number_in_a_spec_may_be_spelt_in_any_way(major):
    edits = f"{{deviceNodes: [{{path: /dev/a, major: {major}}}]}}"
    text = f"{{cdiVersion: 0.5.0, kind: a.b/c, devices: [{{name: d, containerEdits: {edits}}}]}}"
    assert schema.entries(schema.validate(document.parse(text.encode())), "deviceNodes")[0]["major"] == 195


def openshift(folder, kind, content):
    (folder / "saved.yaml").write_bytes(content)
    variables = {f"nvidia_{kind}_config_file": f"{folder}/saved.yaml", "nvidia_consumers_output_dir": f"{folder}/out"}
    return plays.play([], playbook="gpunode.provision.openshift", check=False, **variables)


def test_the_controller_reads_a_utf16_file(tmp_path):
    run = openshift(
        tmp_path, "mig", f"# geändert {{{{ x }}}}\n{MIG}      mig-devices: {{3g.20gb: 2}}\n".encode("utf-16")
    )
    assert run.code == 0, run
    assert "3g.20gb: 2" in (tmp_path / "out/openshift/mig-configmap.yaml").read_text()


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [("mig", f"\n# geändert\n{MIG}".encode("latin-1"), "it is not UTF-8"), ("vgpu", b"a:\n\tb: c\n", "a tab")],
    ids=["latin-1", "tab"],
)
def test_the_controller_names_a_file_that_it_cannot_read(tmp_path, kind, content, cause):
    run = openshift(tmp_path, kind, content)
    assert run.code and f"saved.yaml cannot be read: line 2: {cause}" in run.text, run


def test_the_controller_opens_a_token_in_a_vault_and_names_one_that_is_not_utf8(tmp_path):
    secret = VaultSecret(b"password")
    loader = DataLoader()
    loader.set_vault_secrets([("default", secret)])
    (tmp_path / "sealed.tok").write_bytes(VaultLib().encrypt("token\r\n".encode("utf-8-sig"), secret))
    (tmp_path / "wide.tok").write_bytes("token".encode("utf-16"))
    lookup = _text.LookupModule(loader)
    assert lookup.run([f"{tmp_path}/sealed.tok"]) == ["token\r\n"]
    with pytest.raises(AnsibleLookupError, match=r"wide\.tok is not UTF-8"):
        lookup.run([f"{tmp_path}/wide.tok"])
