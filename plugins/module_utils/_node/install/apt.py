"""apt and dpkg, driven as commands."""

from __future__ import annotations

import fcntl
import os
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..host import commands, files
from ..host.errors import NodeError

LOCK_WAIT = 300
LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock")
# needrestart would otherwise restart services, containerd among them, after an install.
ENVIRONMENT = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "NEEDRESTART_MODE": "l"}
UPDATE_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")
KEEP_CONFIGS = ("--force-confdef", "--force-confold")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    held: bool
    configured: bool


def upstream(version: str) -> str:
    """A package version without its epoch and revision."""
    return version.rpartition(":")[2].rsplit("-", 1)[0]


def architecture() -> str:
    return commands.run(["dpkg", "--print-architecture"]).out.strip()


def installed() -> dict[str, Package]:
    """Every package that is on the node, whole or in part. None where there is no dpkg."""
    if not commands.which("dpkg-query"):
        return {}
    listing = commands.run(["dpkg-query", "-W", "-f", "${db:Status-Abbrev}\t${binary:Package}\t${Version}\n"]).out
    native = ":" + architecture()
    rows = (line.split("\t") for line in listing.splitlines())
    packages = (
        Package(name.removesuffix(native), version, status[0] == "h", status[1] in "iWt")
        for status, name, version in rows
        if status[1] not in "nc"
    )
    return {package.name: package for package in packages}


def available(name: str, options: Sequence[str] = ()) -> list[str]:
    """The versions that the sources offer, newest first."""
    rows = (line.split("|") for line in commands.run(["apt-cache", *options, "madison", "--", name]).out.splitlines())
    return [row[1].strip() for row in rows if len(row) == 3 and row[0].strip() == name and "Packages" in row[2]]


def update() -> None:
    """Someone else's broken source is no error here: what it lacks shows when a package is looked up."""
    _locked(["apt-get", "-q", "update"], 600, check=False)


def update_apart(source_file: str, folder: str) -> list[str]:
    """Read one source into a folder, leaving the node's own lists alone. Returns the options that query it."""
    os.makedirs(f"{folder}/lists/partial")
    settings = {"Etc::sourcelist": source_file, "Etc::sourceparts": "-", "State::lists": f"{folder}/lists"}
    options = [f"-oDir::{key}={value}" for key, value in settings.items()]
    options += ["-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="]
    # The node's update hooks would write stamps and notices.
    files.write(f"{folder}/apt.conf", "".join(f"#clear APT::Update::{hook};\n" for hook in UPDATE_HOOKS).encode())
    _locked(["apt-get", "-q", "-c", f"{folder}/apt.conf", *options, "--error-on=any", "update"], 600)
    return options


def install(packages: Sequence[str], *options: str) -> None:
    """Install without removing anything. What an interrupted dpkg left unconfigured is finished first."""
    if any(not package.configured for package in installed().values()) or os.listdir("/var/lib/dpkg/updates"):
        _locked(["dpkg", *KEEP_CONFIGS, "--configure", "-a"], 3600, check=False)
    argv = ["apt-get", "-q", "-y", "--no-remove", "--no-install-recommends", "-oAcquire::Retries=3", *options]
    _locked([*argv, *(f"-oDpkg::Options::={option}" for option in KEEP_CONFIGS), "install", "--", *packages], 3600)


def mark(action: str, names: Sequence[str]) -> None:
    _locked(["apt-mark", action, "--", *names], 120)


def is_busy() -> bool:
    """Whether a package manager holds its lock. This asks without taking the lock, which could fail that manager."""
    for path in filter(os.path.exists, LOCKS):
        with open(path, "rb") as stream:
            answer = fcntl.fcntl(stream, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        if struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK:
            return True
    return False


def _locked(argv: list[str], timeout: float, *, check: bool = True) -> None:
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        result = commands.run(argv, timeout=timeout, check=False, env=ENVIRONMENT)
        contended = any(text in result.err for text in ("Could not get lock", "locked by another process"))
        if not (result.code and contended and time.monotonic() < deadline):
            break
        time.sleep(2)
    if result.code and (check or contended):
        # apt explains a dependency problem on standard output.
        unmet = "".join(result.out.partition("The following packages have unmet dependencies")[1:])
        raise NodeError(f"{argv[0]} failed: {result.reason}\n{unmet[:1500]}".strip())
