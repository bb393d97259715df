"""The guest driver and its licence. The tests share a node, and follow one another."""

import pytest
from harness import plays
from integration.partitions import guest_driver
from integration.partitions.guest_driver import TOKEN, checksum
from lab import Node

pytestmark = pytest.mark.extended

CONFIG = "/etc/nvidia/gridd.conf"
TOKEN_FILE = "/etc/nvidia/ClientConfigToken/client_configuration_token_gpu-node.tok"
BAD_TOKEN = "eyJhbGciOiJSUzI1NiJ9.ZXhwaXJlZC1saWNlbmNl.YmFkLXNpZ25hdHVyZQ"
RUNFILE = guest_driver.runfile()


@pytest.fixture(scope="module")
def node():
    with Node.create("software-guest", "debian12", "t4") as node:
        yield node


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    (folder / "guest driver.bin").write_bytes(RUNFILE)
    (folder / "token.tok").write_text(f"\ufeff{TOKEN}\r\n")
    return folder


def play(node, folder, *options, **overrides):
    variables = {
        "nvidia_vgpu_guest_src": str(folder / "guest driver.bin"),
        "nvidia_vgpu_guest_checksum": f"SHA256:{checksum(RUNFILE).upper()}",
        "nvidia_vgpu_guest_token_file": str(folder / "token.tok"),
        "nvidia_vgpu_guest_gridd": {"lingerinterval": 10},
        "gpu_allow_reboot": True,
    }
    return plays.play(node, *options, **{**variables, **overrides})


def snapshot(node):
    return node.run("find /etc /var/lib /var/cache /opt -type f -printf '%p %T@\\n' | grep -v /lab/ | sort").stdout


def gridd_pid(node):
    return node.run("systemctl show --value -p MainPID nvidia-gridd").stdout


def is_licensed(node):
    return ": Licensed" in node.run("nvidia-smi -q").stdout


def test_a_check_judges_the_controllers_file_and_leaves_nothing(node, folder):
    before = snapshot(node)
    refused = play(node, folder, "--check", check=False, nvidia_vgpu_guest_checksum="0" * 64)
    assert refused.code and f"The checksum of guest driver.bin is sha256:{checksum(RUNFILE)}" in refused.text
    assert "install the vGPU guest driver 580.65.06" in play(node, folder, "--check", "--diff").text
    assert snapshot(node) == before


def test_site_installs_across_a_reboot_proves_a_container_and_keeps_the_token_secret(node, folder):
    node.configure(nouveau="in-use")
    node.write(CONFIG, "\ufeff# Ours\r\nfeaturetype = 0\r\nEnableUI=FALSE")
    run = play(node, folder, "-vvv", "--diff")
    assert is_licensed(node) and "1 proved" in run.text
    # A runfile brings no unit for that daemon.
    assert not [line for line in run.output.splitlines() if "WARNING]" in line and "nvidia-persistenced" not in line]
    assert node.run("cat /sys/module/nvidia/version").stdout.strip() == guest_driver.VERSION
    assert TOKEN.split(".")[1] not in run.output + node.run("journalctl --no-pager").stdout
    assert node.read(CONFIG).decode() == "\ufeff# Ours\r\nFeatureType=1\r\nEnableUI=FALSE\r\nLingerInterval=10\r\n"
    assert node.run(f"stat -c '%a %U' {TOKEN_FILE}").stdout == "600 root\n"
    assert "gpu-node" not in node.run("ls /var/lib").stdout


def test_a_second_run_needs_no_file_and_restarts_nothing(node, folder):
    (folder / "guest driver.bin").unlink()
    pid = gridd_pid(node)
    run = play(node, folder, "-vvv", nvidia_vgpu_guest_token=TOKEN, nvidia_vgpu_guest_token_file="")
    assert run.changed == 0 and "1 proved" in run.text
    assert TOKEN.split(".")[1] not in run.output
    assert gridd_pid(node) == pid


def test_a_bad_token_fails_with_the_daemons_words_and_the_good_one_returns(node):
    result = plays.module(node, "vgpu_guest", token=BAD_TOKEN, license_timeout=1)
    assert result["failed"] and "is Unlicensed" in result["msg"] and "Failed to decode signature" in result["msg"]
    assert not any(part in result["output"] for part in BAD_TOKEN.split("."))
    assert node.read(TOKEN_FILE).decode() == TOKEN
    assert not plays.module(node, "vgpu_guest")["changed"] and is_licensed(node)


def test_settings_that_stop_the_daemon_are_taken_back(node):
    before = node.read(CONFIG)
    result = plays.module(node, "vgpu_guest", gridd={"Unreadable": 1}, license_timeout=0)
    assert result["failed"] and "did not start" in result["msg"] and "were put back" in result["msg"]
    assert node.read(CONFIG) == before and gridd_pid(node) != "0\n"


def test_the_licence_outlasts_a_reboot(node):
    node.reboot()
    result = plays.module(node, "vgpu_guest", token=TOKEN)
    assert not result["failed"] and not result["changed"] and is_licensed(node)


def test_a_node_that_is_set_to_be_unlicensed_is_not_waited_for(node):
    node.write(CONFIG, "FeatureType=0\n")
    node.run("systemctl restart nvidia-gridd")
    result = plays.module(node, "vgpu_guest", license_timeout=1)
    assert not result["failed"] and not result["changed"] and not is_licensed(node)


def test_a_newer_version_is_pending(node):
    newer = guest_driver.deb("580.95.05")
    node.write("/srv/newer", newer)
    result = plays.module(node, "vgpu_guest", src="/srv/newer", checksum=checksum(newer))
    assert not result["failed"] and not result["changed"] and not result["driver_changed"]
    assert "vGPU guest driver 580.95.05 is pending" in result["pending"][0]
