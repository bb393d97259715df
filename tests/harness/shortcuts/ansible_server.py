"""Load ansible-core once, and run each command in a fork: python -m harness.shortcuts.ansible_server DESCRIPTOR

Only Ansible's own code and the parsed text of the collection's YAML are kept, and the latter is looked up by content.
"""

import atexit
import contextlib
import copy
import gc
import importlib
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from pathlib import Path

from ansible import cli, constants
from ansible._internal._datatag._tags import Origin, TrustedAsTemplate
from ansible.cli import adhoc, playbook
from ansible.errors import AnsibleError
from ansible.module_utils._internal import _datatag
from ansible.parsing.dataloader import DataLoader
from ansible.plugins import loader
from ansible.utils.path import cleanup_tmp_file

from .forked import MESSAGE_BYTES

PROGRAMS = {"ansible": adhoc.main, "ansible-playbook": playbook.main}
IMPORTS = ("difflib", "importlib.metadata", "multiprocessing.popen_fork", "multiprocessing.synchronize")
PLUGINS = {
    loader.action_loader: "assert debug fail group_by normal set_fact validate_argument_spec",
    loader.become_loader: "sudo",
    loader.callback_loader: "default minimal",
    loader.connection_loader: "local ssh",
    loader.inventory_loader: "auto host_list ini script toml yaml",
    loader.lookup_loader: "varnames vars",
    loader.shell_loader: "sh",
    loader.strategy_loader: "linear",
}


def load_plugins():
    loader.init_plugin_loader()
    cli.init_plugin_loader = lambda *_paths: None
    for name in IMPORTS:
        importlib.import_module(name)
    for kind, names in PLUGINS.items():
        for name in names.split():
            kind.get(name, class_only=True)
            kind.get(f"ansible.builtin.{name}", class_only=True)
    loader.filter_loader.get("bool")
    loader.test_loader.get("truthy")


def share_what_cannot_change():
    """Ansible copies a role's files at each use, down to every string and its tags."""
    for kind in (_datatag._AnsibleTaggedStr, _datatag._AnsibleTaggedInt, Origin, TrustedAsTemplate):
        copy._deepcopy_dispatch[kind] = lambda value, _memo: value


def parse_the_collection():
    collection = Path(constants.COLLECTIONS_PATHS[0], "ansible_collections/gpunode/provision")
    load, parsed = DataLoader.load, {}

    def key(data, file_name, json_only):
        return str(data), file_name, json_only, TrustedAsTemplate.is_tagged_on(data)

    def load_parsed(self, data, file_name=None, show_content=True, json_only=False):
        found = parsed.pop(key(data, file_name, json_only), None)
        return load(self, data, file_name, show_content, json_only) if found is None else found

    for path in (*collection.glob("roles/**/*.yml"), *collection.glob("playbooks/**/*.yml")):
        # The run that needs a broken file reports it.
        with contextlib.suppress(AnsibleError):
            text = TrustedAsTemplate().tag(DataLoader().get_text_file_contents(str(path)))
            parsed[key(text, str(path), False)] = load(DataLoader(), text, str(path))
    DataLoader.load = load_parsed


def run(argv, output):
    """The exit status of a command, in a fork."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.close(output)
    atexit.unregister(cleanup_tmp_file)
    constants.DEFAULT_LOCAL_TMP = tempfile.mkdtemp(dir=os.path.dirname(constants.DEFAULT_LOCAL_TMP))
    sys.argv[:] = argv
    try:
        PROGRAMS[Path(argv[0]).name]()
    except SystemExit as end:
        return int(end.code or 0)
    finally:
        atexit._run_exitfuncs()
        shutil.rmtree(constants.DEFAULT_LOCAL_TMP)
        sys.stdout.flush()
        sys.stderr.flush()


def serve(requests):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        message, descriptors, _flags, _address = socket.recv_fds(requests, MESSAGE_BYTES, 2)
        if not message:
            return
        if os.fork() == 0:
            requests.close()
            output, report = descriptors
            try:
                os.write(report, b"%d\n" % os.getpid())
                os.write(report, b"%d\n" % run(json.loads(message), output))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    gc.disable()
    load_plugins()
    share_what_cannot_change()
    parse_the_collection()
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])))
