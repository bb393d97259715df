"""Build the zip that a module imports its libraries from. With the core in it, it is the gpu-node program."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import io
import json
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml
from ansible import constants
from ansible.errors import AnsibleActionFail

COLLECTION = Path(__file__).resolve().parents[2]
UTILS = COLLECTION / "plugins/module_utils"
# The packages that run on a node without Ansible.
PACKAGES = ("_core", "_node", "_arguments", "_steps")
LIBRARIES = {
    "pynvml": "nvidia-ml-py",
    "tomlkit": "tomlkit",
    "yaml": "PyYAML",
    "h2": "h2",
    "hpack": "hpack",
    "hyperframe": "hyperframe",
}
MAIN = b"import sys\n\nfrom gpu_node._node.cli import main\n\nsys.exit(main())\n"
# Test containers run this file with pynvml.
PROBE = "_node/verify/probe.py"

NVML, TOML, YAML, GRPC = ("pynvml",), ("tomlkit",), ("yaml",), ("h2", "hpack", "hyperframe")
# Ansible packs the core with each module, so these modules get only the libraries that their imports can reach.
# Any other module gets the whole program, as it must if it installs or starts gpu-node, or runs from it.
ONLY_LIBRARIES = {
    module: libraries
    for libraries, modules in {
        (): "gpu_slurm_drain _gpu_draining",
        NVML: "gpu_iommu",
        YAML: "gpu_drain _gpu_cluster _gpu_cluster_doctor _gpu_cluster_workloads _gpu_consumers "
        "_gpu_kubevirt_info _gpu_move _gpu_openshift",
        NVML + YAML: "gpu_cluster_verify",
        NVML + TOML + YAML: "cdi_spec gpu_driver vgpu_guest vgpu_manager _gpu_dra_link",
        TOML + YAML + GRPC: "gpu_images runtime_snippet",
        NVML + TOML + YAML + GRPC: "cdi_info gpu_doctor gpu_support_bundle gpu_toolkit "
        "kubernetes_node_info podman_cdi_info _gpu_consumers_info _gpu_workload _strict_allocation",
    }.items()
    for module in modules.split()
}


def for_module(module: str) -> bytes:
    """Return the zip for a module. Each task of each host is a process of its own, so a file keeps it for the run."""
    libraries = ONLY_LIBRARIES.get(module)
    name = "gpu-node" if libraries is None else "-".join(("libraries", *libraries))
    # Ansible makes this folder for each run, and removes it afterwards.
    path = Path(constants.DEFAULT_LOCAL_TMP, f"gpunode-{name}.zip")  # type: ignore[attr-defined]
    if not path.exists():
        content = build() if libraries is None else pack(_entries(libraries))
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(content)
        Path(partial.name).replace(path)
    return path.read_bytes()


def build() -> bytes:
    """Return the gpu-node program, without its interpreter line."""
    entries = {**_entries(LIBRARIES), "gpu_node/__init__.py": b"", "__main__.py": MAIN}
    for package in PACKAGES:
        entries.update(_sources(UTILS / package, f"gpu_node/{package}"))
    entries["licenses/gpunode.provision/COPYING"] = (COLLECTION / "COPYING").read_bytes()
    return pack(entries)


def _entries(libraries: Iterable[str]) -> dict[str, bytes]:
    entries = {name: data for library in libraries for name, data in _library(library)}
    return {**entries, "RELEASE": release().encode(), f"gpu_node/{PROBE}": (UTILS / PROBE).read_bytes()}


def release() -> str:
    """Return the collection's version. Once it is built, a manifest takes the place of galaxy.yml."""
    manifest = COLLECTION / "MANIFEST.json"
    if manifest.exists():
        return str(json.loads(manifest.read_bytes())["collection_info"]["version"])
    return str(yaml.safe_load((COLLECTION / "galaxy.yml").read_bytes())["version"])


def pack(entries: dict[str, bytes]) -> bytes:
    """Return a zip. The same entries give the same bytes, so gpu-node is rewritten only when it differs."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(entries.items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _sources(folder: Path, package: str) -> Iterator[tuple[str, bytes]]:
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
        yield from _sources(origin.parent, name)
    else:
        yield origin.name, origin.read_bytes()
    yield from _licenses(LIBRARIES[name])


def _licenses(distribution: str) -> Iterator[tuple[str, bytes]]:
    """Yield the licence files that were installed with a library. nvidia-ml-py has its own at the top of pynvml.py."""
    try:
        installed = importlib.metadata.files(distribution) or []
    except importlib.metadata.PackageNotFoundError:
        return
    for path in installed:
        if path.name.upper().startswith(("LICEN", "COPYING")) and Path(str(path.locate())).is_file():
            yield f"licenses/{distribution}/{path.name}", path.read_binary()
