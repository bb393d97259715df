"""Runtimes that have no way to give a container a GPU, or a handler that cannot work."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ....._core import commands, versions
from ....._core.consent import before_restart
from ....._core.errors import GpuError, Refused
from ....._core.finding import ERROR, NOTE, WARNING, Finding, Repair, site
from ....cdi.default_kind import RUNTIME
from ....cdi.health import listing
from ....formats import tables
from ....gpu import toolkit
from ....packages import logs
from ....runtimes import kubelet, owner, paths, prepared_claims
from ....runtimes.containerd import record
from ....runtimes.containerd_shared.config import RUNTIMES
from ....runtimes.containerd_shared.handlers import CGROUP
from ... import engines
from ...engines import Containerd, Engine
from ...node import Node
from .. import journal

OUR_BINARIES = {"nvidia": f"/usr/bin/{RUNTIME}", "nvidia-cdi": toolkit.CDI_WRAPPER}
# Faults of a config that take handlers away.
CAUSES = (
    "config-unparsable",
    "config-ignored",
    "cri-disabled",
    "dropin-not-imported",
    "dropin-version-newer",
    "foreign-defaults-written",
    "generated-config-edited",
    "handler-invalid",
    "import-replaces-cri",
    "runc-handler-lost",
    "runtime-not-detected",
)
DRA_KIND = f"{prepared_claims.VENDOR}/"


def check(node: Node) -> Iterator[Finding]:
    for engine in node.engines():
        yield from _binaries(engine)
        yield from _unread(engine)
        if engine.name == "docker" and not (
            engine.problem or engine.spec_dirs or engine.nvidia_handlers or engines.has_legacy_hook()
        ):
            evidence = [f"Docker {engine.version} has CDI off and no NVIDIA runtime", f"There is no {RUNTIME}-hook"]
            message = "Docker cannot give a container a GPU: `could not select device driver`."
            yield Finding("toolkit-absent", "runtime", message, evidence, "", site(), follows=("driver-absent",))
    found = node.containerd()
    if found and found.config and found.engine and not found.config.cri_disabled:
        yield from _ways(node, found, found.engine)
        yield from _cgroups(node, found, found.engine)


def _site(**variables: bool) -> Repair | None:
    """Where another program owns the config, the play only says what to give it."""
    return None if owner.find() else site(**variables)


def _binaries(engine: Engine) -> Iterator[Finding]:
    for name, binary in engine.nvidia_handlers.items():
        is_script = any(paths.same(binary, script) for script in toolkit.HOMES)
        needed = [binary, RUNTIME] if is_script else [binary]
        missing = [each for each in needed if not commands.which(each)]
        if missing:
            ours = is_script or binary == RUNTIME or paths.same(binary, OUR_BINARIES.get(name))
            removed = logs.removal("nvidia-container-(?:toolkit|runtime)") if not commands.which(RUNTIME) else []
            who = "No container" if name == engine.default_handler else "No container with that handler"
            yield Finding(
                "handler-binary-missing",
                "runtime",
                f"The handler {name} of {engine.name} runs a program that is not there. {who} can start.",
                [*removed, *(f"{each} is missing or not executable" for each in missing)],
                "Or remove the handler." if name in OUR_BINARIES else "Reinstall that program, or remove the handler.",
                _site(**({} if ours else {"nvidia_runtime_take_over": True})) if name in OUR_BINARIES else None,
                follows=("handler-binary-missing",),
            )


def _unread(engine: Engine) -> Iterator[Finding]:
    if pending := [name for name in engine.nvidia_handlers if name in engine.unread]:
        yield Finding(
            "handler-absent",
            "runtime",
            f"CRI-O has not been restarted since its config got the handler {listing(pending)}.",
            [f"A pod that asks for it gets `failed to find runtime handler {pending[0]}`"],
            before_restart(),
            _site(),
            follows=("handler-binary-missing",),
        )


def _ways(node: Node, found: Containerd, engine: Engine) -> Iterator[Finding]:
    ours = engine.nvidia_handlers
    handlers = f"The handlers in {found.daemon.config_path} and its imports: {listing(engine.handlers, 8)}"
    written = [name for name in _recorded(found) if name not in engine.handlers]
    plugin_specs = sorted({path for name, path in node.specs().devices.items() if name.startswith("k8s.")})
    has_dra = any(name.startswith(DRA_KIND) for name in node.specs().devices)
    stated = found.config.cri_table(*found.config.cri_sources) if found.config else {}
    switched_off = stated.get("enable_cdi") is False
    by_handler = any(binary.endswith(".cdi") for binary in ours.values())
    if not found.injects and (has_dra or (not by_handler and (plugin_specs or switched_off))):
        can = versions.key(found.version) >= (1, 7)
        yield Finding(
            "cdi-not-enabled",
            "runtime",
            "containerd ignores CDI devices, so a pod that is given its GPU that way starts without one.",
            [f"containerd {found.version} has " + ("enable_cdi = false" if can else "no CDI support"), *plugin_specs],
            "" if can else "Upgrade containerd to 1.7 or later, or use the nvidia-cdi handler.",
            _site(nvidia_runtime_enable_cdi=True, **found.consent) if can else None,
            ERROR if has_dra or not ours else WARNING,
            CAUSES,
        )
    if written or not (ours or found.injects or node.has_gkes_plugin()):
        yield Finding(
            "handler-absent",
            "runtime",
            f'containerd has no handler {listing(written) or "nvidia"}: `no runtime for "nvidia" is configured`.',
            [handlers, "This collection had added it, so the file was rewritten since" if written else ""],
            "If another program owns the config, that play says what to give it.",
            site(**found.consent),
            ERROR if found.is_for_pods or written else WARNING,
            (*CAUSES, "cdi-not-enabled"),
        )
    elif ours and found.has_kubelet and engine.default_handler not in ours and not found.injects:
        handler, *_others = ours
        yield Finding(
            "default-runtime-runc",
            "runtime",
            f"A pod with no runtime class runs under {engine.default_handler}, where it cannot load NVML.",
            [handlers, f"The default is {engine.default_handler}"],
            f"Give GPU pods and the device plugin `runtimeClassName: {handler}`, or set "
            "nvidia_runtime_default_handler.",
            severity=NOTE,
            follows=CAUSES,
        )


def _recorded(found: Containerd) -> list[str]:
    return list(record.load(found.daemon.config_path).claims.keys) if os.geteuid() == 0 else []


def _cgroups(node: Node, found: Containerd, engine: Engine) -> Iterator[Finding]:
    uses = {name: bool(tables.get(found.table, (*RUNTIMES, name, *CGROUP))) for name in engine.handlers}
    driver = kubelet.setting(node.kubelets(), "cgroup-driver", "cgroupDriver")
    runc = uses.get("runc") if tables.get(found.table, (*RUNTIMES, "runc", "options")) else None
    # A kubelet may ask containerd 2 for its driver, and then ignores its own setting.
    is_asked = versions.key(found.version) >= (2,) and runc is not None
    wanted = driver == "systemd" if driver and not is_asked else runc
    wrong = [name for name in engine.nvidia_handlers if wanted not in (None, uses[name])]
    if wrong:
        ours = runc is wanted is True and all(
            paths.same(engine.handlers[name], OUR_BINARIES.get(name)) for name in wrong
        )
        yield Finding(
            "cgroup-driver-mismatch",
            "runtime",
            f"The handler {listing(wrong)} uses another cgroup driver than the rest of the node, so its pods restart.",
            [f"{name}: SystemdCgroup = {str(value).lower()}" for name, value in uses.items()]
            + [driver and f"kubelet: {driver}"],
            "A handler needs the same options as runc, and both the kubelet's driver.",
            _site() if ours and not found.rancher else None,
            follows=CAUSES,
        )


def check_daemon(node: Node) -> Iterator[Finding]:
    """What runs can differ from what the files say."""
    found = node.containerd()
    if not (found and found.config and found.engine and found.is_for_pods) or found.config.cri_disabled:
        return
    name = found.daemon.unit
    if not found.daemon.pid:
        return
    if os.geteuid():
        raise Refused("Only root may ask containerd: use `become: true`.")
    try:
        live = node.running_containerd()
    except GpuError as error:
        advice = f"`journalctl -u {name or 'containerd'} --grep 'failed to load plugin'` has more."
        configs = [source.data for source in found.config.sources]
        logged = journal.cause(name, r"failed to load plugin.*\bcri\b", configs) if name else []
        message = "containerd's CRI does not answer."
        yield Finding("cri-not-answering", "runtime", message, [*logged, str(error)], advice, follows=CAUSES)
        return
    if live is None:
        return
    pending = [each for each in found.engine.nvidia_handlers if each not in live.handlers]
    if pending or (found.injects and live.enable_cdi is False):
        news = f"the handler {listing(pending)}" if pending else "CDI"
        yield Finding(
            "handler-absent" if pending else "cdi-not-enabled",
            "runtime",
            f"containerd has not been restarted since its config got {news}.",
            [f"The running daemon has {listing(live.handlers, 8)}, and enable_cdi is {live.enable_cdi}"],
            "Or restart containerd.",
            _site(**found.consent),
            follows=CAUSES,
        )
