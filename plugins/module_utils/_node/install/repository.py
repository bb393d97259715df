"""A signed, flat apt repository, trusted through one key fingerprint."""

from __future__ import annotations

import contextlib
import http.client
import re
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass

from ..host import commands, files
from ..host.errors import NodeError
from ..host.plan import Plan
from . import apt

SOURCES = "/etc/apt/sources.list.d"
MAX_KEY_BYTES = 256 * 1024


@dataclass(frozen=True)
class Repository:
    name: str
    url: str
    key_url: str
    fingerprint: str

    @classmethod
    def of(cls, name: str, base: str, folder: str, key_path: str, fingerprint: str) -> Repository:
        if not re.fullmatch(r"(https?://|file:/)[^\s@]+", base):
            raise NodeError(
                f"The {name} repository URL must start with https://, http:// or file:/ and hold no blank or password. "
                "apt reads passwords from /etc/apt/auth.conf.d."
            )
        compact = "".join(fingerprint.split()).upper()
        if not re.fullmatch(r"[0-9A-F]{40}", compact):
            raise NodeError(f"The {name} repository's key fingerprint {fingerprint!r} is not 40 hexadecimal digits.")
        return cls(name, f"{base.rstrip('/')}/{folder}", f"{base.rstrip('/')}/{key_path}", compact)

    @property
    def source_path(self) -> str:
        return f"{SOURCES}/gpu-node-{self.name}.sources"

    @property
    def key_path(self) -> str:
        return f"/etc/apt/keyrings/gpu-node-{self.name}.asc"

    @contextlib.contextmanager
    def on_trial(self) -> Iterator[None]:
        """Add the repository and update. If that or the block fails, apt's sources are put back as they were."""
        before = {path: files.read_bytes(path) for path in (self.source_path, self.key_path)}
        try:
            if _listed_by_others(self.url, self.source_path):
                files.remove(self.source_path)
            else:
                self._add()
            apt.update()
            yield
        except NodeError:
            for path, data in before.items():
                if data is None:
                    files.remove(path)
                else:
                    files.write(path, data)
            raise

    def _add(self) -> None:
        files.write(self.key_path, _download_key(self.key_url), 0o644)
        source = f"Types: deb\nURIs: {self.url}\nSuites: /\nSigned-By: {self.key_path} {self.fingerprint}\n"
        files.write(self.source_path, f"# Written by gpunode.provision.\n{source}".encode(), 0o644)
        try:
            apt.update(only=self.source_path)
        except NodeError as error:
            raise NodeError(
                f"{self.url} cannot be read, or is not signed by the key {self.fingerprint}, so it was not added. "
                f"Check the {self.name} repository's URL and key fingerprint. {error}"
            ) from error


def plan_yield(name: str) -> Plan:
    """Withdraw our source once someone else lists the same repository: apt stops on two entries with two keys."""
    plan, path = Plan(), f"{SOURCES}/gpu-node-{name}.sources"
    url = re.search(r"^URIs: (\S+)", files.peek(path), re.MULTILINE)
    if url and _listed_by_others(url[1], path):
        plan.no_file(path)
    return plan


def urls(text: str, architecture: str) -> set[str]:
    """The enabled repositories of a one-line or deb822 source file, without scheme and final slash."""
    live = re.sub(r"#.*", "", text.replace("\r", "")).replace("$(ARCH)", architecture)
    stanzas = [part for part in re.split(r"\n\s*\n", live) if not re.search(r"(?im)^enabled:\s*(no|false)", part)]
    return {url.rstrip("/") for stanza in stanzas for url in re.findall(r"(?:https?|file):/+(\S+)", stanza)}


def _listed_by_others(url: str, ours: str) -> bool:
    architecture = commands.run(["dpkg", "--print-architecture"]).out.strip()
    paths = [f"{SOURCES}/{name}" for name in files.listdir(SOURCES) if name.endswith((".list", ".sources"))]
    others = (files.peek(path) for path in ["/etc/apt/sources.list", *paths] if path != ours)
    return any(urls(url, architecture) <= urls(text, architecture) for text in others)


def _download_key(url: str) -> bytes:
    proxy = commands.run(["apt-config", "dump", "--format=%v", f"Acquire::{url.partition(':')[0]}::Proxy"]).out.strip()
    proxies = {"http": proxy, "https": proxy} if re.fullmatch(r"https?://\S+", proxy) else None
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler(proxies)).open(url, timeout=60) as response:
            key: bytes = response.read(MAX_KEY_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise NodeError(f"Cannot download the repository key {url}: {error}.") from error
    if len(key) > MAX_KEY_BYTES or b"-----BEGIN PGP PUBLIC KEY BLOCK-----" not in key:
        raise NodeError(f"{url} is not an ASCII-armoured public key of at most {MAX_KEY_BYTES // 1024} KiB.")
    return key
