"""Tell whether `docker run --gpus` works. Compose's GPU reservations send the same request.

dockerd looks for NVIDIA's hooks on its PATH once, as it starts, and takes such requests only if it found one. A reload
does not repeat the search, and /info does not tell its outcome.
"""

from __future__ import annotations

import http.client
import os
import shutil

from ...._core import commands, versions
from ...._core.errors import Failed
from ...cdi import default_kind
from ...formats import unix_http
from ...gpu import toolkit
from .. import oci_runtime
from ..service import Service, start_time
from .settings import STOCK, Settings

LEGACY_HOOK = "nvidia-container-runtime-hook"
CDI_HOOK = "nvidia-cdi-hook"
FIRST_THROUGH_CDI = (29, 2)
ANSWER_SECONDS = 30
LABEL = "gpunode.provision.verify"
NO_DRIVER = "could not select device driver"
BROKEN = "`docker run --gpus` and Compose's GPU reservations do not work"
PENDING = f"{BROKEN} until Docker is restarted, because it started before the container toolkit was installed."
# This container has no image and cannot start, since a request may not have both a count and ids. dockerd checks that
# only after it has chosen a driver, so its refusal tells whether it has one. From 29.3 a request for "gpu" alone
# would match the driver for AMD's GPUs, which a daemon without NVIDIA's falls back on.
QUESTION = {
    "Cmd": ["/none"],
    "Labels": {LABEL: ""},
    "HostConfig": {
        "NetworkMode": "none",
        "Runtime": STOCK,
        "LogConfig": {"Type": "none"},
        "DeviceRequests": [{"Count": 1, "DeviceIDs": ["0"], "Capabilities": [["gpu", "nvidia"]]}],
    },
}


def hooks(dockerd: Service, version: str) -> list[str]:
    """Return the hooks that a dockerd of this version finds if it starts now."""
    names = [LEGACY_HOOK, CDI_HOOK] if versions.key(version) >= FIRST_THROUGH_CDI else [LEGACY_HOOK]
    search_path = dockerd.environment.get("PATH") or commands.SYSTEM_PATH
    return [path for name in names if (path := shutil.which(name, path=search_path))]


def needs_restart(dockerd: Service, version: str, address: str, seconds: float = ANSWER_SECONDS) -> bool:
    """Return whether the running daemon lacks the driver that a restart would give it.

    A hook that is newer than the daemon may only have been upgraded, so the daemon is asked then.
    """
    found = hooks(dockerd, version)
    if not (found and dockerd.pid):
        return False
    started = start_time(dockerd.pid)
    if any(max(os.lstat(path).st_ctime, os.stat(path).st_ctime) < started for path in found):
        return False
    return NO_DRIVER in _refusal(address, seconds)


def uses_legacy_hook(version: str, settings: Settings) -> bool:
    """Return whether the request reaches the container as NVIDIA_VISIBLE_DEVICES, and not as CDI devices."""
    return versions.key(version) < FIRST_THROUGH_CDI or not settings.spec_dirs


def obstacle(dockerd: Service, version: str, settings: Settings) -> str:
    """Return what keeps --gpus from working even after a restart, or an empty string."""
    found = [os.path.basename(path) for path in hooks(dockerd, version)]
    if CDI_HOOK in found and not uses_legacy_hook(version, settings):
        return ""
    if LEGACY_HOOK not in found:
        return f"{BROKEN}, because {LEGACY_HOOK} is not on dockerd's PATH. The package nvidia-container-toolkit has it."
    if default_kind.setting(toolkit.CONFIG, "nvidia-container-cli", "no-cgroups") is True:
        return (
            f"{BROKEN} for root, because {toolkit.CONFIG} has no-cgroups = true, so NVIDIA's hook grants no access to "
            "the GPUs. Use --device, or set it to false if no rootless container needs it."
        )
    # NVIDIA's runtime takes the hook out of a container, and acts on the request itself.
    if oci_runtime.is_nvidia(settings.runtimes.get(settings.default_runtime, "")):
        return ""
    mode = default_kind.setting(toolkit.CONFIG, default_kind.RUNTIME, "mode")
    if mode in (None, "auto", "legacy") or default_kind.setting(toolkit.CONFIG, LEGACY_HOOK, "skip-mode-detection"):
        return ""
    return (
        f'{BROKEN} without --runtime nvidia, because {toolkit.CONFIG} has mode = "{mode}", which NVIDIA\'s hook '
        'refuses. Set it to "auto"; the runtime nvidia-cdi stays in CDI mode.'
    )


def _refusal(address: str, seconds: float) -> str:
    """Return dockerd's reason for not starting QUESTION, whose container is removed again."""
    name = f"gpu-node-check-{os.urandom(4).hex()}"
    try:
        try:
            status, answer = unix_http.send(address, "POST", f"/containers/create?name={name}", seconds, QUESTION)
            if status != http.client.CREATED:
                raise http.client.HTTPException(answer.decode(errors="replace").strip()[:300])
            return unix_http.send(address, "POST", f"/containers/{name}/start", seconds)[1].decode(errors="replace")
        finally:
            unix_http.send(address, "DELETE", f"/containers/{name}?force=true", seconds)
    except (OSError, http.client.HTTPException) as error:
        raise Failed(f"Docker could not be asked whether it takes --gpus: {error}") from None
