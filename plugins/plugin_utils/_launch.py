"""What the module _launcher needs beside gpu-node to run another module of this collection. Private.

Ansible's own packing parses a module's imports once a run, and the node compiles them twice at each call. That is most
of the time of a call that changes nothing.
"""

from __future__ import annotations

import base64
import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants, module_utils, release

from . import _bundle

# Later releases may need more of a payload than we know of, so they pack modules themselves.
NEWEST_CORE = (2, 22)
# Kept files are for debugging, in the form that people know.
NEED_ANSIBLES_PACKING = ("DEFAULT_KEEP_REMOTE_FILES", "PYTHON_MODULE_RLIMIT_NOFILE")
PLUGINS = "ansible_collections/gpunode/provision/plugins"
UTILS = _bundle.COLLECTION / "plugins/module_utils"
# Large parts of Ansible's module_utils that AnsibleModule does not import.
UNUSED = tuple(f"ansible/module_utils/{name}" for name in ("facts/", "urls.py", "csharp/", "powershell/"))


def is_suitable(arguments: Mapping[str, Any], variables: Mapping[str, Any] | None = None) -> bool:
    """Whether a call may go through the launcher."""
    version = tuple(int(number) for number in release.__version__.split(".")[:2])
    asked = any(constants.config.get_config_value(name, variables=variables) for name in NEED_ANSIBLES_PACKING)
    return version <= NEWEST_CORE and not asked and not _holds_secret(arguments)


def call(folder: Path, module: str, arguments: Mapping[str, Any], bundle: bytes) -> dict[str, Any]:
    """The launcher's arguments."""
    source = (_bundle.COLLECTION / f"plugins/modules/{module}.py").read_text(encoding="utf-8")
    packages = ("_cluster",) if "module_utils._cluster" in source else ()
    zips = [bundle, _bundle.once(folder / "-".join(("utils", *packages)), lambda: _utils(packages))]
    return {
        "name": module,
        "source": source,
        "arguments": dict(arguments),
        "zips": [base64.b64encode(content).decode() for content in zips],
    }


def _holds_secret(arguments: Mapping[str, Any]) -> bool:
    """From 2.22 on, Ansible's own payload tells the node which values to keep out of its log."""
    try:
        secrets = importlib.import_module("ansible.module_utils.secrets")
    except ImportError:
        return False
    return any(secrets.mask_secrets(text) != text for text in _texts(arguments))


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return _texts([*value, *value.values()])
    return [text for each in value for text in _texts(each)] if isinstance(value, (list, tuple)) else [str(value)]


def _utils(packages: tuple[str, ...]) -> bytes:
    """Ansible's module_utils and ours. The core is not sent twice: its package points into gpu-node."""
    theirs = _bundle.sources(Path(module_utils.__file__).parent, "ansible/module_utils")
    entries = {name: data for name, data in theirs if not name.startswith(UNUSED)}
    entries["ansible/__init__.py"] = f"__version__ = {json.dumps(release.__version__)}\n".encode()
    for package in (*Path(PLUGINS, "modules").parents[:-1], f"{PLUGINS}/modules", f"{PLUGINS}/module_utils"):
        entries[f"{package}/__init__.py"] = b""
    entries.update({f"{PLUGINS}/module_utils/{path.name}": path.read_bytes() for path in UTILS.glob("_*.py")})
    entries.update(_bundle.sources(UTILS / "_arguments", f"{PLUGINS}/module_utils/_arguments"))
    for name in _bundle.PACKAGES:
        entries[f"{PLUGINS}/module_utils/{name}/__init__.py"] = f"from gpu_node.{name} import __path__\n".encode()
    for name in packages:
        entries.update(_bundle.sources(UTILS / name, f"{PLUGINS}/module_utils/{name}"))
    return _bundle.pack(entries)
