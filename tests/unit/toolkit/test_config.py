"""The switches in the toolkit's config.toml that say how a container may ask for a GPU."""

import json
import sys

import pytest
import tomlkit
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu.toolkit import ACCEPT_MOUNTS, ACCEPT_VARIABLE
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import wrapper_text
from ansible_collections.gpunode.provision.plugins.module_utils._node.toolkit import config as toolkit_config
from harness import COLLECTIONS
from harness.simulation import Simulation

CONFIG = f"""# ours
#{ACCEPT_MOUNTS} = false
"{ACCEPT_VARIABLE}" = true # why

[nvidia-container-runtime]
mode = 'auto'
"""
STRICT_MOUNTS = toolkit_config.switches("volume-mounts", True)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_keeps_the_rest_of_the_file(mark, newline):
    edited, before = toolkit_config.edit((mark + CONFIG.replace("\n", newline)).encode(), STRICT_MOUNTS)
    assert before == {ACCEPT_MOUNTS: None, ACCEPT_VARIABLE: True}
    expected = CONFIG.replace("true # why\n", f"false # why\n{ACCEPT_MOUNTS} = true\n")
    assert edited.decode() == mark + expected.replace("\n", newline)
    assert toolkit_config.edit(edited, STRICT_MOUNTS) == (edited, {})


@pytest.mark.parametrize("config", [b"", b"[a]\nb = 1", b"a.b = 1\n[c]\n"])
def test_a_new_switch_lands_outside_every_table(config):
    edited = tomlkit.parse(toolkit_config.edit(config, STRICT_MOUNTS)[0])
    assert edited.unwrap() == {**tomlkit.parse(config).unwrap(), **STRICT_MOUNTS}


@pytest.mark.parametrize(("strategy", "strict"), [("auto", None), ("cdi-cri", None), ("envvar", False)])
def test_what_the_runtime_does_anyway_is_not_written(strategy, strict):
    assert toolkit_config.edit(b"", toolkit_config.switches(strategy, strict)) == (b"", {})


def test_strict_allocation_with_envvar_is_refused():
    with pytest.raises(GpuError, match="ignore NVIDIA_VISIBLE_DEVICES"):
        toolkit_config.switches("envvar", True)


@pytest.mark.parametrize(
    ("config", "cause"), [(b"a = ", "not valid TOML: syntax error near line 1"), (b"#" * 70000, "limit of 64 KiB")]
)
def test_a_bad_file_is_refused(config, cause):
    with pytest.raises(GpuError, match=cause):
        toolkit_config.edit(config, STRICT_MOUNTS)


def test_the_wrapper_takes_the_annotations_that_device_plugins_write():
    config = b'[nvidia-container-runtime.modes.cdi]\nannotation-prefixes = ["nvidia.cdi.k8s.io/"]\n'
    cdi = tomlkit.parse(wrapper_text.config(config, ["/etc/cdi"]))["nvidia-container-runtime"]["modes"]["cdi"]
    assert cdi["annotation-prefixes"] == ["nvidia.cdi.k8s.io/", "cdi.k8s.io/"]


@pytest.mark.parametrize("config", [b"", b"[nvidia-container-cli]\n#root = '/x'\nldconfig = '@/sbin/ldconfig'\n[z]\n"])
def test_the_drivers_root_goes_into_its_table(config):
    edited, before = toolkit_config.edit(config, {toolkit_config.DRIVER_ROOT: "/opt/driver"})
    assert before == {toolkit_config.DRIVER_ROOT: None}
    assert tomlkit.parse(edited)["nvidia-container-cli"]["root"] == "/opt/driver"
    assert set(config.splitlines()) <= set(edited.splitlines())


@pytest.mark.parametrize(
    ("fixture", "settings"),
    [("driver-container-2xa100", {toolkit_config.DRIVER_ROOT: "/run/nvidia/driver"}), ("ubuntu-t4", {})],
)
def test_the_runtime_is_pointed_at_a_driver_container_and_otherwise_left_alone(fixture, settings):
    program = f"import json, {toolkit_config.__name__} as requests; print(json.dumps(requests.driver_root(None)))"
    with Simulation(fixture) as node:
        assert json.loads(node.run(f"PYTHONPATH={COLLECTIONS} {sys.executable} -c '{program}'").stdout) == settings
