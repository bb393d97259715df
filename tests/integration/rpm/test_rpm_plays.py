"""`site`, `upgrade` and `uninstall`, once with dnf and once with zypper, on nodes whose Python is too old."""

import pytest
from harness import checks, plays
from harness.rpm_nodes import STREAM
from harness.upgrades import NEXT_BRANCH, OLD, loaded, upgrade

pytestmark = pytest.mark.extended


def provision(host):
    host.age_python()
    assert "no Python 3.9 or later" in plays.play(host.node, "--check").text
    proved = plays.play(host.node, nvidia_driver_package_version=OLD, nvidia_toolkit_version="1.17.8")
    assert f"{len(host.node.gpus)} proved" in proved.text
    assert plays.play(host.node).changed == 0
    assert_stays(host, OLD)


def assert_stays(host, version):
    host.update_everything()
    assert host.driver_versions() == {version} and loaded(host.node) == version
    assert ("nvidia-container-toolkit", "1.17.8") in host.packages()
    assert f"/usr/lib64/libcuda.so.{version}" in host.node.read(checks.SPEC).decode()


def left_by_uninstall(host, before):
    plays.play(host.node, playbook="gpunode.provision.uninstall")
    return host.configs() ^ before


def test_dnf_with_a_stream_of_the_users(bare):
    host = bare("rocky8")
    host.node.write(STREAM, "[nvidia-driver]\nname=nvidia-driver\nstream=595-dkms\nprofiles=\nstate=enabled\n")
    before = host.configs()
    provision(host)
    host.run(f"grep -x stream=580-open {STREAM}")
    assert left_by_uninstall(host, before) == {"python3.11-3.11.9-1.x86_64"}


def test_zypper_with_an_upgrade_to_the_next_generation(bare):
    host = bare("sles15")
    before = host.configs()
    provision(host)
    upgrade(host.node, nvidia_driver_branch=595)
    assert_stays(host, NEXT_BRANCH)
    assert "G06" not in str(host.packages()) + host.run("zypper locks").stdout

    assert left_by_uninstall(host, before) == {"python311-3.11.9-1.x86_64"}
