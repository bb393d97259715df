"""Run the runtime_snippet module, which changes nothing."""

from __future__ import annotations

from typing import Any

from ...._core import versions
from ...._core.errors import GpuError, Refused
from .. import owner
from ..containerd import effective, previous, record
from ..containerd_shared import checks, config, daemon, settings
from ..containerd_shared.daemon import Daemon
from ..request import Request
from . import kubespray, needs, openshift, toml_snippets
from .needs import Needs
from .snippet import Snippet

_RENDERERS = {
    "k0s": toml_snippets.k0s,
    "microk8s": toml_snippets.microk8s,
    "eks": toml_snippets.eks,
    "kubespray": kubespray.render,
}
# containerd_runtime configures the others' containerd until they next overwrite it.
_EMBEDDING = ("k0s", "microk8s")


def run(params: dict[str, Any], _check: bool) -> dict[str, Any]:
    request = Request.from_params(params)
    name = owner.find() if params["owner"] == "auto" else params["owner"]
    if name is None:
        return _result(None, Snippet("", "", ""))
    if name == "openshift":
        strict = params["strict_allocation"] is not False
        return _result(name, openshift.render(request, params["machine_config_pool"], strict=strict))
    try:
        return _for_containerd(name, request)
    except GpuError as error:
        if params["owner"] != "auto":
            raise
        return _result(name, Snippet("", "", "", warnings=[f"No snippet for {owner.LABELS[name]} was made. {error}"]))


def _for_containerd(name: str, request: Request) -> dict[str, Any]:
    node = _containerd(name, request)
    found = config.load(node.config_path, versions.key(node.version()))
    checks.refuse_unreadable(found)
    checks.refuse_ignored_settings(found)
    earlier = record.load(node.config_path)
    needed = needs.of(found, previous.for_snippet(found, request, earlier), earlier.claims)
    snippet = _RENDERERS[name](needed)
    live = effective.of(node, ask_daemon=True)
    configured = _is_live(needed, live)
    result = _result(name, snippet)
    result.update(configured=configured, handlers=sorted(live.live_handlers or {}))
    if name in _EMBEDDING:
        result["warnings"] += needed.warnings
        if not configured:
            result["warnings"].append(
                f"The containerd of {owner.LABELS[name]} does not run with the NVIDIA handlers as asked, so pods that "
                f"name them fail. {snippet.instructions if needed.missing else 'Its config has them: restart it.'}"
            )
    return result


def _containerd(name: str, request: Request) -> Daemon:
    label = owner.LABELS[name]
    if name in _EMBEDDING:
        found = next((each for each in daemon.embedded() if each.embedder == label), None)
    else:
        found = daemon.find(request.config_path, request.executable)
    if found is None:
        raise Refused(f"The snippet for {label} is made from its containerd's config, and none runs on this node.")
    return found


def _is_live(needed: Needs, found: effective.Effective) -> bool:
    live = found.live_handlers or {}
    wanted = settings.from_daemon(needed.ours)
    return (
        all(name in live and _serves(live[name], handler) for name, handler in wanted.handlers.items())
        and not needed.missing
        and wanted.enable_cdi in (None, found.enable_cdi)
        and wanted.default_handler in ("", found.default_handler)
    )


def _serves(live: settings.Handler, wanted: settings.Handler) -> bool:
    return live.binary == wanted.binary and live.container_annotations == wanted.container_annotations


def _result(name: str | None, snippet: Snippet) -> dict[str, Any]:
    return {
        "changed": False,
        "owner": name,
        "filename": snippet.filename,
        "content": snippet.content if snippet.body else "",
        "instructions": snippet.instructions,
        "variables": snippet.variables,
        "configured": False,
        "handlers": [],
        "warnings": list(snippet.warnings),
    }
