"""Runs on a node, at each start of Python: keeps what zipimport compiles, which it would otherwise do twice an import.

shortcuts.py installs it. Entries are named after their source, so none is ever stale.
"""

import _imp
import marshal
import os
import sys
import zipimport

FOLDER = "/var/lib/lab/cache/bytecode"


def install(folder=FOLDER):
    compile_source = zipimport._compile_source

    def compile_once(path, source):
        code = remembered("zip", source, lambda: compile_source(path, source), folder)
        _imp._fix_co_filename(code, path)
        return code

    zipimport._compile_source = compile_once


def remembered(kind, source, make, folder=FOLDER):
    """What `make()` gives, which must follow from `kind` and the bytes `source` alone."""
    entry = f"{folder}/{_imp.source_hash(sys.flags.optimize, source).hex()}.{kind}.{sys.implementation.cache_tag}"
    try:
        with open(entry, "rb") as stream:
            return marshal.loads(stream.read())
    except (OSError, EOFError, ValueError):
        pass
    value = make()
    _keep(entry, value)
    return value


def _keep(entry, value):
    partial = f"{entry}.{os.urandom(8).hex()}"
    try:
        content = marshal.dumps(value)
        os.makedirs(os.path.dirname(entry), exist_ok=True)
        with open(partial, "wb") as stream:
            stream.write(content)
        os.rename(partial, entry)
    except (OSError, ValueError):
        pass  # Only root may write there, and only plain values.
