"""Shorter time limits for a node's gpu-node, in tests that wait for one to run out."""

import contextlib
import io
import re
import zipfile

PROGRAM = "/usr/local/bin/gpu-node"


@contextlib.contextmanager
def shortened(node, file, constant, seconds):
    """Inside the block, a constant in a file of the core has another value."""
    original = node.read(PROGRAM)
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(original)) as source, zipfile.ZipFile(changed, "w") as target:
        text, count = re.subn(
            rf"(?m)^{constant} = \d+$", f"{constant} = {seconds}", source.read(f"gpu_node/_node/{file}").decode()
        )
        assert count == 1, f"{file} does not set {constant}"
        for name in source.namelist():
            target.writestr(name, text if name == f"gpu_node/_node/{file}" else source.read(name))
    node.write(PROGRAM, original.partition(b"\n")[0] + b"\n" + changed.getvalue(), 0o755)
    try:
        yield
    finally:
        node.write(PROGRAM, original, 0o755)
