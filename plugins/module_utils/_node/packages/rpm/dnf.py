"""dnf 4, driven as a command."""

from __future__ import annotations

import os
import re
import urllib.parse
from collections.abc import Sequence

from ...._core import commands, files
from ...._core.errors import GpuError
from ..base import Package
from . import repo_files, rpm
from .tool import Apart, Change, Job, Offer

NAME = "dnf"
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


def run(*words: str, timeout: float = 600, check: bool = True) -> commands.Result:
    return rpm.locked([_program(), *ALWAYS, *words], timeout, check=check)


def is_version_5() -> bool:
    return os.path.realpath(commands.which(NAME) or NAME).endswith("dnf5")


def _program() -> str:
    """dnf 5 has other options and output. Systems that have it also offer dnf 4, which shares its repositories."""
    if not is_version_5():
        return NAME
    if not commands.which("dnf4"):
        raise GpuError(
            "This node has only dnf 5, and packages are installed with dnf 4. Run `dnf install python3-dnf`."
        )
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
    return [
        *(f"--setopt={setting}" for setting in settings),
        "--disablerepo=*" if job.offline else LENIENT,
        *[UNLOCKED] * job.unlocked,
        *["--allowerasing"] * job.erasing,
        "reinstall" if job.again else "install",
        *map(rpm.full_name, job.specs),
    ]


def solve(job: Job) -> Change:
    result = run("--assumeno", *_words(job), check=False)
    if "Dependencies resolved." not in result.out:
        unmatched = re.findall(r"^(?:No match|All matches).*", result.out, re.MULTILINE)
        raise GpuError("\n".join([f"dnf cannot work out the change: {result.reason}", *unmatched[:5]]))
    return parse_change(result.out)


def parse_change(text: str) -> Change:
    """dnf's table, in which a long name has a line to itself."""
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
    """Without keepcache, dnf's next transaction would delete the files."""
    run("-y", "--downloadonly", f"--destdir={folder}", "--setopt=keepcache=1", *_words(job), timeout=3600)


def checks(signed_packages: bool) -> dict[str, bool]:
    """As in NVIDIA's own files."""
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
