"""What each record in /etc/gpu-node holds, and what to do when it is damaged."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from .shapes import Depending, Needed

Shape = dict[Any, Any]

TEXT_OR_NULL, TEXTS = (str, None), [str]
# A file's content in base64, or null where there was no file.
CONTENT = (re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"), None)


class Kind(NamedTuple):
    shape: Shape
    otherwise: str
    """What to do if the record cannot be restored."""


def _needed(**members: Any) -> Shape:
    return {name: Needed(shape) for name, shape in members.items()}


def _declares(subject: str, shape: Shape) -> Kind:
    return Kind(shape, f"remove it, and run the site playbook with every variable for {subject}, which it alone kept")


def _undoes(subject: str, shape: Shape) -> Kind:
    return Kind(shape, f"move it away, but then uninstall cannot undo {subject}, and you must do that by hand")


_LAYOUTS = {
    str: _needed(
        mig=(bool, None),
        instances=([_needed(profile=re.compile(r"[0-9]+g.*"), start=int, compute=[int])], None),
        functions=(bool, None),
        mixed_sizes=(bool, None),
        vgpus=([_needed(type=str, function=(int, None), uuid=TEXT_OR_NULL)], None),
    )
}
_SOFTWARE = {
    **dict.fromkeys(("version", "flavour", "stream", "package"), TEXT_OR_NULL),
    **dict.fromkeys(("source", "checksum"), str),
    **dict.fromkeys(("packages", "held"), TEXTS),
    **dict.fromkeys(("precompiled", "adopted", "unfinished"), bool),
}
_SETTINGS = {
    **dict.fromkeys(("source", "repo_url", "repo_key", "repo_key_fingerprint", "epel_package"), str),
    **dict.fromkeys(("add_repository", "pin", "persistence_mode", "secure_boot_check"), bool),
    "packages": TEXTS,
    "companion_packages": {str: TEXTS},
}
_DRIVER = _needed(version=str, flavour=TEXT_OR_NULL)
_DRIVER_SET = Depending(
    "checksum",
    _DRIVER | _needed(kind=str, path=str, checksum=str, form=str, package=TEXT_OR_NULL, options=TEXTS),
    _DRIVER | _needed(paths=TEXTS, packages={str: str}, outgoing=TEXTS, named=TEXTS, held=TEXTS, record=_SOFTWARE),
)
_LAYER = {
    "files": {
        str: Depending(
            "ours", {**_needed(before=CONTENT, ours=str), "coming": str, "had_folder": bool}, {"edited": bool}
        )
    },
    "units": {str: bool},
}
_WISH = {
    "handlers": {str: str},
    "container_annotations": {str: TEXTS},
    "spec_dirs": (TEXTS, None),
    "default_handler": TEXT_OR_NULL,
}
_RANCHER = {**_WISH, "created": TEXTS, "running": {str: CONTENT}, "invocation": str}
_CHANGE = Kind(
    {
        "changes": Needed([{**_needed(path=str, old=CONTENT, new=CONTENT, fallback=CONTENT), "mode": (int, None)}]),
        **dict.fromkeys(("unit", "invocation", "address", "executable", "config_path", "digest"), str),
        **dict.fromkeys(("folders", "followers", "names", "keys", "handlers", "check_command"), TEXTS),
        **dict.fromkeys(("restart", "reloads"), bool),
        "expected": (dict, None),
        "removed": {str: _needed(uid=int, gid=int, mode=int, extended={str: CONTENT[0]})},
        "values": dict,
    },
    "see that the runtime starts with its config as it is now, since no rollback is possible, and then remove the file",
)
_OTHER = _undoes("what it tells of", {})
_KINDS = {
    "cdi": _declares(
        "the CDI spec",
        {
            **dict.fromkeys(("path", "driver_root", "dev_root", "hook_path"), TEXT_OR_NULL),
            **dict.fromkeys(("generator", "kind", "mode", "cdi_version"), TEXT_OR_NULL),
            **dict.fromkeys(("name_strategies", "spec_dirs"), (TEXTS, None)),
        },
    ),
    "gpus": Kind(_needed(addresses=TEXTS), "see that no GPU is missing, remove the file, and run the site playbook"),
    "partitions": _declares("the MIG and vGPU layouts", _needed(gpus=_LAYOUTS)),
    "vfio": _declares("passthrough", _needed(gpus={str: {str: str}})),
    "workload": _declares("the workload", _needed(workload=str)),
    "driver": _undoes("the driver's install and holds", _SOFTWARE),
    "toolkit": _undoes("the toolkit's install and holds", _SOFTWARE),
    "driver-settings": _declares("the driver", _needed(settings=_SETTINGS)),
    "toolkit-settings": _declares("the toolkit", _needed(settings=_SETTINGS)),
    "runtime-settings": _declares(
        "the runtimes", _needed(settings={"manage": TEXTS, "config_path": str, "executable": str, "enable_cdi": bool})
    ),
    "vgpu-manager": _undoes("the vGPU manager's install", _SOFTWARE),
    "vgpu-guest": _undoes("the guest driver's install", _SOFTWARE),
    "removal": _undoes("what is left of the earlier driver", {"version": TEXT_OR_NULL}),
    "packages": _undoes("the install of the packages that it lists", {"packages": TEXTS, "named": TEXTS}),
    "installing": Kind(_needed(others=TEXTS), "run `dpkg --configure -a`, and then remove the file"),
    "rpm": _undoes(
        "our repository keys, locks and products",
        dict.fromkeys(("unfinished", "keys", "lock_files", "products", "moving"), TEXTS),
    ),
    "dcgm": _undoes("DCGM's install", {"packages": {str: str}}),
    "module_params": _undoes("the module parameters", {"file": TEXT_OR_NULL, "unfinished": bool}),
    "module_defaults": Kind({"unfinished": bool}, "rebuild the initramfs, and then remove the file"),
    "secure_boot": _undoes("the signing key", {**_needed(private=str, certificate=str), "made": bool}),
    "iommu": _undoes("the IOMMU's kernel arguments", {"arguments": TEXTS, "boot": str}),
    "grubby": _undoes("the IOMMU's kernel arguments", {"added": TEXTS}),
    "selinux": _undoes("the SELinux booleans", {"booleans": TEXTS}),
    "images": _undoes("the import of images", {"images": {str: str}, "unfinished": str}),
    "requests": _undoes("our settings in the toolkit's config.toml", _needed(before=dict, ours=dict)),
    "earlier": _undoes(
        "our changes to other people's files and units",
        dict.fromkeys(("partitions", "toolkit", "driver", "module_params"), _LAYER),
    ),
    "containerd": _undoes(
        "our handlers and settings in containerd's config",
        {
            "claims": {
                "keys": {str: [TEXTS]},
                "binaries": {str: str},
                "taken": TEXTS,
                "enable_cdi": (bool, None),
                **dict.fromkeys(("template", "target"), str),
                **{name: {str: TEXTS} for name in ("annotations", "annotated")},
            },
            **{name: {str: CONTENT} for name in ("originals", "written", "running")},
            "folders": TEXTS,
            "invocation": str,
        },
    ),
    "containerd-nodeadm": _declares("containerd on EKS", {**_WISH, "enable_cdi": (bool, None)}),
    "docker": _undoes(
        "our runtimes and settings in daemon.json",
        {
            "claims": [_needed(path=TEXTS, value=object)],
            "enable_cdi": (bool, None),
            **dict.fromkeys(("created", "folders"), TEXTS),
            **dict.fromkeys(("original", "written", "started_with"), CONTENT),
            "invocation": str,
        },
    ),
    "crio": _undoes(
        "our additions for CRI-O",
        {"taken": TEXTS, "folders": TEXTS, "listed": {str: _needed(program=str, original=CONTENT, written=CONTENT)}},
    ),
    "k3s": _undoes("our handlers in K3s's template", _RANCHER),
    "rke2": _undoes("our handlers in RKE2's template", _RANCHER),
    "upgrade": Kind(
        {
            **_needed(version=TEXT_OR_NULL, flavour=TEXT_OR_NULL),
            **dict.fromkeys(("stage", "boot_id"), str),
            **dict.fromkeys(("drains", "units", "enabled", "modules", "machines"), TEXTS),
            **dict.fromkeys(("new", "old"), (_DRIVER_SET, None)),
            **dict.fromkeys(("recorded_layouts", "seen_layouts"), _LAYOUTS),
            "turn": int,
            "failure": TEXT_OR_NULL,
            **dict.fromkeys(("repartitions", "reconfigures", "verifies", "returns"), bool),
            "module_params": ({str: str}, None),
        },
        "remove it, but then no play can roll the upgrade back or end its drain, so check the driver and return the "
        "node to service by hand",
    ),
}


def of(name: str) -> Kind:
    """A runtime's config in an unusual place has a record of its own, whose name ends in a hash."""
    return _CHANGE if name.endswith("-change") else _KINDS.get(re.sub(r"-[0-9a-f]{12}$", "", name), _OTHER)
