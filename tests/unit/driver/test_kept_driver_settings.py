"""The driver's settings from one run to the next, on a node that has no driver yet."""

import contextlib

import pytest
from ansible_collections.gpunode.provision.plugins.lookup._nvidia_role import by_family
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._core.plan import Plan
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import companions, installed
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import install as driver_install
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import options as driver_options
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.file import software
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import daemons, kmod, roots
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import records, state
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import guards, next_kernel
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import platforms
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.apt import apt
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.apt import sources as apt_sources
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.base import Package
from ansible_collections.gpunode.provision.plugins.module_utils._steps.driver import ARGUMENTS

MIRROR, FINGERPRINT, VERSION = "https://mirror.example/cuda", "AB" * 20, "580.178.04"
CHOSEN = {
    "source": "distribution",
    "packages": ["my-driver-{branch}"],
    "companion_packages": {"dcgm": ["my-dcgm"]},
    "add_repository": False,
    "repo_url": MIRROR,
    "repo_key": "/etc/pki/mirror.asc",
    "repo_key_fingerprint": FINGERPRINT,
    "epel_package": "my-epel",
    "pin": False,
    "persistence_mode": False,
    "secure_boot_check": False,
}


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FOLDER", str(tmp_path / "state"))
    monkeypatch.setattr(apt_sources, "SOURCES", str(tmp_path))
    monkeypatch.setattr(platforms, "this_node", lambda: platforms.Platform("debian", "13", "x86_64"))
    monkeypatch.setattr(guards, "host_gpus", lambda **_options: [])
    monkeypatch.setattr(driver_install.systemd, "booted", lambda: True)
    monkeypatch.setattr(installed, "other_owner", lambda _root: None)
    monkeypatch.setattr(installed, "find", lambda: None)
    monkeypatch.setattr(driver_options, "plan_settings", lambda *_arguments: Plan())
    monkeypatch.setattr(driver_install, "_plan_own", lambda *_arguments: None)


def run(**values):
    request = driver_install.Request.of(
        {**{name: spec.get("default") for name, spec in ARGUMENTS.items()}, **values}, False
    )
    driver_install.plan_and_record(request).apply()
    return request


def settings(request):
    return request.wanted, request.persistence_mode, request.options.signing.check


def stored(tmp_path):
    return "".join(path.read_text() for path in (tmp_path / "state").glob("*"))


def test_every_setting_lasts_until_it_is_empty_or_has_its_default():
    usual = settings(run())
    chosen = settings(run(**CHOSEN))
    assert settings(run()) == chosen != usual
    empty = {name: True if value is False else type(value)() for name, value in CHOSEN.items()}
    run(**{**empty, "source": "auto"})
    assert settings(run()) == usual


def test_the_variables_of_nvidias_role_last_too(monkeypatch):
    monkeypatch.setattr(platforms, "this_node", lambda: platforms.Platform("ubuntu", "24.04", "x86_64"))
    run(family_options=by_family({"nvidia_driver_ubuntu_cuda_repo_baseurl": f"{MIRROR}/ubuntu2404/x86_64"}))
    assert run().wanted.repo_url == MIRROR


def test_new_module_parameters_go_to_the_file_that_was_named():
    records.MODULE_PARAMS.save({"file": "/etc/modprobe.d/mine.conf"})
    assert run(module_params="A=1").options.parameters.path == "/etc/modprobe.d/mine.conf"
    assert run(module_params="A=1", module_file="").options.parameters.path.endswith("gpu-node-nvidia.conf")


def test_neither_consent_nor_a_secret_is_recorded(tmp_path):
    consent = {"allow_reboot": True, "allow_disruption": True}
    run(mok_password="hunter2", proxy="http://a:hunter2@proxy", repo_key=f"{MIRROR}/key?token=hunter2", **consent)
    with pytest.raises(GpuError, match="password"):
        run(repo_url="https://user:hunter2@mirror.example")
    assert "hunter2" not in stored(tmp_path) and "allow" not in stored(tmp_path)
    assert not run().allow_reboot and not run().allow_disruption


def test_a_node_without_the_record_tells_its_mirror_packages_and_pin(tmp_path, monkeypatch):
    source = f"Types: deb\nURIs: {MIRROR}/debian13/x86_64\nSuites: ./\nSigned-By: /key.asc {FINGERPRINT}\n"
    (tmp_path / "gpu-node-driver.sources").write_text(source)
    records.DRIVER.save({"version": VERSION, "source": "nvidia", "packages": ["my-driver-580", "nvidia-fabricmanager"]})
    monkeypatch.setattr(roots.DriverRoot, "library_version", VERSION)
    monkeypatch.setattr(
        apt, "installed", lambda: {"libcuda1": Package("libcuda1", f"{VERSION}-1", held=False, configured=True)}
    )
    for wanted in (run().wanted, run().wanted):
        assert (wanted.repo_url, wanted.repo_key_fingerprint) == (MIRROR, FINGERPRINT)
        assert (wanted.packages, wanted.pin) == (["my-driver-{branch}"], False)


def test_a_damaged_record_is_named():
    records.DRIVER_SETTINGS.save({"settings": {"pin": "no"}})
    with pytest.raises(GpuError, match=r"driver-settings\.json.*pin"):
        run()


def test_a_masked_fabric_manager_is_refused(monkeypatch):
    monkeypatch.setattr(companions.switches, "any_managed", lambda: True)
    monkeypatch.setattr(daemons, "_show", lambda units: {unit: {"LoadState": "masked"} for unit in units})
    with pytest.raises(GpuError, match="is masked"):
        companions.preflight(run().options.beside, None)


@pytest.mark.parametrize(("on_disk", "is_whole"), [((), False), (("next",), True)], ids=["deleted", "new-kernel"])
def test_a_runfiles_module_that_is_only_in_memory_does_not_count(monkeypatch, on_disk, is_whole):
    module = kmod.Module(VERSION, "open")
    monkeypatch.setattr(roots.DriverRoot, "library_version", VERSION)
    monkeypatch.setattr(kmod, "loaded", lambda: module)
    monkeypatch.setattr(kmod, "on_disk", lambda release=None: module if release in on_disk else None)
    monkeypatch.setattr(next_kernel, "release", lambda: "next")
    monkeypatch.setattr(installed, "find", lambda: installed.Driver(installed.DATA_CENTER, VERSION))
    monkeypatch.setattr(installed, "other_owner", lambda: None)
    request = software.Request(installed.DATA_CENTER, None, False, False, check=True, after_switch=False)
    with contextlib.nullcontext() if is_whole else pytest.raises(GpuError, match="has no module for this kernel"):
        assert not software.plan(request).plan.steps


def test_the_package_names_of_a_pending_driver_wait_for_the_upgrade(monkeypatch, tmp_path):
    kept = run(packages=["my-driver-580"]).wanted
    monkeypatch.setattr(installed, "find", lambda: installed.Driver(installed.DATA_CENTER, VERSION))
    staged = run(branch="595", packages=["my-driver-595"], source="distribution", repo_url=MIRROR).wanted
    assert (staged.packages, staged.source) == (kept.packages, kept.source)
    assert "595" not in stored(tmp_path) and MIRROR in stored(tmp_path)
