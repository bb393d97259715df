"""The power goes after containerd's config has been replaced, and before containerd has accepted it."""

import subprocess
from pathlib import Path

import tomllib
from harness import checks, plays

CONFIG = "/etc/containerd/config.toml"
EDIT = {"playbook": str(Path(__file__).parents[1] / "runtime.yml"), "nvidia_runtime_default_handler": "nvidia-cdi"}
DROP_INS = "/etc/systemd/system/containerd.service.d"
MODULE_SUMS = "sha256sum /lib/modules/$(uname -r)/updates/dkms/*"
UNSYNCED = "/etc/containerd/unsynced"
SEEN_AT_BOOT = "/run/config-at-containerd-start"
# The drop-in in /run goes with the power, and the one in /etc stays.
HOLD = "[Service]\nExecStartPre=/bin/sh -c 'touch /run/restart-held; sleep infinity'\n"
WITNESS = f"[Service]\nExecStartPre=-/bin/cp -n {CONFIG} {SEEN_AT_BOOT}\n"


def default_handler(config):
    cri = tomllib.loads(config.decode())["plugins"]["io.containerd.grpc.v1.cri"]
    return cri["containerd"].get("default_runtime_name", "runc")


def traces(node):
    """Return the files that exist only during a change."""
    return node.out("find /etc -name '*containerd-change*' -o -name '*containerd-restore*' -o -name '*.gpu-node-tmp'")


def cut_the_power_during_the_edit(node, folder):
    """Return the config as it was when the power went."""
    words, environment = plays.command(node, folder, **EDIT)
    log = folder / "play.log"
    with (
        log.open("w") as output,
        subprocess.Popen(words, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as play,
    ):
        try:
            held = "timeout 20 sh -c 'until test -e /run/restart-held; do sleep 1; done'"
            while node.run(held, check=False).returncode:
                assert play.poll() is None, log.read_text()
            edited = node.run(f"echo unsynced > {UNSYNCED}; cat {CONFIG}").stdout.encode()
            node.power_off()
            assert play.wait(plays.TIMEOUT) != 0, log.read_text()
        finally:
            play.kill()
    return edited


def test_the_boot_restores_the_old_config_and_a_rerun_converges(node, tmp_path):
    before = node.read(CONFIG)
    node.write("/run/systemd/system/containerd.service.d/hold.conf", HOLD)
    node.write(f"{DROP_INS}/config-witness.conf", WITNESS)
    checks.install_boot_witness(node)
    # The simulated hardware and the witnesses have to outlast the cut. Nothing else is synced for the collection.
    node.run(f"sync {DROP_INS}/*witness.conf && find /var/lib/lab -type f -exec sync {{}} +")
    modules = node.out(MODULE_SUMS)

    edited = cut_the_power_during_the_edit(node, tmp_path)
    assert (default_handler(before), default_handler(edited)) == ("runc", "nvidia-cdi")
    node.power_on()

    assert node.run(f"cat {UNSYNCED}", check=False).stdout == "", "the cut lost nothing, so it proves nothing"
    assert node.read(SEEN_AT_BOOT) == node.read(CONFIG) == before
    assert "The previous config is back in place" in node.out("journalctl -b -u gpu-node-containerd-restore")
    assert traces(node) == ""
    assert node.out("systemctl is-active containerd") == "active"
    assert node.out(MODULE_SUMS) == modules, "the driver that `site` had reported as installed was not on the disk"
    checks.assert_spec_was_right_before_containerd(node)

    assert plays.play(node, **EDIT).changed
    assert node.read(CONFIG) == edited
    assert traces(node) == ""
