"""Implement `Tool` with the command zypper.

Its lock file is edited as text, since its own commands would write the whole file anew, without its comments.
"""

from __future__ import annotations

import re
import tempfile
import urllib.parse
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from ...._core import commands, files
from ...._core.errors import Failed
from ..base import Change, Package
from . import repo_files, rpm
from .tool import Apart, Job, Offer

NAME = "zypper"
SYSTEMS: tuple[str, ...] = ("suse", "sles")
REPOSITORIES = "/etc/zypp/repos.d"
KEYS = "/etc/zypp"
CONFIGS = ("/etc/zypp/zypp.conf", "/usr/etc/zypp/zypp.conf")
PROXY = "/etc/sysconfig/proxy"
# Advice to reboot or to restart zypper, somebody else's broken repository, and a script that failed, as for dnf.
DONE = (0, 102, 103, 106, 107)
NO_MATCH, NO_REPOSITORIES = 104, 6
COMING = ("to-install", "to-upgrade", "to-downgrade", "to-reinstall", "to-upgrade-change-arch")


def _run(words: Sequence[str], done: Sequence[int], env: Mapping[str, str], timeout: float) -> ElementTree.Element:
    result = rpm.locked([NAME, "--non-interactive", "--xmlout", *words], timeout, check=False, env=env)
    answer = parse(result.out)
    if result.code not in done:
        raise Failed(f"zypper failed: {reason(answer) or result.reason}")
    return answer


def parse(output: str) -> ElementTree.Element:
    """Return zypper's answer. What the packages' scripts print can spoil the XML, and then only its errors are kept."""
    try:
        return ElementTree.fromstring(output)
    except ElementTree.ParseError:
        stream = ElementTree.Element("stream", spoilt="yes")
        for text in re.findall(r'<message type="error">([^<]*)', output):
            ElementTree.SubElement(stream, "message", type="error").text = text
        return stream


def reason(answer: ElementTree.Element) -> str:
    """Return why zypper failed. A conflict comes as a question that nobody answered."""
    found = (*answer.iterfind(".//prompt/description"), *answer.iterfind(".//message[@type='error']"))
    return "\n".join(dict.fromkeys((each.text or "").strip() for each in found))[:1500].strip()


def _whole(answer: ElementTree.Element) -> ElementTree.Element:
    if answer.get("spoilt"):
        raise Failed("zypper's answer is not XML. Check that `zypper --xmlout repos` prints nothing else.")
    return answer


def _lists(apart: Apart | None) -> tuple[list[str], dict[str, str]]:
    """Return the options and variables for separate lists. zypper trusts rpm's keys, so ours gets a root of its own."""
    if apart is None:
        return [], {}
    folder = apart.folder
    places = ["--root", folder, "--reposd-dir", f"{folder}/repos"] if apart.key else ["--cache-dir", folder]
    return places, {"ZYPP_LOGFILE": f"{folder}/log"}


def refresh(apart: Apart | None) -> str | None:
    places, env = _lists(apart)
    if apart and apart.key:
        rpm.locked(["rpm", "--root", apart.folder, "--import", apart.key], 60)
    result = rpm.locked([NAME, "--non-interactive", "--xmlout", *places, "refresh"], 1800, check=False, env=env)
    return (reason(parse(result.out)) or result.reason) if result.code else None


def search(patterns: Sequence[str], apart: Apart | None) -> list[Offer]:
    """Return the offers. A name without wildcards also finds those that it is a part of."""
    places, env = _lists(apart)
    query = ("search", "--details", "--type", "package", "--", *patterns)
    answer = _run([*places, "--no-refresh", *query], (*DONE, NO_MATCH, NO_REPOSITORIES), env, 600)
    found = ((each, each.get("repository", "")) for each in _whole(answer).iter("solvable"))
    return [Offer(_package(each), source) for each, source in found if source != "(System Packages)"]


def _package(solvable: ElementTree.Element) -> Package:
    return rpm.package(*(solvable.get(key, "") for key in ("name", "arch", "edition")))


def config() -> str:
    return next(filter(None, map(files.peek, CONFIGS)), "")


