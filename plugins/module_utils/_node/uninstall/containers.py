"""Find the containers that a runtime has, running or stopped. No daemon is started for that, and nothing is written."""

from __future__ import annotations

import glob
import json
import os
import pwd
from collections.abc import Iterator

from ..._core import commands, files
from ..._core.errors import Failed
from ..formats import toml_reader
from ..host import processes
from ..runtimes.containerd import effective
from ..runtimes.containerd_shared import daemon as containerd
from ..runtimes.containerd_shared import dump
from ..runtimes.docker import daemon as docker

DOCKER_DATA = "/var/lib/docker"
CONTAINERD_DATA = "/var/lib/containerd"
STORAGE_CONFIGS = ("/usr/share/containers/storage.conf", "/etc/containers/storage.conf")
# A transient store lists its containers under the second.
STORAGE = ("/var/lib/containers/storage", "/run/containers/storage")


def of(name: str) -> set[str]:
    """Return their ids. Raise GpuError if that cannot be told."""
    return set({"containerd": _of_containerd, "docker": _of_docker, "podman": _of_podman}[name]())


def _of_containerd() -> Iterator[str]:
    found = containerd.find()
    if found is None:
        return
    if not found.pid:
        root = dump.of_file(found.executable, found.config_path).get("root") or CONTAINERD_DATA
        if os.path.exists(f"{root}/io.containerd.metadata.v1.bolt/meta.db"):
            raise Failed("containerd is not running, and only it can read its list. Start it.")
        return
    live = effective.of(found, ask_daemon=False)
    if not live.ctr:
        raise Failed("containerd's client, ctr, is not installed.")
    ctr = [*live.ctr, f"--address={live.address}"]
    for namespace in commands.run([*ctr, "namespaces", "list", "--quiet"]).out.split():
        yield from commands.run([*ctr, f"--namespace={namespace}", "containers", "list", "--quiet"]).out.split()


def _of_docker() -> Iterator[str]:
    """Each container has a folder, which a stopped daemon keeps too."""
    found = docker.find()
    roots = [DOCKER_DATA]
    if found:
        roots = [*found.service.options("data-root"), found.config().get("data-root") or DOCKER_DATA]
    if found and found.service.pid:
        roots.append(docker.info(found.address(found.config()))["DockerRootDir"])
    # With userns-remap the data is in a folder that is named after the remapped ids.
    roots += [path for root in roots for path in glob.glob(f"{glob.escape(root)}/[0-9]*.[0-9]*")]
    roots += [f"{home}/.local/share/docker" for home in _homes().values()]
    for root in roots:
        yield from files.listdir(f"{root}/containers")


def _of_podman() -> Iterator[str]:
    """Read the lists of the storage library, since `podman ps` would create a store, and shows only its user's."""
    shared = [_storage_settings(path) for path in STORAGE_CONFIGS]
    roots = {*STORAGE, *glob.glob("/run/user/*/containers")}
    roots.update(each.get(key, "") for each in shared for key in ("graphroot", "runroot"))
    for (user, uid), home in _homes().items():
        own = _storage_settings(f"{home}/.config/containers/storage.conf")
        moved = [own.get("graphroot", ""), *(each.get("rootless_storage_path", "") for each in shared)]
        for root in ("$HOME/.local/share/containers/storage", *moved):
            for variable, value in (("HOME", home), ("USER", user), ("UID", str(uid))):
                root = root.replace(f"${{{variable}}}", value).replace(f"${variable}", value)
            roots.add(root)
    listed = [
        each
        for root in filter(None, roots)
        for path in glob.glob(f"{glob.escape(root)}/*-containers/*containers.json")
        for each in _ids_in(path)
    ]
    # A container that runs from a store which cannot be seen still has its supervisor.
    yield from listed or (str(process) for process in processes.containers() if process.name == "conmon")


def _ids_in(path: str) -> list[str]:
    try:
        return [each["id"] for each in json.loads(files.read_bytes(path) or b"[]") or []]
    except (ValueError, TypeError, KeyError):
        raise Failed(f"{path} is not a list of containers.") from None


def _storage_settings(path: str) -> dict[str, str]:
    table = toml_reader.parse(files.peek(path).encode(), path).get("storage")
    return {key: value for key, value in table.items() if isinstance(value, str)} if isinstance(table, dict) else {}


def _homes() -> dict[tuple[str, int], str]:
    """Return the home of each user, by name and id. A directory service may list none, so /home is read too."""
    homes = {(each.pw_name, each.pw_uid): each.pw_dir for each in pwd.getpwall()}
    others = (name for name in files.listdir("/home") if f"/home/{name}" not in homes.values())
    return {**homes, **{(name, -1): f"/home/{name}" for name in others}}
