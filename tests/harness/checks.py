"""Observations of a lab node that do not rely on the collection."""

import time

import yaml

SPEC = "/var/run/cdi/nvidia.yaml"
WATCHED = (
    "/etc /usr /var/lib/dpkg /var/lib/apt /var/cache/apt /run/cdi /run/gpu-node /dev/nvidia* /dev/char /root /home"
)
# On a real node these belong to udev and GRUB, so they stay even when empty.
USUAL_FOLDERS = ("/etc/udev", "/etc/udev/rules.d", "/etc/default/grub.d")
# A cache that ldconfig writes in no fixed order.
PLACES = "/etc /usr/local /usr/lib/systemd/system /boot/grub ! -name ld.so.cache"


def configs(node):
    """Every config with its mode and content, and every package with its state."""
    files = f"find {PLACES} -printf '%p %y %m %l\\n'; find {PLACES} -type f -exec sha256sum {{}} +"
    packages = "dpkg-query -W -f '${Package} ${db:Status-Abbrev}\\n' | grep -v ^linux-headers-[0-9]"
    lines = node.run(f"{files}; {packages}").stdout.splitlines()
    return {line for line in lines if line.split()[0] not in USUAL_FOLDERS}


def fingerprint(node):
    """Every file that a play could touch, the loaded modules, and the processes of the services."""
    files = f"find {WATCHED} -xdev ! -type d ! -path /run/gpu-node/lock -printf '%p %i %s %T@ %m\\n' 2>/dev/null | sort"
    services = "systemctl show -p Id,MainPID,UnitFileState containerd nvidia-persistenced nvidia-fabricmanager gpu-node"
    return set(node.run(f"{files}; ls /sys/module; {services}").stdout.splitlines())


def spec_of(node):
    return yaml.safe_load(node.read(SPEC))


def offered(node):
    """The UUIDs in the spec; none if there is no spec."""
    if node.run(f"test -f {SPEC}", check=False).returncode:
        return set()
    return {device["name"] for device in spec_of(node)["devices"] if device["name"][:4] in ("GPU-", "MIG-")}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.2)


def install_boot_witness(node):
    """Have containerd's unit copy the spec that exists at the moment it starts."""
    node.write(
        "/etc/systemd/system/containerd.service.d/witness.conf",
        f"[Service]\nExecStartPre=-/bin/cp -n {SPEC} /run/spec-at-containerd-start\n",
    )
    node.run("systemctl daemon-reload")


def assert_spec_was_right_before_containerd(node):
    seen = node.run("cat /run/spec-at-containerd-start", check=False).stdout
    assert seen, "containerd started with no spec"
    assert seen == node.read(SPEC).decode()
    assert offered(node) == {device["uuid"] for gpu in node.gpus for device in gpu["mig_devices"] or [gpu]}
    assert "/dev/nvidia-uvm" in seen


def start_workload(node):
    """Start a container, and give a function that tells its pid while it runs."""
    # A first process with no handler ignores SIGTERM, and a shutdown would wait 90 seconds for it.
    node.run(
        "mkdir -p /srv/workload/bin && cp /bin/busybox /srv/workload/bin/sh && ln -sf sh /srv/workload/bin/sleep && "
        "ctr run --detach --null-io --rootfs /srv/workload workload /bin/sh -c 'trap exit TERM; /bin/sleep 3600 & wait'"
    )

    def pid():
        return node.run('ctr tasks list | awk \'$1 == "workload" && $3 == "RUNNING" {print $2}\'').stdout.strip()

    return pid


def remote_calls(node):
    """Each module call is one sudo."""
    return node.run("journalctl --sync; journalctl -o cat -t sudo").stdout.count("COMMAND=")


def install_empty_package(node, name):
    node.write(f"/tmp/{name}/DEBIAN/control", f"Package: {name}\nVersion: 1\nArchitecture: all\nDescription: x\n")
    node.run(f"dpkg-deb -b /tmp/{name} && dpkg -i /tmp/{name}.deb")


def install_by_hand(node, version, package="nvidia-open", load=True):
    """As NVIDIA's guide has it, with a source file and a key of the user's own."""
    folder = node.host_vars()["nvidia_driver_repo_url"] + "/debian13/x86_64"
    node.run(f"cp {folder.removeprefix('file://')}/*.pub /usr/share/keyrings/cuda.asc")
    node.write("/etc/apt/sources.list.d/cuda.list", f"deb [signed-by=/usr/share/keyrings/cuda.asc] {folder}/ /\n")
    node.write("/etc/apt/preferences.d/site", f"Package: /./\nPin: version {version}-*\nPin-Priority: 900\n")
    node.run(f"apt-get update && apt-get install -y linux-headers-amd64 {package} && rm /etc/apt/preferences.d/site")
    if load:
        node.run("modprobe nvidia")
