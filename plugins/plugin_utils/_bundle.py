"""Build the zip that modules import their libraries from, which is also the gpu-node program. Private."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import io
import json
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml
from ansible.errors import AnsibleActionFail

COLLECTION = Path(__file__).resolve().parents[2]
UTILS = COLLECTION / "plugins/module_utils"
# The packages that run on a node without Ansible.
PACKAGES = ("_core", "_node")
LIBRARIES = {
    "pynvml": "nvidia-ml-py",
    "tomlkit": "tomlkit",
    "yaml": "PyYAML",
    "h2": "h2",
    "hpack": "hpack",
    "hyperframe": "hyperframe",
}
MAIN = b"import sys\n\nfrom gpu_node._node.cli import main\n\nsys.exit(main())\n"


def build(libraries: tuple[str, ...] = tuple(LIBRARIES)) -> bytes:
    entries = {name: data for library in libraries for name, data in _library(library)}
    for package in PACKAGES:
        entries.update(sources(UTILS / package, f"gpu_node/{package}"))
    entries["gpu_node/__init__.py"] = b""
    entries["__main__.py"] = MAIN
    entries["RELEASE"] = release().encode()
    entries["licenses/gpunode.provision/COPYING"] = (COLLECTION / "COPYING").read_bytes()
    return pack(entries)


def release() -> str:
    """Return the collection's version. Once it is built, a manifest takes the place of galaxy.yml."""
    manifest = COLLECTION / "MANIFEST.json"
    if manifest.exists():
        return str(json.loads(manifest.read_bytes())["collection_info"]["version"])
    return str(yaml.safe_load((COLLECTION / "galaxy.yml").read_bytes())["version"])


def pack(entries: dict[str, bytes]) -> bytes:
    """The same sources give the same bytes, so an installed gpu-node is rewritten only when it differs."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(entries.items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def once(path: Path, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, kept in a folder that lasts for one run: each task of each host is a process of its own."""
    if not path.exists():
        content = make()
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(content)
        Path(partial.name).replace(path)
    return path.read_bytes()


def sources(folder: Path, package: str) -> Iterator[tuple[str, bytes]]:
    for path in folder.rglob("*.py"):
        yield f"{package}/{path.relative_to(folder).as_posix()}", path.read_bytes()


def _library(name: str) -> Iterator[tuple[str, bytes]]:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise AnsibleActionFail(
            f"The controller lacks the Python library {LIBRARIES[name]}. Install it with: "
            f"{sys.executable} -m pip install -r {COLLECTION / 'requirements.txt'}"
        )
    origin = Path(spec.origin)
    if spec.submodule_search_locations:
        yield from sources(origin.parent, name)
    else:
        yield origin.name, origin.read_bytes()
    yield from _licenses(LIBRARIES[name])


def _licenses(distribution: str) -> Iterator[tuple[str, bytes]]:
    """The licence files that were installed with a library. nvidia-ml-py has its licence at the top of pynvml.py."""
    try:
        installed = importlib.metadata.files(distribution) or []
    except importlib.metadata.PackageNotFoundError:
        return
    for path in installed:
        if path.name.upper().startswith(("LICEN", "COPYING")) and Path(str(path.locate())).is_file():
            yield f"licenses/{distribution}/{path.name}", path.read_binary()
