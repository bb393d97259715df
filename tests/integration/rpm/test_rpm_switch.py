"""Changing drivers from downloaded files, and work that is cut off inside rpm."""

import pytest
from harness import mirrors
from harness.rpm_nodes import STREAM
from harness.upgrades import NEW, OLD
from lab import repositories
from lab.node import CommandError
from lab.rpm.nvidia import KERNEL_FLAVOUR, OPEN, PROPRIETARY

pytestmark = pytest.mark.extended

NAMES = {
    "alma9": ("kmod-nvidia-open-dkms", "kmod-nvidia-latest-dkms", "nvidia-driver-cuda", "nvidia-driver-cuda-libs"),
    "sles15": (
        *("nvidia-open-driver-G06", f"nvidia-driver-G06-kmp-{KERNEL_FLAVOUR}"),
        *("nvidia-compute-utils-G06", "nvidia-compute-G06"),
    ),
}


@pytest.mark.parametrize("platform", NAMES)
def test_a_downgrade_to_the_other_flavour_and_back_needs_no_repository_and_outlasts_a_power_cut(bare, platform):
    host, (open_module, proprietary, tools, libraries) = bare(platform), NAMES[platform]
    mirrors.behind_a_proxy(host.node)
    host.driver(repo_url=mirrors.DIRECT + mirrors.DRIVER, version=NEW)
    installed = host.packages()

    rollback = f"{repositories.DRIVER}/{'sles15' if platform == 'sles15' else 'rhel9'}/x86_64/{libraries}-{NEW}-*"
    host.run(f"mkdir /srv/gone && mv {rollback} /srv/gone")
    with pytest.raises(CommandError, match=f"(?s)Failed: .*{libraries}"):
        host.fetch(OLD, proprietary, tools, "nvidia-modprobe")
    host.run(f"mv /srv/gone/* {rollback.rpartition('/')[0]}")
    assert host.fetch(OLD, proprietary, tools, "nvidia-modprobe") == {"new": [open_module], "old": [proprietary]}
    assert host.packages() == installed
    host.run("mv /srv/lab /srv/away")

    for need in (open_module, f"{libraries} >= {'3:' * (platform == 'alma9')}{NEW}"):
        host.run(f"rpm -i {host.build('app', f'Requires: {need}')}")
        assert "would also remove app" in host.switch("new", check=False).stderr
        host.run("rpm -e app")
    assert host.packages() == installed

    host.cut_off(libraries, lambda: host.switch("new"))
    assert host.driver_versions() == {OLD, NEW}
    host.switch("old")
    assert host.packages() == installed and host.module() == (NEW, OPEN)
    host.run("rpm --verify --all --nomtime --noconfig")

    host.switch("new")
    assert host.driver_versions() == {OLD} and host.module() == (OLD, PROPRIETARY)
    states = host.core("print(*(each.name for each in managers.native().installed().values() if each.held))")
    assert {tools, libraries} <= set(states.stdout.split())
    assert not host.record("rpm").get("unfinished")
    if host.tool == "dnf":
        host.core("managers.native().select_stream('580-dkms')")
        host.run(f"grep -x stream=580-dkms {STREAM}")
        host.core("managers.native().select_stream(None)")
        host.run(f"test ! -e {STREAM}")


def test_an_install_that_was_cut_off_is_finished(bare):
    host = bare("sles15")
    before = host.packages()
    # The last package of the transaction, so that nothing but our record tells.
    host.cut_off("nvidia-container-toolkit", host.toolkit)
    assert "install container toolkit 1.20.2" in host.toolkit()["changes"]
    assert not host.toolkit()["changed"]
    host.uninstall()
    assert host.packages() == before
    host.run("test ! -e /etc/gpu-node")
