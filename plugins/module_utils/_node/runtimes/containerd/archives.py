"""List the images of a tar file, under the names that containerd gives them. Only its tables of contents are read."""

from __future__ import annotations

import json
import os
import tarfile
from dataclasses import dataclass
from typing import Any

from ...._core.errors import Refused

MAX_INDEX_BYTES = 1024 * 1024
FORMS = "Make it with `ctr images export`, `docker save` or `podman save`, and do not compress it."


@dataclass(frozen=True)
class Image:
    name: str
    digest: str
    """This is its manifest's. Docker's older archives have no manifest, and there it is its config's."""


def read(path: str) -> list[Image]:
    if not (os.path.isabs(path) and os.path.isfile(path)):
        raise Refused(f"The image archive {path} is not the absolute path of a file on the node.")
    try:
        with tarfile.open(path, "r:") as archive:
            members = {os.path.normpath(member.name): member for member in archive}
            if "oci-layout" in members:
                images = _of_oci(_json(archive, members["index.json"]))
            else:
                images = _of_docker(_json(archive, members["manifest.json"]))
    except tarfile.TarError as error:
        raise Refused(f"{path} is not a whole, plain tar file ({error}). {FORMS}") from error
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise Refused(f"{path} has no valid index.json or manifest.json of at most 1 MiB. {FORMS}") from error
    if not images:
        raise Refused(f"No image in {path} has a full name, so no pod could use it. Save it by its name, not its id.")
    return images


def _json(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Any:
    stream = archive.extractfile(member)
    if stream is None or member.size > MAX_INDEX_BYTES:
        raise ValueError(member.name)
    return json.load(stream)


def _of_oci(index: Any) -> list[Image]:
    found = []
    for manifest in index["manifests"]:
        notes = manifest.get("annotations") or {}
        # The standard's annotation may be a mere tag.
        standard = notes.get("org.opencontainers.image.ref.name", "")
        name = notes.get("io.containerd.image.name") or (standard if "/" in standard else "")
        if name:
            found.append(Image(str(name), str(manifest["digest"])))
    return found


def _of_docker(manifests: Any) -> list[Image]:
    return [
        Image(_in_full(name), "sha256:" + os.path.basename(each["Config"]).removesuffix(".json"))
        for each in manifests
        for name in each.get("RepoTags") or ()
    ]


def _in_full(name: str) -> str:
    first, slash, rest = name.partition("/")
    has_registry = slash and (first == "localhost" or "." in first or ":" in first)
    registry, path = (first, rest) if has_registry else ("docker.io", name)
    if registry == "docker.io" and "/" not in path:
        path = f"library/{path}"
    return f"{registry}/{path}"
