"""Containers share their host's kernel. Ours is a folder, so it is added to each OCI bundle."""

import json
from pathlib import Path

from .state import SHARED


def share_kernel(runc_arguments):
    words = [part for word in runc_arguments for part in word.split("=", 1)]
    bundle = next((value for flag, value in zip(words, words[1:]) if flag in ("--bundle", "-b")), ".")
    path = Path(bundle, "config.json")
    if not path.exists():
        return
    spec = json.loads(path.read_text())
    mounts = spec.setdefault("mounts", [])
    if not any(mount["destination"] == str(SHARED) for mount in mounts):
        mounts.append({"destination": str(SHARED), "source": str(SHARED), "type": "bind", "options": ["rbind"]})
        path.write_text(json.dumps(spec))
