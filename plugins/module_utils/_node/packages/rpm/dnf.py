"""Implement `Tool` with the command dnf 4, and choose the driver's module stream on the systems that have one.

The list of the versionlock plugin is edited as text, since its commands need the repositories and leave comments.
"""

from __future__ import annotations

import os
import re
import urllib.parse
from collections.abc import Sequence
from contextlib import AbstractContextManager

from ...._core import commands, files
from ...._core.errors import Failed, Refused
from ...host import backups
from .. import recipes
from ..base import Change, Package
from . import repo_files, rpm
from .tool import Apart, Job, Offer

NAME = "dnf"
SYSTEMS: tuple[str, ...] = ("rhel", "fedora", "centos", "amzn")
REPOSITORIES = "/etc/yum.repos.d"
KEYS = "/etc/pki/rpm-gpg"
CONFIG = "/etc/dnf/dnf.conf"
# Left to itself, dnf waits for a lock for ever, and stops at anybody's broken repository.
ALWAYS = ("--setopt=exit_on_lock=1", "--color=never")
LENIENT = "--setopt=*.skip_if_unavailable=1"
UNLOCKED = "--disableplugin=versionlock"
# Nothing comes unasked, and nothing goes: no unused dependency, and no old kernel.
SPARING = ("install_weak_deps=0", "clean_requirements_on_remove=0", "installonly_limit=0", "strict=1")
COMING = ("Installing", "Upgrading", "Downgrading", "Reinstalling")
STREAM_FILE = f"/etc/dnf/modules.d/{recipes.DRIVER_MODULE}.module"
LOCK_CONFIG = "/etc/dnf/plugins/versionlock.conf"
LOCK_LIST = "/etc/dnf/plugins/versionlock.list"
OSTREE = "/run/ostree-booted"
# NAME-EPOCH:VERSION-RELEASE.ARCH, or with the epoch in front as yum wrote it.
LOCK_ENTRY = r"(?:\d+:)?([\w+.-]+)-(?:\d+:)?\d[^\s*-]*-[^\s*-]+?(\.i[3-6]86)?(?:\.\*)?"


def run(*words: str, timeout: float = 600, check: bool = True) -> commands.Result:
    return rpm.locked([_program(), *ALWAYS, *words], timeout, check=check)


def is_version_5() -> bool:
    return os.path.realpath(commands.which(NAME) or NAME).endswith("dnf5")


def _program() -> str:
    """Return dnf 4. dnf 5 has other options and output, and its systems offer dnf 4 too, on the same repositories."""
    if not is_version_5():
        return NAME
    if not commands.which("dnf4"):
        raise Refused("This node has only dnf 5, and packages are installed with dnf 4. Run `dnf install python3-dnf`.")
    return "dnf4"


def _lists(apart: Apart | None) -> list[str]:
    if apart is None:
        return [LENIENT]
    places = [f"--setopt={name}={apart.folder}" for name in ("cachedir", "logdir")]
    return [*places, f"--setopt=reposdir={apart.folder}/repos" if apart.key else LENIENT]


def refresh(apart: Apart | None) -> str | None:
    result = run("-y", *_lists(apart), "makecache", "--refresh", timeout=1800, check=False)
    return result.reason if result.code or "Ignoring repositories" in result.err else None


def search(patterns: Sequence[str], apart: Apart | None) -> list[Offer]:
    query = ("repoquery", "--disable-modular-filtering", "--qf", "offer %{name} %{arch} %{evr} %{repoid}")
    listing = run("-q", "--cacheonly", UNLOCKED, *_lists(apart), *query, *patterns).out
    rows = re.findall(r"^offer (\S+) (\S+) (\S+) (\S+)$", listing, re.MULTILINE)
    return [Offer(rpm.package(*row[:3]), row[3]) for row in rows if row[1] != "src"]


def _words(job: Job) -> list[str]:
    settings = [*SPARING, f"localpkg_gpgcheck={int(not job.trusted)}"]
    settings += [f"{name}.module_hotfixes=1" for name in job.unfiltered]
    words = [f"--setopt={setting}" for setting in settings]
    words += ["--disablerepo=*"] if job.offline else _lists(job.apart)
    if job.unlocked:
        words.append(UNLOCKED)
    if job.erasing:
        words.append("--allowerasing")
    return [*words, "reinstall" if job.again else "install", *map(rpm.full_name, job.specs)]


def solve(job: Job) -> Change:
    result = run("--assumeno", *_words(job), check=False)
    if "Dependencies resolved." not in result.out:
        unmatched = re.findall(r"^(?:No match|All matches).*", result.out, re.MULTILINE)
        raise Failed("\n".join([f"dnf cannot work out the change: {result.reason}", *unmatched[:5]]))
    return parse_change(result.out)


