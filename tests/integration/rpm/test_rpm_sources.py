"""Where packages come from: each distribution's own, EPEL, mirrors, proxies, and the user's files."""

import json

import pytest
from harness import mirrors
from harness.upgrades import NEW, NEXT_BRANCH, OLD
from lab import keys, repositories
from lab.packages import vgpu
from lab.rpm import repositories as rpm_repositories
from lab.rpm.nvidia import OPEN, PROPRIETARY

pytestmark = pytest.mark.extended


def names(host):
    return {name for name, _version in host.packages()}


@pytest.mark.parametrize(
    ("platform", "module", "builds"),
    [
        ("alma9", "nvidia-open-kmod", False),
        ("amzn2023", "kmod-nvidia-open-dkms", True),
        ("rhel10", "kmod-nvidia-open-580", False),
        ("sles15", "nvidia-open-driver-G06-signed", False),
    ],
)
def test_the_distributions_own_driver(bare, platform, module, builds):
    host = bare(platform, "8xa100" if builds else "t4")
    if platform == "rhel10":
        assert "Extensions and Supplementary" in host.refusal("driver", source="distribution")
        host.node.write("/etc/yum.repos.d/extensions.repo", rpm_repositories.entry("rhel-extensions"))
    before = host.configs()
    host.driver(source="distribution", version=OLD if platform == "sles15" else None)
    if platform == "sles15":
        host.fetch(NEW, next(name for name in names(host) if name.startswith(module)), "nvidia-compute-utils-G06")
        host.switch("new")
        assert len([name for name, _version in host.packages() if name.startswith(module)]) == 1
        host.switch("old")
    assert host.module() == (OLD if platform == "sles15" else NEW, OPEN)
    assert any(name.startswith(module) for name in names(host)) and ("dkms" in names(host)) == builds
    assert ("nvidia-fabricmanager" in names(host)) == builds
    assert not host.driver()["changed"]
    host.uninstall()
    assert host.configs() ^ before == set()


def test_rhel_10_has_no_streams_no_epel_package_and_no_known_fingerprint(bare):
    host = bare("rhel10", "v100")
    before = host.configs()
    assert "Set nvidia_driver_repo_key_fingerprint" in host.refusal("driver", repo_key_fingerprint=None)
    unsigned = host.build("epel-release")
    assert "Cannot add EPEL" in host.modules.fails("gpu_driver", **host.repository("driver"), epel_package=unsigned)

    # The lab's folder and key stand for Fedora's.
    fedora = f"platforms.EPEL_URL = 'file://{rpm_repositories.EPEL}'\nplatforms.EPEL_KEYS['10'] = {{!r}}\n"
    provide = fedora + "managers.native().provide_dkms('epel-release')"
    assert "does not have the key" in host.core(provide.format("0" * 40), check=False).stderr
    host.core(provide.format(keys.signing_key("distribution").fingerprint))
    assert "epel-release" in names(host)

    host.driver()
    assert host.module() == (NEW, PROPRIETARY) and host.run("ls /etc/dnf/modules.d").stdout == ""
    host.uninstall()
    assert host.configs() ^ before == set()


@pytest.mark.parametrize("platform", ["amzn2023", "sles15"])
def test_keys_are_checked_and_everything_comes_through_the_proxy(bare, platform):
    host, toolkits, drivers = bare(platform), keys.signing_key("toolkit"), keys.signing_key("driver")
    mirrors.behind_a_proxy(host.node)
    host.node.write("/srv/both keys.asc", "\ufeff" + (drivers.public + toolkits.public).replace("\n", "\r\n"))
    both = {"repo_key": "/srv/both keys.asc"}
    assert f"does not have the key {'A' * 40}" in host.refusal("toolkit", repo_key_fingerprint="A" * 40)
    assert "is not signed by the key" in host.refusal("toolkit", **both, repo_key_fingerprint=drivers.fingerprint)
    assert "On offer: 1.20.2, 1.20.0, 1.17.8" in host.refusal("toolkit", version="1.19.0")

    tunnelled = {"repo_url": f"https://mirror.test{mirrors.TOOLKIT}", "proxy": mirrors.PROXY}
    assert "On offer: 1.20.2, 1.20.0, 1.17.8" in host.refusal("toolkit", **tunnelled, version="1.19.0")
    assert "CONNECT mirror.test:443" in mirrors.passed_on(host.node)

    url = f"http://mirror.test{mirrors.TOOLKIT}"
    wrong = host.refusal("toolkit", **both, repo_url=url, proxy=mirrors.PROXY.replace("ops", "other"))
    assert "cannot be read" in wrong and mirrors.SECRET not in wrong
    result = host.toolkit(**both, repo_url=url, proxy=mirrors.PROXY)
    assert all(part in requests for requests in [mirrors.passed_on(host.node)] for part in ("repomd.xml.asc", ".rpm"))
    assert mirrors.SECRET not in json.dumps(result)
    # The journal also keeps the command line of the proxy itself.
    search = f"journalctl -o cat | grep -rF --exclude-dir=journal {mirrors.SECRET} - /etc /var/log /var/cache /tmp"
    assert host.run(search, check=False).stdout == ""
    assert drivers.fingerprint[-8:].lower() not in host.run("rpm -qa").stdout

    # dnf goes by the package's signature, and zypper already by that of the index.
    folder = f"{repositories.DRIVER}/{platform}/x86_64"
    host.run(f"rpmsign --delsign {folder}/nvidia-modprobe-* && rm -r {folder}/repodata && createrepo_c {folder}")
    assert "is not signed" in host.modules.fails("gpu_driver", **host.repository("driver"))
    assert host.driver_versions() == set()


