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
# The folders in which a run keeps packed modules, and the collection its zips.
KEPT = ("ansiballz_cache", "gpunode_bundles")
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
    sources = [sysconfig.get_path("purelib"), os.path.join(collection, "COPYING")]
    for folder, _folders, names in os.walk(os.path.join(collection, "plugins")):
        sources += [os.path.join(folder, name) for name in names if name.endswith(".py")]
    stamps = sorted((path, os.stat(path).st_ctime_ns) for path in sources)
    found = PAYLOADS / hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]
    if not found.exists():
        for old in PAYLOADS.glob("*"):
            if old.stat().st_mtime < time.time() - KEPT_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        found.mkdir(parents=True, exist_ok=True)
    return found


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "warm_start"

    def __init__(self):
        super().__init__()
        collection = Path(constants.COLLECTIONS_PATHS[0], "ansible_collections/gpunode/provision")
        if collection.is_dir():
            kept = payloads(collection.resolve())
            for name in KEPT:
                os.symlink(kept, os.path.join(constants.DEFAULT_LOCAL_TMP, name))
        for kind, names in PRELOADED:
            for name in names:
                kind.get(name, class_only=True)
        gc.freeze()
        gc.disable()
