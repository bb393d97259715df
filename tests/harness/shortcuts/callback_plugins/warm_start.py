"""Spare Ansible work that it would repeat in every task and every run. It changes no result and prints nothing."""

import gc
import hashlib
import os
import shutil
import sysconfig
import time
from pathlib import Path

from ansible import constants
from ansible.plugins import loader
from ansible.plugins.callback import CallbackBase

PAYLOADS = Path(__file__).resolve().parents[4] / ".cache/payloads"
# The packed modules and the collection's zips, in a run's temporary folder.
KEPT = ("ansiballz_cache/*", "gpunode-*.zip")
KEPT_SECONDS = 24 * 3600
# Each task runs in a fork, which loads again whatever its parent has not.
PRELOADED = (
    (loader.connection_loader, ("ssh", "local")),
    (loader.become_loader, ("sudo",)),
    (loader.shell_loader, ("sh",)),
    (loader.lookup_loader, ("ansible.builtin.varnames", "ansible.builtin.vars")),
)


def payloads(collection):
    """A folder for what is packed from these plugins and the installed libraries. An edit to either gives another."""
    sources = [sysconfig.get_path("purelib"), *(os.path.join(collection, name) for name in ("COPYING", "galaxy.yml"))]
    for folder, _folders, names in os.walk(os.path.join(collection, "plugins")):
        sources += [os.path.join(folder, name) for name in names if name.endswith(".py")]
    stamps = sorted((path, os.stat(path).st_ctime_ns) for path in sources)
    found = PAYLOADS / hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]
    if not (found / "ansiballz_cache").exists():
        for old in PAYLOADS.glob("*"):
            if old.stat().st_mtime < time.time() - KEPT_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        (found / "ansiballz_cache").mkdir(parents=True, exist_ok=True)
    return found


def packed(folder):
    return [path.relative_to(folder) for pattern in KEPT for path in folder.glob(pattern) if path.suffix != ".lock"]


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "warm_start"

    def __init__(self):
        super().__init__()
        collection = Path(constants.COLLECTIONS_PATHS[0], "ansible_collections/gpunode/provision")
        self.kept, self.own = payloads(collection.resolve()), Path(constants.DEFAULT_LOCAL_TMP)
        (self.own / "ansiballz_cache").mkdir(exist_ok=True)
        for name in packed(self.kept):
            (self.own / name).symlink_to(self.kept / name)
        for kind, names in PRELOADED:
            for name in names:
                kind.get(name, class_only=True)
        gc.freeze()
        gc.disable()

    def v2_playbook_on_stats(self, _stats):
        """Keep what this run has packed. Ansible's own writes are not safe in a folder that several runs share."""
        for name in packed(self.own):
            if not (self.kept / name).exists():
                partial = self.kept / os.urandom(8).hex()
                shutil.copyfile(self.own / name, partial)
                partial.rename(self.kept / name)
