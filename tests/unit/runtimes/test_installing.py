"""What is refused before a runtime is installed, what a check foretells, and what keeps a runtime at an uninstall."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import system
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Failed, Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import lock, records, state, systemd
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import guards
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import managers
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.base import Change, Package
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import installed
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.install import (
    forecast,
    installation,
    record,
)
from ansible_collections.gpunode.provision.plugins.module_utils._node.uninstall import containers, runtime_packages
from ansible_collections.gpunode.provision.plugins.module_utils._steps import runtimes

DEFAULTS = {name: spec.get("default") for name, spec in runtimes.ARGUMENTS.items()}


class Machine:
    """A node with no runtime, which is also its own package manager."""

    FINISH_COMMAND = "dpkg --configure -a"

    def __init__(self, monkeypatch, folder):
        self.set, self.folder = monkeypatch.setattr, folder
        self.offers, self.along, self.going, self.present, self.names, self.needing = {}, {}, set(), {}, [], []
        self.runs("debian", "13")
        self.set(state, "FOLDER", str(folder / "records"))
        self.set(lock, "PATH", str(folder / "lock"))
        self.set(managers, "native", lambda: self)
        self.set(installed, "names", lambda: self.names)
        self.set(systemd, "booted", lambda: True)
        self.set(systemd, "UNIT_FOLDER", str(folder))
        self.set(installation.containerd, "DEFAULT_CONFIG", str(folder / "config.toml"))
        self.set(installation.docker, "DEFAULT_CONFIG", str(folder / "daemon.json"))
        self.set(forecast.podman, "CONFIGS", (str(folder / "containers.conf"),))
        for module, name in (
            (installation.containerd, "find"),
            (installation.containerd, "distribution"),
            (installation.docker, "find"),
            (installation.owner, "find"),
            (runtimes.allocation, "has_kubelet"),
        ):
            self.set(module, name, lambda *_arguments: None)
        self.set(guards.legacy_hook, "containers", list)
        self.set(installation.processes, "containers", list)

    def runs(self, name, release):
        self.set(system, "os_release", lambda: {"ID": name, "VERSION_ID": release})

    def installed(self):
        return {name: Package(name, version) for name, version in self.present.items()}

    def half_installed(self):
        return []

    def available(self, name):
        return [self.offers[name]] if name in self.offers else []

    def dependents(self, _names):
        return self.needing

    def rehearse(self, choose):
        coming = {**{name: self.offers[name] for name in choose(self.available)}, **self.along}
        return Change([Package(*each) for each in coming.items()], self.going)

    def check(self, **given):
        return runtimes.run({**DEFAULTS, "bundle": b"", **given}, True)

    def was_given(self, name, *packages, stage=record.DONE):
        self.names.append(name)
        self.present.update(dict.fromkeys(packages, "1-1"))
        record.put(name, {"stage": stage, "packages": list(packages), "named": [], "versions": {name: "26.1"}})


@pytest.fixture
def node(monkeypatch, tmp_path):
    return Machine(monkeypatch, tmp_path)


def test_a_node_without_a_runtime_is_told_what_it_can_get(node):
    assert "set nvidia_runtime_install to containerd, docker or podman." in node.check()["notes"][0]
    assert node.check(manage=["none"])["notes"] == []
    node.runs("rocky", "9.6")
    assert "set nvidia_runtime_install to podman." in node.check()["notes"][0]
    node.names = ["containerd"]
    assert node.check()["notes"] == []


@pytest.mark.parametrize(
    ("system_id", "release", "name", "message"),
    [
        ("rocky", "9.6", "docker", "rocky 9, whose own repositories do not have Docker"),
        ("rhel", "10.0", "containerd", "rhel 10, whose own repositories do not have containerd"),
        ("amzn", "2023", "podman", "set nvidia_runtime_install to containerd or docker"),
        ("arch", "", "docker", "cannot install Docker"),
        ("sles", "15.6", "docker", "offers the package docker, which sles 15 has in the Containers module"),
    ],
)
def test_a_system_that_lacks_it_is_refused_by_name(node, system_id, release, name, message):
    node.runs(system_id, release)
    with pytest.raises(Refused, match=message):
        node.check(install=name)


@pytest.mark.parametrize("manage", [["none"], ["podman"], ["docker", "none"]])
def test_a_runtime_that_would_not_be_set_up_is_refused_also_by_an_earlier_choice(node, manage):
    with pytest.raises(Refused, match="nvidia_runtime_manage"):
        node.check(install="docker", manage=manage)
    records.RUNTIME_SETTINGS.save({"settings": {"manage": manage}})
    with pytest.raises(Refused, match="nvidia_runtime_manage"):
        node.check(install="docker")


@pytest.mark.parametrize(
    ("version", "message"), [("3.4.4+ds1-1", "Install 4.1 or later"), ("5.5.2-1", "cdi_spec_dirs")]
)
def test_a_podman_that_would_not_find_the_spec_is_refused(node, version, message):
    node.offers = {"podman": version}
    with pytest.raises(Refused, match=message):
        node.check(install="podman")


@pytest.mark.parametrize(
    ("version", "cdi", "last"),
    [("20.10.24+dfsg1-1", False, "reload Docker"), ("26.1.5-9", True, "restart docker.service")],
)
def test_a_check_names_the_packages_and_the_set_up_of_docker_and_its_containerd(node, version, cdi, last):
    node.offers, node.along = {"docker.io": version, "docker-cli": version}, {"containerd": "1.7.24~ds1-6"}
    result = node.check(install="docker")
    assert f"containerd=1.7.24~ds1-6, docker-cli={version}, docker.io={version}" in result["changes"][0]
    assert (result["changes"][-1], result["runtimes"]["docker"]["cdi"]) == (last, cdi)
    assert (result["configured"], result["handlers"]) == (True, ["nvidia", "nvidia-cdi", "runc"])
    assert len(result["diff"]) == len(result["changes"])
    alone = node.check(install="docker", manage=["docker"])
    assert (alone["configured"], alone["runtimes"]["docker"]["configured"]) == (False, True)
    assert not (node.folder / "records").exists()


def test_a_config_that_the_node_has_already_is_judged_first(node):
    node.offers = {"containerd": "1.7.24-6", "docker.io": "26.1.5-9"}
    (node.folder / "config.toml").write_text('disabled_plugins = ["cri"]\n')
    (node.folder / "daemon.json").write_text('{"runtimes": {"nvidia": {"path": "/opt/other"}}}')
    with pytest.raises(Refused, match="nvidia_runtime_enable_cri"):
        node.check(install="containerd")
    assert node.check(install="containerd", enable_cri=True)["configured"]
    with pytest.raises(Refused, match="somebody else's"):
        node.check(install="docker")


def test_an_install_removes_nothing_and_unmasks_nothing(node):
    node.offers, node.going = {"docker.io": "26.1.5-9"}, {"containerd.io"}
    with pytest.raises(Refused, match=r"would remove containerd\.io"):
        node.check(install="docker")
    (node.folder / "docker.service").symlink_to("/dev/null")
    with pytest.raises(Refused, match="is masked"):
        node.check(install="docker")


def test_a_reload_or_an_upgrade_under_containers_needs_consent(node):
    node.offers, node.along = {"docker.io": "26.1.5-9"}, {"containerd": "1.7.24-6"}
    node.present, node.names = {"containerd": "1.3.0-1"}, ["containerd"]
    node.set(installation.processes, "containers", lambda: ["shim"])
    with pytest.raises(Refused, match=r"would upgrade containerd.*gpu_allow_disruption"):
        node.check(install="docker")
    node.set(guards.legacy_hook, "containers", lambda: ["0123456789ab"])
    with pytest.raises(Refused, match="Installing Docker reloads systemd"):
        node.check(install="docker")
    assert node.check(install="docker", allow_disruption=True)["changed"]


def test_docker_is_refused_where_it_would_stop_containerd(node):
    node.runs("sles", "15.6")
    node.offers, node.along = {"docker": "28.3.3_ce-150000.1"}, {"containerd": "1.7.27-1"}
    assert not node.check(install="docker")["configured"]
    node.set(installation.containerd, "find", lambda: SimpleNamespace(pid=7))
    with pytest.raises(Refused, match=r"starting Docker stops containerd\.service"):
        node.check(install="docker")


def test_a_failed_download_leaves_no_claim(node):
    def install(specs, note):
        note({"podman"}, specs)
        assert record.load()["podman"]["packages"] == ["podman"]
        raise Failed("no route")

    node.offers, node.update, node.install = {"podman": "5.4.2-1"}, list, install
    with pytest.raises(Failed, match="no route"):
        runtimes.run({**DEFAULTS, "bundle": b"", "install": "podman"}, False)
    assert not records.INSTALLED_RUNTIMES.exists()


def test_a_runtime_stays_while_it_is_needed_or_its_containers_cannot_be_told(node):
    def unreadable(_name):
        raise Failed("It is not running.")

    node.was_given("containerd", "containerd", "runc")
    node.set(containers, "of", unreadable)
    assert "cannot be told" in runtime_packages.plan(False).warnings[0]
    node.set(containers, "of", lambda _name: set())
    node.needing = ["docker.io"]
    kept = runtime_packages.plan(False)
    assert "needed by docker.io" in kept.warnings[0]
    assert not kept.steps
    node.needing = []
    node.set(containers, "of", unreadable)
    record.set_stage("containerd", record.REMOVING)
    node.set(runtime_packages.processes, "running", lambda: [SimpleNamespace(name="containerd")])
    assert "cannot be told" in runtime_packages.plan(False).warnings[0]
    node.set(runtime_packages.processes, "running", list)
    assert runtime_packages.plan(False).steps[0].summary.startswith("remove containerd (containerd)")


def test_a_runtime_that_has_replaced_ours_is_not_ours(node):
    node.was_given("docker", "docker.io", "iptables")
    del node.present["docker.io"]
    runtime_packages.plan(False).apply()
    assert not records.INSTALLED_RUNTIMES.exists()


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("podman", ".local/share/containers/storage/overlay-containers/containers.json"),
        ("podman", "scratch/ada/vfs-containers/volatile-containers.json"),
        ("docker", ".local/share/docker/containers/abc/config.v2.json"),
    ],
)
def test_rootless_containers_count(node, name, path):
    home = node.folder / "home"
    node.set(containers, "_homes", lambda: {("ada", 1000): str(home)})
    node.set(containers, "STORAGE", ())
    node.set(containers, "DOCKER_DATA", str(node.folder / "docker"))
    assert containers.of(name) == set()
    moved = '[storage]\ngraphroot = "$HOME/scratch/${USER}"\n'
    for file, text in ((path, json.dumps([{"id": "abc"}])), (".config/containers/storage.conf", moved)):
        (home / file).parent.mkdir(parents=True)
        (home / file).write_text(text)
    assert containers.of(name) == {"abc"}


def test_finishing_an_install_upgrades_nothing_that_is_whole(node):
    node.offers = {"docker.io": "28.0-1", "docker-cli": "28.0-1"}
    node.was_given("docker", "docker.io", stage=record.INSTALLING)
    asked = []
    node.update, node.install = list, lambda names, note: asked.extend(names)
    node.set(installation.durability, "flush_system", list)
    installation.plan({**DEFAULTS, "manage": []}, True)[0].steps[0].action()
    assert asked == ["docker-cli"]


def test_a_half_installed_runtime_under_containers_needs_consent(node):
    node.was_given("docker", "docker.io", stage=record.INSTALLING)
    node.half_installed = lambda: ["docker.io"]
    guards.before_changing_packages("Installing", False)
    node.set(installation.processes, "containers", lambda: ["a shim"])
    with pytest.raises(Refused, match="gpu_allow_disruption"):
        guards.before_changing_packages("Installing", False)


def test_docker_does_not_bring_a_second_containerd(node):
    node.offers, node.along = {"docker.io": "26.1.5-1"}, {"containerd": "1.7.24-1"}
    node.set(installation.containerd, "distribution", lambda: "K3s")
    assert "containerd" in installation.plan({**DEFAULTS, "manage": [], "install": "docker"}, True)[1]
    node.set(installation.containerd, "find", lambda *_arguments: SimpleNamespace(pid=1))
    with pytest.raises(Refused, match="has one of its own"):
        node.check(install="docker")
