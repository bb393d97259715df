"""Runs on a node, at each start of Python: spares modules and gpu-node some waiting and some repeated work.

Only nodes that were made with LAB_SHORTCUTS=yes have it, and nothing here changes a result.
"""

import gc
import sys
import zipimport
from importlib.machinery import PathFinder

import lab_bytecode


def install():
    lab_bytecode.install()
    _read_each_module_once()
    gc.set_threshold(100_000)
    sys.meta_path.insert(0, _AfterImport)


def _read_each_module_once():
    """zipimport unpacks a module to learn its file's name, and then again to run it."""
    read, latest = zipimport._get_module_code, {}

    def read_once(importer, name):
        key = importer, name
        if key in latest:
            return latest.pop(key)
        latest.clear()
        latest[key] = read(importer, name)
        return latest[key]

    zipimport._get_module_code = read_once


def _keep_generated_methods(dataclasses):
    def run(text, *namespaces):
        exec(lab_bytecode.remembered("exec", text.encode(), lambda: compile(text, "<string>", "exec")), *namespaces)

    dataclasses.exec = run


class _AfterImport:
    @staticmethod
    def find_spec(name, path=None, _target=None):
        change = {"dataclasses": _keep_generated_methods}.get(name)
        spec = change and PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: execute(module) or change(module)
        return spec