def test_somebody_elses_repository_stream_and_locks_stay_theirs(bare):
    host, folder = bare("alma9"), f"{repositories.DRIVER}/rhel9/$basearch"
    entry = f"[cuda]\r\nbaseurl = file://{folder}/\r\ngpgcheck=1\r\ngpgkey=file://{folder}/D42D0685.pub\r\n"
    host.node.write("/etc/yum.repos.d/cuda.repo", entry)
    host.run(f"rpm --import {repositories.DRIVER}/rhel9/x86_64/D42D0685.pub")
    host.run("dnf -y install python3-dnf-plugin-versionlock make && dnf -y module enable nvidia-driver:580-open")
    host.node.write("/etc/dnf/plugins/versionlock.list", "# Mine.\n0:make-4.3-1.*")
    before = host.configs()
    assert NEXT_BRANCH not in host.run("dnf -q repoquery nvidia-driver-cuda").stdout

    host.driver(branch="595", pin=False)
    assert host.driver_versions() == {NEXT_BRANCH}
    host.run("test ! -e /etc/yum.repos.d/gpu-node-driver.repo && dnf -q module list --enabled | grep 595-open")
    assert not host.driver()["changed"]
    host.driver(pin=True)
    assert f"nvidia-driver-cuda-3:{NEXT_BRANCH}" in host.run("dnf versionlock list").stdout

    host.run(f"rpm -i {host.build('app', 'Requires: nvidia-driver-cuda-libs')}")
    assert "not the driver's: app" in host.modules.fails("_gpu_uninstall", layers=["driver"])
    host.run("rpm -e app")
    host.uninstall()
    assert host.configs() ^ before == set()


def test_adopting_a_driver_installs_nothing_and_needs_no_repository(bare):
    host = bare("amzn2023")
    host.driver(pin=False)
    host.run("rm -r /etc/gpu-node/driver.json /etc/yum.repos.d/*")
    before = host.packages()
    assert "lacks python3-dnf-plugin-versionlock" in host.modules.succeeds("gpu_driver", pin=True)["warned"]
    assert host.packages() == before


@pytest.mark.parametrize("platform", ["alma9", "sles15"])
def test_a_held_lock_is_waited_for_but_not_for_ever(bare, platform):
    host = bare(platform)
    slow = host.build("slow", tail="%post\ntouch /run/begun; until [ -e /run/go ]; do sleep 0.1; done")
    command = "dnf -y install" if host.tool == "dnf" else "zypper -n install --allow-unsigned-rpm"
    host.run(f"systemd-run {command} {slow}; timeout 60 sh -c 'until [ -e /run/begun ]; do sleep 0.1; done'")
    install = "manager = managers.native()\nassert manager.is_busy()\nmanager.update()\nmanager.install(['make'])"
    impatient = host.core(f"packages.LOCK_WAIT = 1\n{install}", check=False)
    assert "Another package manager has been at work for more than 1 s" in impatient.stderr
    host.core(f"os.system('(sleep 2; touch /run/go) &')\n{install}\nassert not manager.is_busy()")
    assert {"slow", "make"} <= names(host)


def test_the_vgpu_managers_package_and_a_runfile(bare):
    host = bare("alma9", "2xa100")
    before = host.configs()

    def given(path):
        return {"src": path, "checksum": host.run(f"sha256sum {path}").stdout[:64]}

    host.modules.succeeds("vgpu_manager", **given(rpm_repositories.MANAGER))
    host.run("rpm -q NVIDIA-vGPU-rhel && systemctl is-active nvidia-vgpu-mgr")
    assert not host.modules.succeeds("vgpu_manager", **given(rpm_repositories.MANAGER))["changed"]
    host.uninstall()
    assert host.configs() ^ before == set()

    host.run("dnf -y install epel-release")
    host.driver(**given(vgpu.DATA_CENTER_RUNFILES[OLD]))
    assert host.module() == (OLD, OPEN) and {"kernel-devel", "gcc", "dkms"} <= names(host)