def parse_change(text: str) -> Change:
    """Read dnf's table, in which a long name has a line to itself."""
    table = text.partition("Dependencies resolved.")[2].partition("Transaction Summary")[0]
    coming: list[Package] = []
    going: set[str] = set()
    for verb, section in re.findall(r"^([A-Z][a-z]+)[^\n]*:\n((?: .*\n)*)", table, re.MULTILINE):
        rows = re.findall(r"^ (\S+)\s+(\w+)\s+(\S+-\S+)\s+\S+\s+[\d.]+", section, re.MULTILINE)
        found = [rpm.package(*row) for row in rows]
        if verb in COMING:
            coming += found
            replaced = re.findall(r"^ +replacing\s+(\S+)\.(\w+)\s+(\S+)", section, re.MULTILINE)
            going.update(rpm.package(*row).name for row in replaced)
        elif verb == "Removing":
            going.update(each.name for each in found)
    return Change(coming, going - {each.name for each in coming})


def install(job: Job) -> None:
    run("-y", *_words(job), timeout=7200)


def download(job: Job, folder: str) -> None:
    """Download the files. Without keepcache, dnf's next transaction would delete them."""
    run("-y", "--downloadonly", f"--destdir={folder}", "--setopt=keepcache=1", *_words(job), timeout=3600)


def checks(signed_packages: bool) -> dict[str, bool]:
    """Return the settings that NVIDIA's own files have."""
    return {"gpgcheck": signed_packages, "repo_gpgcheck": not signed_packages}


def proxy(url: str) -> str:
    return proxy_in(files.peek(CONFIG))


def proxy_in(config: str) -> str:
    main = repo_files.sections(config).get("main", {})
    setting, user = main.get("proxy", ""), main.get("proxy_username")
    if setting.lower() == "_none_":
        return "DIRECT"
    if not (setting and user):
        return setting
    login = ":".join(urllib.parse.quote(each, safe="") for each in (user, main.get("proxy_password", "")))
    return setting.replace("://", f"://{login}@", 1)


def _lock_settings() -> dict[str, str]:
    return repo_files.sections(files.peek(LOCK_CONFIG)).get("main", {})


def lock_file() -> str:
    return _lock_settings().get("locklist", LOCK_LIST).removeprefix("file://")


def _locked_name(line: str) -> str | None:
    match = re.fullmatch(LOCK_ENTRY, line.strip())
    return match[1] + (match[2] or "") if match else None


def locked_names(text: str) -> set[str]:
    return set(filter(None, map(_locked_name, text.splitlines())))


def lock_entry(package: Package) -> str:
    name, architecture = re.findall(r"^(.+?)(?:\.(i[3-6]86))?$", package.name)[0]
    return f"{name}-{'' if ':' in package.version else '0:'}{package.version}.{architecture or '*'}\n"


def without_locks(text: str, names: Sequence[str]) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if _locked_name(line) not in names)


def lock_plugin_lacking() -> str | None:
    return None if os.path.exists(LOCK_CONFIG) else recipes.VERSIONLOCK


def lock_obstacle() -> str | None:
    if not commands.which(NAME) or is_version_5() or os.path.exists(OSTREE):
        return "dnf 4 does not manage this node's packages"
    main = repo_files.sections(files.peek(CONFIG)).get("main", {})
    for file, value in ((LOCK_CONFIG, _lock_settings().get("enabled")), (CONFIG, main.get("plugins"))):
        if (value or "").lower() in repo_files.NO:
            return f"{file} turns dnf's version locks off"
    return None


def changing_stream() -> AbstractContextManager[None]:
    """Back up the choice of stream around a change, such as an install, in which dnf enables a default unasked."""
    return backups.changing(backups.DRIVER, STREAM_FILE)


def _enabled_stream() -> str | None:
    values = repo_files.sections(files.peek(STREAM_FILE)).get(recipes.DRIVER_MODULE, {})
    return values.get("stream") if values.get("state", "").lower() in ("enabled", "1", "true") else None


def select_stream(stream: str | None) -> None:
    """Enable a stream, with no network. If none has that name, as in a plain mirror, the node's own choice holds."""
    if stream and stream == _enabled_stream():
        return
    if stream and stream in _offered_streams():
        with changing_stream():
            _module("-y", "--setopt=module_stream_switch=1", "enable", f"{recipes.DRIVER_MODULE}:{stream}")
    else:
        backups.restore(backups.DRIVER, STREAM_FILE)


def _offered_streams() -> list[str]:
    listing = _module("-q", "list", recipes.DRIVER_MODULE, check=False)
    return re.findall(rf"^{recipes.DRIVER_MODULE} +(\S+)", listing, re.MULTILINE)


def _module(*words: str, check: bool = True) -> str:
    return run("--cacheonly", LENIENT, UNLOCKED, "module", *words, check=check).out
