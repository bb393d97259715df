"""config.toml: where it is, its defaults, and `nvidia-ctk config`."""

import json
import os
from pathlib import Path

from . import Failure, cache

RUNTIME = "nvidia-container-runtime"
CDI = f"{RUNTIME}.modes.cdi"
ROOT = "nvidia-container-cli.root"
ACCEPT_MOUNTS = "accept-nvidia-visible-devices-as-volume-mounts"
ACCEPT_VARIABLE = "accept-nvidia-visible-devices-envvar-when-unprivileged"
UNSET_BY_DEFAULT = {ROOT: "", f"{RUNTIME}.debug": "", ACCEPT_MOUNTS: False, ACCEPT_VARIABLE: True}


def defaults(release):
    return {
        "disable-require": False,
        "nvidia-container-cli.ldconfig": "@/sbin/ldconfig",
        "nvidia-container-cli.load-kmods": True,
        f"{RUNTIME}.log-level": "info",
        f"{RUNTIME}.mode": "auto",
        f"{RUNTIME}.runtimes": ["docker-runc", "runc", "crun"] if release.old else ["runc", "crun"],
        f"{CDI}.annotation-prefixes": ["cdi.k8s.io/"],
        f"{CDI}.default-kind": "nvidia.com/gpu",
        f"{CDI}.spec-dirs": ["/etc/cdi", "/var/run/cdi"],
        "nvidia-ctk.path": "nvidia-ctk",
    }


def location(release):
    chosen = not release.old and os.environ.get("NVIDIA_CTK_CONFIG_FILE_PATH")
    return Path(chosen or Path(os.environ.get("XDG_CONFIG_HOME") or "/etc", RUNTIME, "config.toml"))


def load(release, path=None):
    """The settings, by dotted name."""
    path = Path(path or location(release))
    if not path.exists():
        return defaults(release)
    return {**defaults(release), **dict(_flatten(cache.parsed("toml", path.read_text(), _parse)))}


def _parse(text):
    import tomllib  # Python 3.11, so only when there is a file

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Failure(f"error loading config: {error}") from error


def _flatten(table, prefix=""):
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def edit(release, path, assignments):
    """The text of the file after `--set`. Comments are dropped and values go unchecked."""
    settings = load(release, path)
    for assignment in assignments:
        key, _equals, value = assignment.partition("=")
        if key not in defaults(release) and key not in UNSET_BY_DEFAULT:
            raise Failure(f"invalid --set option {assignment}: invalid config option: undefined field: {key}")
        kind = type({**UNSET_BY_DEFAULT, **defaults(release)}[key])
        settings[key] = value.split(":") if kind is list else value != "false" if kind is bool else value
    tables = {}
    for name, value in settings.items():
        table, _dot, key = name.rpartition(".")
        tables.setdefault(table, []).append(f"{key} = {json.dumps(value)}\n")
    return "\n".join((table and f"[{table}]\n") + "".join(lines) for table, lines in sorted(tables.items()))
