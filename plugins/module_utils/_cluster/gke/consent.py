"""Consent to a disruptive restart of containerd, which reaches the pool's pods for the length of one run."""

from __future__ import annotations

import contextlib
import posixpath
import time
from collections.abc import Iterator

from ..._core.errors import GpuError
from ..._node.pod import serve
from ..client import objects, owned
from ..client.kubectl import Kubectl

FOLDER, KEY = posixpath.split(serve.CONSENT_FILE)


def name(pool: str) -> str:
    return f"gpu-node-{pool}-consent"


@contextlib.contextmanager
def given(kubectl: Kubectl, pool: str, namespace: str, seconds: int) -> Iterator[None]:
    """It ends after `seconds` even if the run is killed, and the next run then removes the ConfigMap."""
    item = objects.make("v1", "ConfigMap", name(pool), namespace, data={KEY: str(int(time.time()) + seconds)})
    item["metadata"]["labels"][owned.POOL_LABEL] = pool
    kubectl.send("apply", [item], *owned.APPLY)
    try:
        yield
    finally:
        # An error here must not hide the one that led here.
        with contextlib.suppress(GpuError):
            kubectl.run("delete", "ConfigMap", name(pool), f"--namespace={namespace}", "--ignore-not-found")