def _install(job: Job, before: Sequence[str] = (), after: Sequence[str] = ()) -> ElementTree.Element:
    words = ["install", "--no-recommends", "--auto-agree-with-licenses", "--oldpackage"]
    words.append("--force-resolution" if job.erasing else "--no-force-resolution")
    if job.again:
        words.append("--force")
    if job.trusted:
        words.append("--allow-unsigned-rpm")
    with tempfile.TemporaryDirectory() as folder:
        # --disable-repositories would also disable the one that zypper makes of the files.
        offline = ["--reposd-dir", f"{folder}/none", "--cache-dir", folder] if job.offline else []
        # No option sets the locks aside, so a copy of the config does.
        files.write(f"{folder}/zypp.conf", f"{config()}\n[main]\nlocksfile.apply = false\n".encode())
        env = {"ZYPP_CONF": f"{folder}/zypp.conf"} if job.unlocked else {}
        places, log = _lists(job.apart)
        argv = [*before, *offline, *places, "--no-refresh", *words, *after, "--", *job.specs]
        return _run(argv, DONE, {**env, **log}, 7200)


def solve(job: Job) -> Change:
    return parse_change(_whole(_install(job, after=["--dry-run"])))


def parse_change(answer: ElementTree.Element) -> Change:
    def listed(*kinds: str) -> list[Package]:
        paths = (f".//install-summary/{kind}/solvable[@type='package']" for kind in kinds)
        return [_package(each) for path in paths for each in answer.iterfind(path)]

    coming = list(dict.fromkeys(listed(*COMING)))
    return Change(coming, {each.name for each in listed("to-remove")} - {each.name for each in coming})


def install(job: Job) -> None:
    _install(job)


def download(job: Job, folder: str) -> None:
    _install(job, ["--pkg-cache-dir", folder], ["--download-only"])


def checks(signed_packages: bool) -> dict[str, bool]:
    return {"gpgcheck": True, "repo_gpgcheck": True, "pkg_gpgcheck": signed_packages}


def proxy(url: str) -> str:
    return proxy_in(files.peek(PROXY), url)


def proxy_in(config: str, url: str) -> str:
    pairs = re.findall(r"^[ \t]*(\w+)=(.*)", config, re.MULTILINE)
    values = {name: value.rstrip().strip("\"'") for name, value in pairs}
    parts = urllib.parse.urlsplit(url)
    if values.get("PROXY_ENABLED", "").lower() != "yes":
        return ""
    direct = (name.strip().lstrip(".").lower() for name in values.get("NO_PROXY", "").split(","))
    if any(name and f".{parts.hostname}".endswith(f".{name}") for name in direct):
        return "DIRECT"
    return str(values.get(f"{parts.scheme.upper()}_PROXY", ""))


def _lock_settings() -> dict[str, str]:
    return repo_files.sections(config()).get("main", {})


def lock_file() -> str:
    return _lock_settings().get("locksfile.path", "/etc/zypp/locks")


def _stanzas(text: str) -> list[str]:
    """Return the stanzas, each with the empty line that ends it."""
    return re.findall(r"(?:[^\S\n]*\S[^\n]*(?:\n|$))*(?:[^\S\n]*(?:\n|$))", text)


def _locked_name(stanza: str) -> str | None:
    """Return the package that a stanza locks wholly. A lock for a version or a repository leaves others free."""
    pairs = re.findall(r"^[ \t]*(\w+)[ \t]*:(.*)", stanza, re.MULTILINE)
    values = {key: value.strip() for key, value in pairs}
    name = values.get("solvable_name", "")
    plain = len(values) == len(pairs) and not {"version", "repo", "install_status"} & set(values)
    return name if plain and values.get("type", "package") == "package" and re.fullmatch(r"[\w+.-]+", name) else None


def locked_names(text: str) -> set[str]:
    return set(filter(None, map(_locked_name, _stanzas(text))))


def lock_entry(package: Package) -> str:
    return f"type: package\nmatch_type: glob\ncase_sensitive: on\nsolvable_name: {package.name}\n\n"


def without_locks(text: str, names: Sequence[str]) -> str:
    return "".join(stanza for stanza in _stanzas(text) if _locked_name(stanza) not in names)


def lock_plugin_lacking() -> str | None:
    return None


def lock_obstacle() -> str | None:
    if not commands.which(NAME):
        return "the node has no zypper"
    return "zypp.conf turns locks off" if _lock_settings().get("locksfile.apply", "").lower() in repo_files.NO else None
