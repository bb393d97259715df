"""On a lab node, keep a compiled copy of this toolkit and the files that it has parsed.

The real toolkit is native code, and a container starts it half a dozen times.
"""

import _imp
import gc
import marshal
import os
import sys

FOLDER = "/var/lib/lab/cache"


def use_compiled_copy(package, build):
    """Import the rest of `package`, and its PyYAML, from the copy of this build. The first caller makes it."""
    gc.disable()
    copy = f"{FOLDER}/toolkit-{build}-{sys.implementation.cache_tag}"
    if not os.path.isdir(copy) and os.access(FOLDER, os.W_OK):
        _compile(os.path.dirname(package.__path__[0]), copy)
    if os.path.isdir(copy):
        sys.path.insert(0, copy)
        package.__path__[:] = [f"{copy}/{package.__name__}"]


def _compile(home, copy):
    import compileall
    import shutil

    partial, umask = f"{copy}.{os.urandom(8).hex()}", os.umask(0o022)
    try:
        if os.path.isdir(home):
            shutil.copytree(home, partial)
        else:
            shutil.unpack_archive(home, partial, "zip")
        compileall.compile_dir(partial, quiet=2)
        os.rename(partial, copy)
    except OSError:
        shutil.rmtree(partial, ignore_errors=True)  # Another process was first.
    finally:
        os.umask(umask)


def parsed(kind, text, parse):
    """Return `parse(text)`. Entries are named after the text, so none is ever stale."""
    entry = f"{FOLDER}/{_imp.source_hash(0, text.encode()).hex()}.{kind}.{sys.implementation.cache_tag}"
    try:
        with open(entry, "rb") as stream:
            return marshal.loads(stream.read())
    except (OSError, EOFError, ValueError):
        pass
    value = parse(text)
    partial = f"{entry}.{os.urandom(8).hex()}"
    try:
        content = marshal.dumps(value)
        with open(partial, "wb") as stream:
            stream.write(content)
        os.rename(partial, entry)
    except (OSError, ValueError):
        pass  # Only nodes have the folder, only root may write there, and only plain values can be kept.
    return value
