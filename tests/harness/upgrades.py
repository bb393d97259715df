"""Running `upgrade`, and what a node must look like after it, seen without the collection."""

import json
from functools import partial

from lab.packages import driver

from . import checks, plays

OLD, NEW, NEXT_BRANCH = "580.142", "580.178.04", "595.91.07"
DEFAULT = driver.DEFAULT
PLAYBOOK = "gpunode.provision.upgrade"
JOURNAL = "/etc/gpu-node/upgrade.json"
LOG = "/var/log/hooks"
PACKAGES = (
    "dpkg-query -W -f '${db:Status-Abbrev} ${Package} ${Version}\\n' | awk '$1 != \"rc\" && $3 ~ /^[56][0-9][0-9]\\./'"
)

upgrade = partial(plays.play, playbook=PLAYBOOK)


def failure(nodes, *options, **variables):
    run = upgrade(nodes, *options, check=False, **variables)
    assert run.code, run
    return run.text


def hook(folder, name, command):
    path = folder / f"{name}.yml"
    path.write_text(json.dumps([{"name": f"Hook {name}", "ansible.builtin.shell": command}]))
    return {f"nvidia_upgrade_{name}_tasks": str(path)}


def logging_hooks(folder, names=("drain", "patch", "return")):
    """Each notes its name, the loaded module and whether persistenced runs."""
    seen = "$(cat /sys/module/nvidia/version) $(systemctl is-active nvidia-persistenced)"
    hooks = [hook(folder, name, f"echo {name} {seen} >> {LOG}") for name in names]
    return {key: value for each in hooks for key, value in each.items()}


def hook_log(node):
    return node.run(f"cat {LOG}; rm {LOG}", check=False).stdout.splitlines()


def packages(node):
    """The driver's, each with its state, holds included."""
    return set(node.run(PACKAGES).stdout.splitlines())


def loaded(node):
    return node.run("cat /sys/module/nvidia/version").stdout.strip()


def assert_finished(node):
    assert node.run(f"ls -d {JOURNAL} /var/lib/gpu-node-upgrade*", check=False).stdout == ""


def assert_serves(node, version):
    """The module, every package and the spec are of this version, and nothing of an upgrade is left."""
    assert loaded(node) == version
    assert all(line.startswith("hi ") and f" {version}-" in line for line in packages(node)), packages(node)
    assert f"libcuda.so.{version}" in node.read(checks.SPEC).decode()
    assert node.run("systemctl is-active containerd nvidia-persistenced", check=False).stdout.split() == ["active"] * 2
    assert_finished(node)
