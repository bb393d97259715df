"""Find NVIDIA's apt repositories that are listed twice, or with a key that apt does not accept."""

from __future__ import annotations

import glob
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ...._core import files, system, versions
from ...._core.errors import Failed
from ...._core.finding import Finding
from .. import openpgp, platforms
from . import sources

NVIDIA = re.compile(r"nvidia|/compute/cuda/|gpu-node", re.IGNORECASE)
# The key that signed the CUDA repositories until April 2022.
RETIRED = "7FA2AF80"
TRUSTED = ("/etc/apt/trusted.gpg", "/etc/apt/trusted.gpg.d/*.gpg", "/etc/apt/trusted.gpg.d/*.asc")


@dataclass(frozen=True)
class Entry:
    path: str
    url: str
    suite: str
    signed_by: str


def entries(path: str, text: str) -> Iterator[Entry]:
    """Yield the enabled entries of a one-line or deb822 source file."""
    text = text.replace("\r", "").replace("$(ARCH)", "amd64")
    if not path.endswith(".sources"):
        for options, url, suite in re.findall(
            r"(?m)^[ \t]*deb(?:-src)?[ \t]+(?:\[([^\]\n]*)\][ \t]*)?(\S+)[ \t]+(\S+)", text
        ):
            key = re.search(r"signed-by=(\S+)", options, re.IGNORECASE)
            yield Entry(path, url.rstrip("/"), suite, key[1].strip("\"'") if key else "")
        return
    for stanza in re.split(r"\n[ \t]*\n", re.sub(r"(?m)^#.*\n?", "", text)):
        fields = {key.lower(): value.strip() for key, value in re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)}
        if fields.get("enabled", "yes").lower() not in ("no", "false"):
            for url in fields.get("uris", "").split():
                for suite in fields.get("suites", "").split():
                    yield Entry(path, url.rstrip("/"), suite, fields.get("signed-by", ""))


def diagnose(severity: str) -> Iterator[Finding]:
    paths = ["/etc/apt/sources.list", *sorted(glob.glob(f"{sources.SOURCES}/*"))]
    listed = [
        each for path in paths if path.endswith((".list", ".sources")) for each in entries(path, files.peek(path))
    ]
    repositories: dict[tuple[str, str], list[Entry]] = {}
    for entry in listed:
        repositories.setdefault((entry.url.partition(":")[2], entry.suite), []).append(entry)
    for same in (same for same in repositories.values() if any(NVIDIA.search(each.url + each.path) for each in same)):
        if len({each.signed_by for each in same}) > 1:
            yield Finding(
                "repo-listed-twice",
                "packages",
                f"{same[0].url} is listed with different keys, which stops all of apt.",
                [f"{each.path}: signed by {each.signed_by[:200] or 'any trusted key'}" for each in same],
                "Keep one of these entries.",
                severity=severity,
            )
        else:
            yield from _key(same[0], severity)


def _key(entry: Entry, severity: str) -> Iterator[Finding]:
    release = system.os_release()
    cuda = re.search(r"/compute/cuda/repos/(?:debian|ubuntu)(\d+)", entry.url)
    keys, problem = _keys(entry)
    strict = release.get("ID", "").lower() == "debian" and versions.key(release.get("VERSION_ID", "99")) >= (13,)
    if strict and cuda and not re.search(r"/debian1[3-9]/|/ubuntu2[6-9]", entry.url):
        yield Finding(
            "repo-key-sha1",
            "packages",
            "Debian 13 rejects the key of this older release's repository, whose own signature uses SHA-1.",
            [f"{entry.path} lists {entry.url}", f"The node is {release.get('PRETTY_NAME', 'Debian')}"],
            f"Remove that entry. The Debian 13 repository has the key {platforms.DEBIAN_13_KEY[1][-8:]}.",
            severity=severity,
        )
        return
    ended = {key: end for key, end in keys.items() if key.endswith(RETIRED) or (end and end < time.time())}
    usable = set(keys) - set(ended)
    # Among keys that are trusted for every repository, only NVIDIA's own tell anything.
    current = {platforms.CUDA_KEY[1], platforms.DEBIAN_13_KEY[1], platforms.UBUNTU_26_KEY[1]}
    retired_only = cuda and any(key.endswith(RETIRED) for key in keys) and current.isdisjoint(usable)
    if (
        (entry.signed_by and not usable)
        or retired_only
        or (not entry.signed_by and platforms.TOOLKIT_KEY[1] in ended and not cuda)
    ):
        told = [
            f"{key} " + (f"expired on {time.strftime('%Y-%m-%d', time.gmtime(end))}" if end else "was retired in 2022")
            for key, end in ended.items()
        ]
        yield Finding(
            "repo-key-outdated",
            "packages",
            f"apt has no valid key for {entry.url}, so it brings no packages.",
            [f"{entry.path} takes its key from {entry.signed_by[:200] or 'the trusted keyrings'}", problem, *told],
            "Install the repository's current key, or remove the entry.",
            severity=severity,
        )


def _keys(entry: Entry) -> tuple[dict[str, int | None], str]:
    """Return the keys that may sign a repository, with their ends, and why any are missing."""
    if openpgp.BEGIN in entry.signed_by:
        contents = {"Signed-By": re.sub(r"(?m)^[ \t]*\.?", "", entry.signed_by).encode()}
    else:
        named = [word for word in re.split(r"[,\s]+", entry.signed_by) if word.startswith("/")]
        paths = named or [path for pattern in TRUSTED for path in glob.glob(pattern)]
        contents = {path: files.read_bytes(path) or b"" for path in paths}
    keys, problem = {}, ""
    for path, content in contents.items():
        try:
            keys.update(openpgp.expiries(content))
            problem = problem if content else f"{path} is missing or empty"
        except ValueError as error:
            problem = f"{path} is not a key file: {error}"
    if entry.signed_by and not keys and not problem and openpgp.BEGIN.encode() not in b"".join(contents.values()):
        raise Failed(f"The key of {entry.path} has a format that this check does not read.")
    return keys, problem
