"""A lab node on which containerd_runtime can be run quickly, and ways to look at it that do not use the product."""

import base64
import io
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import ansible
import tomllib
from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle
from lab import write_inventory

REPOSITORY = Path(__file__).resolve().parents[3]
CORPUS = REPOSITORY / "tests/fixtures/containerd"
PLATFORMS = {"1.6": "debian12", "1.7": "debian13", "2.1": "ubuntu2404"}
CONFIG = "/etc/containerd/config.toml"
DROP_IN = "/etc/containerd/conf.d/zz-gpu-node.toml"
BINARIES = {"nvidia": "/usr/bin/nvidia-container-runtime", "nvidia-cdi": "/usr/local/bin/nvidia-container-runtime.cdi"}
MODULE = "ansible_collections.gpunode.provision.plugins.modules.containerd_runtime"
BY_HAND = f"env PYTHONPATH=/opt/rig python3 -m {MODULE}"
OVERRIDE = "/etc/systemd/system/containerd.service.d/test.conf"

SNAPSHOT = """
import json, os, subprocess
found = {}
for top in ("/etc/containerd", "/etc/gpu-node", "/etc/systemd/system", "/tmp"):
    for folder, folders, names in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + names):
            info = os.lstat(path)
            content = open(path, "rb").read().decode("latin-1") if os.path.isfile(path) else None
            found[path] = [content, oct(info.st_mode), info.st_uid, info.st_mtime_ns if content is not None else 0]
print(json.dumps(found))
"""


class Rig:
    by_hand = BY_HAND

    def __init__(self, node, release):
        self.node = node
        self.release = release
        node.keep_channel()
        self.bundle = base64.b64encode(_bundle.build()).decode()
        node.write("/opt/rig.tar", _module_archive())
        node.run("mkdir /opt/rig && tar -xf /opt/rig.tar -C /opt/rig && touch /opt/rig/ansible/__init__.py")
        # daemon_log needs this level, whatever a config says.
        unit = "[Service]\nExecStart=\nExecStart=/usr/bin/containerd --log-level info\n"
        node.write("/etc/systemd/system/containerd.service.d/log.conf", unit)
        node.run("systemctl daemon-reload")
        for binary in BINARIES.values():
            node.write(binary, '#!/bin/sh\nexec runc "$@"\n', 0o755)

    def arguments(self, check_mode=False, **arguments):
        internal = {"bundle": self.bundle, "_ansible_check_mode": check_mode, "_ansible_diff": True}
        return json.dumps({"ANSIBLE_MODULE_ARGS": {**arguments, **internal}})

    def command(self):
        """A shell command that runs the module with its defaults."""
        self.node.write("/opt/rig/arguments.json", self.arguments())
        return f"{self.by_hand} /opt/rig/arguments.json"

    def module(self, **arguments):
        """Run the module by hand, which saves the two seconds that Ansible takes to start."""
        output = self.node.run(self.by_hand, input=self.arguments(**arguments), check=False)
        assert output.stdout.strip().startswith("{"), output.stdout + output.stderr
        return {"failed": False, **json.loads(output.stdout)}

    def succeeds(self, **arguments):
        result = self.module(**arguments)
        assert not result["failed"], result["msg"]
        return result

    def refuses(self, **arguments):
        """The message of a refusal that is the same in check mode, and that leaves files and daemon as they were."""
        before = self.snapshot(), self.pid()
        predicted, result = self.module(check_mode=True, **arguments), self.module(**arguments)
        assert result["failed"], result
        assert predicted.get("msg") == result["msg"]
        assert (self.snapshot(), self.pid()) == before
        return result["msg"]

    def ansible(self, folder, *options):
        """Run the module through Ansible, SSH and sudo. Returns all output."""
        write_inventory(folder / "hosts.yml", [self.node])
        argv = [sys.executable, "-m", "ansible", "adhoc", "all", "--become", "-i", folder / "hosts.yml", *options]
        return subprocess.run(
            [*argv, "-m", "gpunode.provision.containerd_runtime"],
            env={**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(REPOSITORY / ".cache/collections")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        ).stdout

    def install(self, case, start=True):
        """Make a corpus case the node's config. The daemon is stopped afterwards unless `start`."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            archive.add(CORPUS / case, ".")
        self.node.write("/opt/rig/case.tar", buffer.getvalue())
        self.node.run(
            "systemctl stop containerd; systemctl reset-failed; set -e;"
            "rm -rf /etc/containerd /etc/gpu-node; mkdir /etc/containerd; cd /etc/containerd;"
            "tar --no-same-owner -xf /opt/rig/case.tar;"
            "echo '{}' | tee cri-base.json > base-runtime-spec.json;" + ("systemctl start containerd" if start else "")
        )

    def override_unit(self, text):
        self.node.write(OVERRIDE, text)
        self.node.run("systemctl daemon-reload")

    def text(self, path=CONFIG):
        return self.node.read(path).decode()

    def snapshot(self):
        """Content, mode, owner and time of everything in the folders that the module may write to."""
        return json.loads(self.node.run("python3 -", input=SNAPSHOT).stdout)

    def contents(self):
        return {path: facts[:3] for path, facts in self.snapshot().items()}

    def pid(self):
        return int(self.node.run("systemctl show --value --property=MainPID containerd").stdout)

    def dump(self, path=CONFIG):
        command = f"file={path}; test -e $file || file=/dev/null; containerd --config $file config dump"
        return tomllib.loads(self.node.run(command).stdout)

    def cri(self, dump=None):
        name = "io.containerd.cri.v1.runtime" if self.release == "2.1" else "io.containerd.grpc.v1.cri"
        return (dump or self.dump())["plugins"].get(name, {})

    def handlers(self):
        return self.cri()["containerd"]["runtimes"]

    def daemon_log(self):
        """What the running daemon logged about its CRI config as it started."""
        script = (
            "ctr plugins ls id==cri | grep -qw ok && journalctl --sync && journalctl --output=cat --all "
            "_SYSTEMD_INVOCATION_ID=$(systemctl show --value --property=InvocationID containerd)"
            "| grep -iE 'start(ing)? cri plugin'"
        )
        return self.node.run(script).stdout

    def wait_for(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while self.node.run(condition, check=False).returncode:
            assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
            time.sleep(0.1)


def _module_archive():
    package = Path(ansible.__file__).parent
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in ("release.py", "module_utils"):
            archive.add(package / name, f"ansible/{name}", filter=_sources_only)
        archive.add(REPOSITORY / "plugins", "ansible_collections/gpunode/provision/plugins", filter=_sources_only)
    return buffer.getvalue()


def _sources_only(entry):
    return None if "__pycache__" in entry.name else entry
