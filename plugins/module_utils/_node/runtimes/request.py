"""Check and hold what the user asks of a runtime."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..._core import system
from ..._core.errors import Refused
from ..gpu.toolkit import CDI_WRAPPER

DEFAULT_HANDLERS = {
    # Only CDI works on Container-Optimized OS.
    "nvidia": CDI_WRAPPER if system.IS_COS else "/usr/bin/nvidia-container-runtime",
    "nvidia-cdi": CDI_WRAPPER,
}
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")

_GLOB = re.compile(r"(?:[-\w./*?]|\[\^?[-\w.]+\]){1,317}", re.A)


@dataclass(frozen=True)
class Request:
    config_path: str | None = None
    executable: str | None = None
    handlers: dict[str, str] = field(default_factory=DEFAULT_HANDLERS.copy)
    """Each name has its binary."""
    container_annotations: dict[str, list[str]] = field(default_factory=dict)
    """These are by handler. One that is missing here is unmanaged."""
    enable_cdi: bool | None = True
    """None keeps what an earlier run chose."""
    spec_dirs: list[str] | None = None
    default_handler: str | None = None
    restart: bool = True
    state: str = "present"
    enable_cri: bool = False
    convert_version_1: bool = False
    take_over: bool = False
    allow_disruption: bool = False
    required: bool = True
    copy_cri_table: bool | None = None
    spec_path: str | None = None
    """This run gives the CDI spec this path, which a check has not recorded. An empty one stands for the default."""
    take_back: frozenset[str] = frozenset()
    """Each of `default_handler` and `spec_dirs` that is named here goes back to what it was before we set it."""

    @property
    def present(self) -> bool:
        return self.state == "present"

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Request:
        """Return a module's request. An empty default handler or list of folders takes back what an earlier run set."""
        given = {item.name: params[item.name] for item in fields(cls) if params.get(item.name) not in (None, "")}
        given["take_back"] = frozenset(key for key in ("default_handler", "spec_dirs") if params.get(key) in ("", []))
        given.update(enable_cdi=params.get("enable_cdi"), spec_path=params.get("spec_path"))
        given["spec_dirs"] = params.get("spec_dirs") or None
        if "handlers" in given:
            given["handlers"] = {
                item["name"]: item["binary"] or DEFAULT_HANDLERS.get(item["name"]) for item in params["handlers"]
            }
            if len(given["handlers"]) < len(params["handlers"]):
                raise Refused("`handlers` names a handler twice.")
            given["container_annotations"] = {
                item["name"]: item["container_annotations"]
                for item in params["handlers"]
                if item.get("container_annotations") is not None
            }
        if "config_path" in given:
            given["config_path"] = os.path.normpath(given["config_path"])
        request = cls(**given)
        request._validate()
        return request

    def _validate(self) -> None:
        for name, binary in self.handlers.items():
            if not _DNS_LABEL.fullmatch(name or ""):
                raise Refused(
                    f"No RuntimeClass can name the handler {name!r}. Use up to 63 lower-case letters, digits and "
                    "inner hyphens."
                )
            if name == "runc":
                raise Refused("The handler runc is containerd's own. Choose another name, and set `default_handler`.")
            _require_absolute(f"The binary of handler {name}", binary)
        for name, globs in self.container_annotations.items():
            for glob in globs:
                if not _GLOB.fullmatch(glob or ""):
                    raise Refused(
                        f"{glob!r} in the container_annotations of handler {name} matches no annotation's name. "
                        "Give a name or a glob, such as cdi.k8s.io/*."
                    )
        for folder in self.spec_dirs or []:
            _require_absolute("Each of `spec_dirs`", folder)
        if self.config_path:
            _require_absolute("`config_path`", self.config_path)


@dataclass(frozen=True)
class StoredRequest:
    """These settings of earlier requests are on record, where the config is written anew and so cannot tell them."""

    handlers: dict[str, str] = field(default_factory=dict)
    container_annotations: dict[str, list[str]] = field(default_factory=dict)
    spec_dirs: list[str] | None = None
    default_handler: str | None = None

    def completing(self, request: Request) -> Request:
        """Return the request with the stored value of each setting that it leaves unset."""
        back = request.take_back
        return replace(
            request,
            handlers={**self.handlers, **request.handlers},
            container_annotations={**self.container_annotations, **request.container_annotations},
            spec_dirs=None if "spec_dirs" in back else request.spec_dirs or self.spec_dirs,
            default_handler=None if "default_handler" in back else request.default_handler or self.default_handler,
        )


def _require_absolute(what: str, path: str | None) -> None:
    if not (path and os.path.isabs(path) and path.isprintable()):
        raise Refused(f"{what} must be an absolute path, not {path!r}.")
