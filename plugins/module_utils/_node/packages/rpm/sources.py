"""Implement `Sources` for dnf and zypper, with the keys that rpm needs."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ...._core import files, system
from ...._core.errors import Failed, Refused
from ...._core.plan import Plan
from ...host import own_files
from .. import interface, openpgp, platforms
from ..base import Offers
from ..repository import Repository
from . import record, repo_files, rpm
from .tool import Apart, Catalogue, Tool

# NVIDIA signs only the index of these.
UNSIGNED_PACKAGES = ("toolkit",)


def checked_key(tool: Tool, repository: Repository) -> tuple[str, str]:
    """Return the fingerprint and the text of the repository's key, without the file's other keys."""
    url, wanted = repository.key_url, repository.fingerprint
    if not (wanted or url.startswith(platforms.NVIDIA_HOST)):
        raise Refused(
            f"No fingerprint is known for {url}, and without one a key is taken only from {platforms.NVIDIA_HOST}. "
            f"Set nvidia_{repository.name}_repo_key_fingerprint to what `gpg --show-keys` prints for NVIDIA's file."
        )
    try:
        found = openpgp.keys(repository.download_key(tool.proxy(url)).decode(errors="replace"))
    except ValueError as error:
        raise Refused(f"{url} is not a public key: {error}.") from error
    # NVIDIA names a key's file after the end of its fingerprint.
    ending = wanted or url.rpartition("/")[2].removesuffix(".pub").upper()
    for fingerprint, text in found.items():
        if fingerprint.endswith(ending):
            return fingerprint, text
    raise Refused(
        f"{url} does not have the key {ending}, but {', '.join(list(found)[:5]) or 'none that rpm can use'}. "
        f"Check the {repository.name} repository's URL and key fingerprint."
    )


def import_key(owner: str, fingerprint: str, path: str) -> None:
    if not rpm.key_package(fingerprint):
        record.add("keys", f"{owner}:{fingerprint}")
        rpm.locked(["rpm", "--import", path], 60)


def plan_forget_keys(owner: str, *, erase: bool = True) -> Plan:
    result, verb = Plan(), "remove" if erase else "leave"
    for entry in sorted(record.get("keys")):
        if entry.startswith(f"{owner}:"):
            result.add(f"{verb} the key of {owner} in rpm", partial(_forget_key, entry, erase))
    return result


def _forget_key(entry: str, erase: bool) -> None:
    found = rpm.key_package(entry.partition(":")[2]) if erase else None
    rpm.erase([found] if found else [])
    record.drop("keys", entry)


@dataclass(frozen=True)
class Sources(interface.Sources):
    tool: Tool

    def entry(self, name: str) -> tuple[str | None, str | None]:
        url = repo_files.sections(files.peek(self._path(name))).get(f"gpu-node-{name}", {}).get("baseurl")
        with contextlib.suppress(ValueError):
            return url, next(iter(openpgp.keys(files.peek(self.key_path(name)))), None)
        return url, None

    def listed_by_others(self, repository: Repository) -> bool:
        return repo_files.place(repository.url) in self._places(repository.name, ours=False)

    @contextlib.contextmanager
    def preview(self, repository: Repository) -> Iterator[Offers]:
        with tempfile.TemporaryDirectory() as folder:
            apart = Apart(folder, f"{folder}/key.asc")
            files.write(f"{folder}/key.asc", checked_key(self.tool, repository)[1].encode())
            files.write(f"{folder}/repos/preview.repo", self._entry(repository, f"{folder}/key.asc"))
            trouble = self.tool.refresh(apart)
            if trouble:
                raise Failed(
                    f"{repository.url} cannot be read, or is not signed by the key in {repository.key_url}. "
                    f"Check the {repository.name} repository's URL and key fingerprint. {trouble}"
                )
            yield Catalogue(self.tool, apart)

    def add(self, repository: Repository) -> None:
        if self.listed_by_others(repository):
            return
        (fingerprint, key), path = checked_key(self.tool, repository), self.key_path(repository.name)
        own_files.refuse_anothers([path, self._path(repository.name)])
        files.write(path, key.encode(), 0o644)
        # dnf checks an index with a key ring of its own.
        if self._checks(repository)["gpgcheck"]:
            import_key(repository.name, fingerprint, path)
        files.write(self._path(repository.name), self._entry(repository, path), 0o644)

    def plan_remove(self, name: str) -> Plan:
        """Plan to remove our entry. Its key stays in rpm if somebody else has listed the repository since."""
        result = plan_forget_keys(name, erase=not self._places(name, ours=True) & self._places(name, ours=False))
        own_files.plan_remove(result, self._path(name))
        own_files.plan_remove(result, self.key_path(name))
        return result

    def _path(self, name: str) -> str:
        return f"{self.tool.REPOSITORIES}/gpu-node-{name}.repo"

    def key_path(self, name: str) -> str:
        return f"{self.tool.KEYS}/gpu-node-{name}.asc"

    def _checks(self, repository: Repository) -> dict[str, bool]:
        return self.tool.checks(repository.name not in UNSIGNED_PACKAGES)

    def _entry(self, repository: Repository, key_path: str) -> bytes:
        name = f"gpu-node-{repository.name}"
        return repo_files.render(name, repository.url, key_path, self._checks(repository)).encode()

    def _places(self, name: str, *, ours: bool) -> set[str]:
        machine, release = os.uname().machine, system.os_release().get("VERSION_ID", "").partition(".")[0]
        variables = {"basearch": machine, "arch": machine, "releasever": release, "releasever_major": release}
        folder = self.tool.REPOSITORIES
        paths = (f"{folder}/{each}" for each in files.listdir(folder) if each.endswith(".repo"))
        texts = (files.peek(path) for path in paths if (path == self._path(name)) == ours)
        return {place for text in texts for place in repo_files.places(text, variables)}
