"""`site` on a node that is killed, whose disk fills, whose mirror fails, or that gets a second play.

A held package lock is in test_driver.py.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import checks, mirrors, plays

CONFIG = "/etc/containerd/config.toml"
NOTE = "# The site's own note.\n"
HOLD = "touch /run/held; until [ -e /run/go ]; do sleep 0.1; done"
# dpkg finds this before the real one, and gets the beginning of one package's files.
SLOW_DPKG_DEB = f"""#!/bin/sh
case "$*" in
--fsys-tarfile*nvidia-kernel-open-dkms*) rm "$0"; /usr/bin/dpkg-deb "$@" | head -c 2048; {HOLD};;
*) exec /usr/bin/dpkg-deb "$@";;
esac
"""
HOLDS_ONCE = f'#!/bin/sh\nrm "$0"\n{HOLD}\n'
HOLDS_WITH_HANDLERS = (
    "[Service]\nExecStartPre=/bin/sh -c 'if grep -rqs nvidia /etc/containerd && rm /root/hold; then " + HOLD + "; fi'\n"
)
# Its trigger runs when the toolkit's own packages are all configured, as that of the initramfs does after a driver's.
WATCHER = f"""
mkdir -p /tmp/watcher/DEBIAN && cd /tmp/watcher/DEBIAN
echo interest-noawait /usr/bin/nvidia-ctk > triggers
printf '#!/bin/sh\\n[ "$1" = triggered ] || exit 0\\n{HOLD}\\n' > postinst && chmod +x postinst
"""


@pytest.fixture
def node(bare):
    node = bare()
    node.write(CONFIG, NOTE.encode() + node.read(CONFIG))
    return node


def await_hold(node, running):
    checks.eventually(lambda: running.done() or node.run("test -e /run/held", check=False).returncode == 0, 180)
    assert not running.done(), running.result()


def kill_at_hold(node):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(plays.play, node, check=False)
        await_hold(node, running)
        node.power_cycle()
        assert running.result().code
    node.run("systemctl is-active containerd")


def status(node, package):
    return node.run(f"dpkg-query -Wf '${{db:Status-Status}}' {package}", check=False).stdout


def assert_fails(node, *causes, **variables):
    run = plays.play(node, check=False, **variables)
    assert run.code and all(cause in run.text for cause in causes), run.output[-3000:]


def assert_whole(node, run):
    assert run.code == 0 and "1 proved" in run.text, run
    assert node.run("dpkg --audit; ls /var/lib/dpkg/updates; apt-get -qq check").stdout == ""
    assert node.run("dpkg --verify $(apt-mark showhold) | grep -v /usr/share/ || true").stdout == ""
    assert {"nvidia-kernel-open-dkms", "nvidia-container-toolkit"} <= set(node.run("apt-mark showhold").stdout.split())
    names = "-name '*.gpu-node-tmp' -o -name '*.dpkg-new' -o -name '*-change.*' -o -name installing.json"
    assert node.run(f"find /etc /usr/src /usr/local {names}").stdout == ""
    assert node.read(CONFIG).decode().startswith(NOTE)


@contextlib.contextmanager
def small_disk(node, *folders):
    """Move folders to a disk of their own. Gives the command that fills it, and makes room afterwards."""
    disk = node.run("mktemp -d /run/disk.XXXX").stdout.strip()
    node.run(f"mount -t tmpfs -o size=32m disk {disk}")
    for folder in folders:
        node.run(f"mkdir -p {folder} && cp -a --parents {folder} {disk} && mount --bind {disk}{folder} {folder}")
    yield f"cat /dev/zero >> {disk}/filler 2>/dev/null || true"
    node.run(f"rm {disk}/filler")


@pytest.mark.covers("rule 4", "interruption")
def test_a_node_that_is_killed_during_dpkg_and_during_the_edit_of_containerd(node):
    node.write("/usr/sbin/dpkg-deb", SLOW_DPKG_DEB, 0o755)
    kill_at_hold(node)
    assert status(node, "nvidia-kernel-open-dkms") == "half-installed"

    # apt may unpack a package before its dependencies.
    node.run("dpkg --purge nvidia-driver-cuda libnvidia-nvvm4; cd /tmp; apt-get download nvidia-driver-cuda")
    node.run("dpkg --unpack /tmp/nvidia-driver-cuda_*.deb && ! apt-get check")
    node.write("/usr/local/sbin/dkms", HOLDS_ONCE, 0o755)
    node.write("/etc/apt/apt.conf.d/path", 'DPkg::Path "/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin";\n')
    kill_at_hold(node)
    assert "half-configured" in (status(node, "nvidia-kernel-open-dkms"), status(node, "linux-headers-$(uname -r)"))

    node.run(WATCHER)
    node.write("/tmp/watcher/DEBIAN/control", "Package: watcher\nVersion: 1\nArchitecture: all\nDescription: x\n")
    node.run("dpkg-deb -b /tmp/watcher && dpkg -i /tmp/watcher.deb")
    kill_at_hold(node)
    assert (status(node, "nvidia-container-toolkit"), status(node, "watcher")) == ("installed", "half-configured")

    node.write("/etc/systemd/system/containerd.service.d/hold.conf", HOLDS_WITH_HANDLERS)
    node.run("touch /root/hold; systemctl daemon-reload")
    before = node.read(CONFIG)
    kill_at_hold(node)
    assert node.read(CONFIG) == before and status(node, "watcher") == "installed"
    assert_whole(node, plays.play(node))


@pytest.mark.extended
def test_a_full_disk(node):
    workload, before = checks.start_workload(node), node.read(CONFIG)
    pid = workload()
    with small_disk(node, "/var/lib/apt/lists") as fill:
        node.run(fill)
        assert_fails(node, "the disk is full at /var/lib/apt/lists.")

    with small_disk(node, "/tmp", "/usr/src") as fill:
        node.write("/etc/dpkg/dpkg.cfg.d/fill", f'pre-invoke=[ "$DPKG_HOOK_ACTION" != unpack ] || {fill}\n')
        assert_fails(node, "/usr/src/nvidia-", "No space left on device")
        node.run("rm /etc/dpkg/dpkg.cfg.d/fill")

    with small_disk(node, "/etc/containerd") as fill:
        node.run(fill)
        assert_fails(node, f"Cannot write {CONFIG}: No space left on device")
        assert node.read(CONFIG) == before and workload() == pid

    assert_whole(node, plays.play(node))
    assert pid and workload() == pid


@pytest.mark.extended
def test_a_failing_mirror(node):
    mirrors.behind_a_proxy(node)
    node.run(f"sed -i 's|file:///srv/lab|{mirrors.DIRECT}|' /etc/apt/sources.list")
    node.write("/etc/apt/apt.conf.d/impatient", 'Acquire::Retries::Delay "false";\n')
    urls = {
        "nvidia_driver_repo_url": mirrors.DIRECT + mirrors.DRIVER,
        "nvidia_toolkit_repo_url": mirrors.DIRECT + mirrors.TOOLKIT,
    }
    packages = node.run("dpkg -l").stdout
    for fault, causes in (
        ("down /distribution/", ("apt could not read every source", "503")),
        ("cut /libcuda1", ("Failed to fetch", "libcuda1")),
    ):
        mirrors.set_fault(node, fault)
        assert_fails(node, *causes, **urls)
        assert node.run("dpkg -l").stdout == packages

    mirrors.set_fault(node, "")
    assert_whole(node, plays.play(node, **urls))
    mirrors.set_fault(node, "down /")
    assert plays.play(node, **urls).changed == 0


@pytest.mark.extended
def test_two_plays_at_once(node):
    """The second looks at a half-installed driver, and then waits for the first. From there on they race."""
    node.write("/etc/dpkg/dpkg.cfg.d/hold", f'pre-invoke=[ "$DPKG_HOOK_ACTION" != configure ] || {{ {HOLD}; }}\n')
    workload = checks.start_workload(node)
    pid = workload()
    waiting = "find /proc/[0-9]*/fd -lname /run/gpu-node/lock 2>/dev/null | wc -l"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(plays.play, node, check=False)
        try:
            await_hold(node, first)
            second = pool.submit(plays.play, node, check=False)
            checks.eventually(lambda: second.done() or int(node.run(waiting).stdout) > 1)
        finally:
            node.run("touch /run/go")
    for running in (first, second):
        assert_whole(node, running.result())
    log = node.run("journalctl --sync; journalctl -o cat -u containerd").stdout
    assert log.count("containerd successfully booted") == 2, "one boot and one restart"
    assert node.read("/var/log/dpkg.log").count(b" configure nvidia-container-toolkit:") == 1
    assert pid and workload() == pid


@pytest.mark.extended
def test_an_uninstall_follows_a_power_cut_in_the_toolkits_install(node):
    node.run(WATCHER)
    node.write("/tmp/watcher/DEBIAN/control", "Package: watcher\nVersion: 1\nArchitecture: all\nDescription: x\n")
    node.run("dpkg-deb -b /tmp/watcher && dpkg -i /tmp/watcher.deb")
    kill_at_hold(node)
    config = "/etc/nvidia-container-runtime/config.toml"
    node.run(f"test -e {config} && touch /run/go")
    assert "edited" not in plays.play(node, playbook="gpunode.provision.uninstall").text
    node.run(f"test ! -e {config} -a ! -e {checks.SPEC}")
