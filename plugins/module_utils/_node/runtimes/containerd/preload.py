"""Load images from files into the containerd that kubelet uses, for a node that reaches no registry."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial

from ...._core import commands
from ...._core.errors import Failed, GpuError, Refused
from ...._core.plan import Plan
from ...host import records
from . import archives, effective
from .archives import Image

IMPORT_SECONDS = 1800


class Store:
    """This holds the images that pods can use."""

    def __init__(self) -> None:
        containerd = effective.observe_for_pods(ask_daemon=False)
        if containerd is None or not (containerd.running and containerd.ctr):
            raise Refused(
                "Image archives need a running containerd, with its ctr. For CRI-O, use `podman load` as root."
            )
        self.ctr = [*containerd.ctr, f"--address={containerd.address}", "--namespace=k8s.io"]

    def digests(self) -> dict[str, str]:
        rows = (line.split() for line in commands.run([*self.ctr, "images", "list"]).out.splitlines()[1:])
        return {row[0]: row[2] for row in rows if len(row) > 2}

    def among(self, images: Sequence[Image]) -> list[Image]:
        """Return those that it has, by name and content."""
        digests = self.digests()
        known = (image for image in images if image.name in digests)
        return [each for each in known if each.digest == digests[each.name] or self._has_config(each, digests)]

    def _has_config(self, image: Image, digests: dict[str, str]) -> bool:
        manifest = commands.run([*self.ctr, "content", "get", digests[image.name]], check=False)
        return not manifest.code and json.loads(manifest.out).get("config", {}).get("digest") == image.digest


def plan(paths: Sequence[str]) -> Plan:
    contents, result = {path: archives.read(path) for path in paths}, Plan()
    wanted: dict[str, str] = {}
    for image in (image for images in contents.values() for image in images):
        if wanted.setdefault(image.name, image.digest) != image.digest:
            raise Refused(f"The archives have different images with the name {image.name}. Keep one of them.")
    result.result["images"] = sorted(wanted)
    if not wanted:
        return result
    store, record = Store(), records.IMAGES.load() or {}
    present = store.among([Image(*pair) for pair in wanted.items()])
    for path, images in contents.items():
        lacking = [image for image in images if image not in present]
        if lacking or record.get("unfinished") == path:
            names = ", ".join(image.name for image in lacking or images)
            result.add(f"load {names} from {path}", partial(_load, store, path, images))
    return result


def plan_undo() -> Plan:
    """Plan to remove the images that we loaded. An image that has been replaced since is somebody else's."""
    result, ours = Plan(), _loaded_by_us()
    try:
        store = Store() if ours else None
    except GpuError:
        store = None
        result.warnings.append(f"containerd is not running, so these images stay: {', '.join(ours)}.")
    names = [image.name for image in store.among([Image(*pair) for pair in ours.items()])] if store else []
    if store and names:
        result.add(f"remove the images {', '.join(names)}", partial(_remove, store, names))
    records.IMAGES.plan_remove(result)
    return result


def _loaded_by_us() -> dict[str, str]:
    """Return the images that were not there before we loaded them, each with its digest in the archive."""
    return (records.IMAGES.load() or {}).get("images", {})


def _load(store: Store, path: str, images: list[Image]) -> None:
    """Import an archive. containerd lists an image before it has all of it, so the record tells of a cut-off import."""
    ours, before = _loaded_by_us(), store.digests()
    ours.update({image.name: image.digest for image in images if image.name in ours or image.name not in before})
    records.IMAGES.save({"images": ours, "unfinished": path})
    commands.run([*store.ctr, "images", "import", path], timeout=IMPORT_SECONDS)
    loaded = store.among(images)
    lacking = [image.name for image in images if image not in loaded]
    if lacking:
        raise Failed(f"containerd read {path}, and has no {', '.join(lacking)}. Is it for this architecture?")
    records.IMAGES.save({"images": ours})


def _remove(store: Store, names: list[str]) -> None:
    """Remove images. The CRI plugin also names each image by its id, which would keep its layers."""
    digests = store.digests()
    ids = [name for name in digests if name.startswith("sha256:")]
    going = {digests.get(name) for name in names} - {digests[name] for name in digests if name not in (*names, *ids)}
    commands.run([*store.ctr, "images", "remove", "--", *(name for name in ids if digests[name] in going), *names])
