"""The variables of NVIDIA's own driver role keep their meaning, or fail with the name to use."""

import json
import os
import subprocess
import sys

import pytest
from ansible_collections.gpunode.provision.plugins.lookup import _nvidia_role
from ansible_collections.gpunode.provision.plugins.module_utils._arguments.driver import DRIVER
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver import settings
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.request import Wanted
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.selection import Wish
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import platforms
from ansible_collections.gpunode.provision.plugins.plugin_utils._variable_checks import check_names
from harness import COLLECTIONS, ROOT

UBUNTU = platforms.Platform("ubuntu", "22.04", "x86_64")
ROCKY = platforms.Platform("rocky", "9", "aarch64")
U, R = "nvidia_driver_ubuntu_", "nvidia_driver_rhel_"
MIRROR = "https://mirror.example.com/cuda"
CANONICAL = ["nvidia-headless-535", "nvidia-utils-535"]
KEPT = [
    (UBUNTU, {"nvidia_driver_package_state": "Present"}, {"source": "auto", "wish": Wish()}),
    (UBUNTU, {U + "install_from_cuda_repo": "Yes"}, {"source": "nvidia"}),
    (UBUNTU, {U + "install_from_cuda_repo": False, U + "packages_suffix": "-server"}, {"source": "distribution"}),
    (UBUNTU, {U + "branch": 535, R + "branch": "580"}, {"wish": Wish(branch=535)}),
    (UBUNTU, {U + "use_open_kernel_modules": "false"}, {"wish": Wish("proprietary")}),
    (
        UBUNTU,
        {U + "packages": CANONICAL, U + "cuda_package": "cuda-drivers"},
        {"source": "distribution", "packages": CANONICAL, "wish": Wish("proprietary")},
    ),
    (
        UBUNTU,
        {U + "install_from_cuda_repo": True, U + "packages": CANONICAL, U + "cuda_package": "nvidia-open-580"},
        {"source": "nvidia", "packages": ["nvidia-open-580"], "wish": Wish("open")},
    ),
    (UBUNTU, {U + "cuda_repo_baseurl": f"{MIRROR}/ubuntu2204/x86_64"}, {"repo_url": MIRROR}),
    (UBUNTU, {"epel_package": "/e.rpm", "epel_repo_key": "/key"}, {"epel_package": None}),
    (ROCKY, {U + "branch": 535, R + "branch": "580", U + "cuda_keyring_url": MIRROR}, {"wish": Wish(branch=580)}),
    (ROCKY, {R + "cuda_repo_baseurl": f"{MIRROR}/rhel9/sbsa/"}, {"repo_url": MIRROR}),
    (ROCKY, {R + "cuda_repo_gpgkey": f"{MIRROR}/key.pub"}, {"repo_key": f"{MIRROR}/key.pub"}),
    (ROCKY, {"epel_package": "/e.rpm"}, {"epel_package": "/e.rpm"}),
    (ROCKY, {U + "packages": "<undefined>"}, {"packages": []}),
]
REFUSED = [
    (UBUNTU, "nvidia_driver_package_state", "latest", "gpunode.provision.upgrade"),
    (ROCKY, "nvidia_driver_package_state", "absent", "gpunode.provision.uninstall"),
    (UBUNTU, U + "packages_suffix", "", "nvidia_driver_packages"),
    (UBUNTU, U + "packages_suffix", "-server-open", "nvidia_driver_packages"),
    (UBUNTU, U + "cuda_keyring_package", "cuda-keyring_1.1-1_all.deb", "nvidia_driver_repo_key"),
    (UBUNTU, U + "cuda_keyring_url", MIRROR, "nvidia_driver_repo_key"),
    (UBUNTU, U + "cuda_repo_baseurl", f"{MIRROR}/ubuntu2004/x86_64", "nvidia_driver_repo_url"),
    (UBUNTU, U + "install_from_cuda_repo", "maybe", "true or false"),
    (UBUNTU, f"old_{U}cuda_repo_gpgkey_id", "7fa2af80", "apt_key"),
    (UBUNTU, U + "packages", "<undefined>", "Give it a plain value"),
    (ROCKY, "epel_package", "<undefined>", "Give it a plain value"),
    (ROCKY, "epel_repo_key", "/key", "nvidia_driver_epel_package"),
]
NAMES = {name for _platform, variables, _result in KEPT for name in variables} | {row[1] for row in REFUSED}


@pytest.fixture
def wanted(monkeypatch):
    def of(platform, variables, **ours):
        monkeypatch.setattr(platforms, "this_node", lambda: platform)
        defaults = {name: spec.get("default") for name, spec in DRIVER.items()}
        given = {
            **defaults,
            "src": None,
            "remote_src": True,
            "family_options": _nvidia_role.by_family(variables),
            **ours,
        }
        return Wanted.of(settings.of_driver(given))

    return of


@pytest.mark.parametrize(("platform", "variables", "expected"), KEPT)
def test_a_variable_keeps_its_meaning(wanted, platform, variables, expected):
    found = wanted(platform, variables)
    assert {name: getattr(found, name) for name in expected} == expected


@pytest.mark.parametrize(("platform", "name", "value", "instead"), REFUSED)
def test_or_fails_with_the_name_to_use(wanted, platform, name, value, instead):
    with pytest.raises(GpuError, match=f"^{name}.*{instead}"):
        wanted(platform, {name: value})


def test_ours_win_except_over_the_branch_for_one_system(wanted):
    found = wanted(UBUNTU, {U + "packages": CANONICAL, U + "branch": "535"}, packages=["a1"], branch="580")
    assert (found.packages, found.wish) == (["a1"], Wish(branch=535))
    assert wanted(UBUNTU, {U + "install_from_cuda_repo": False}, source="nvidia").source == "nvidia"


def test_on_rhel_a_version_may_name_a_stream(wanted):
    assert wanted(ROCKY, {}, version="535-dkms", branch="515").wish == Wish("proprietary", 535)
    assert wanted(ROCKY, {}, version="580-open").wish == Wish("open", 580)
    assert wanted(ROCKY, {}, version="580.142").wish == Wish(None, 580, "580.142")
    with pytest.raises(GpuError, match="Use nvidia_driver_branch"):
        wanted(ROCKY, {}, version="latest-dkms")


def test_each_variable_reaches_the_module_and_is_documented():
    manual = (ROOT / "docs/reference/migrating.md").read_text()
    assert [name for name in NAMES if name not in _nvidia_role.READ or f"`{name}`" not in manual] == []
    assert check_names(NAMES) == ([], [])


def test_the_lookup_templates_the_plays_variables_and_an_undefined_one_stops_only_its_own_system():
    variables = {U + "branch": "{{ 500 + 35 }}", R + "cuda_repo_baseurl": ["{{ ansible_facts.nobody_gathered }}"]}
    task = ["-m", "debug", "-a", "msg={{ lookup('gpunode.provision._nvidia_role') }}", "-e", json.dumps(variables)]
    argv = [sys.executable, "-m", "ansible.cli.adhoc", "localhost", *task]
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS)}
    printed = subprocess.check_output(argv, env=environment, stdin=subprocess.DEVNULL, text=True)
    found = json.loads(printed.partition("=>")[2])["msg"]
    assert (found["ubuntu"], found["other"]) == ({"branch": "535"}, {})
    assert found["rhel"]["refusal"].startswith(f"{R}cuda_repo_baseurl refers to a variable that is undefined")
