"""Describe a package repository, which is trusted through one key fingerprint."""

from __future__ import annotations

import http.client
import re
import urllib.parse
import urllib.request
from dataclasses import dataclass

from ..._core.errors import Failed, Refused
from ..host import network

MAX_KEY_BYTES = 256 * 1024
URL = r"(https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?(?=/|$)|file:/)[^\s@]*"


@dataclass(frozen=True)
class Repository:
    name: str
    url: str
    key_url: str
    fingerprint: str
    """It is empty where none is known."""

    @classmethod
    def of(cls, name: str, base: str, folder: str, key: str, fingerprint: str | None) -> Repository:
        """Return a checked repository. `key` is a path below `base`, an absolute path on the node, or a URL."""
        key = f"file://{urllib.parse.quote(key)}" if key.startswith("/") else key
        key_url = key if ":/" in key else f"{base.rstrip('/')}/{key}"
        for what, url in (("repository", base), ("key", key_url)):
            if not re.fullmatch(URL, url):
                raise Refused(
                    f"The {name} {what} URL must start with https://, http:// or file:/ and hold no blank or password. "
                    "apt reads passwords from /etc/apt/auth.conf.d. With dnf or zypper, list the repository yourself."
                )
        compact = "".join((fingerprint or "").split()).upper()
        if fingerprint is not None and not re.fullmatch(r"[0-9A-F]{40}", compact):
            raise Refused(f"The {name} repository's key fingerprint {fingerprint!r} is not 40 hexadecimal digits.")
        return cls(name, f"{base.rstrip('/')}/{folder}", key_url, compact)

    def download_key(self, proxy: str = "") -> bytes:
        """Return the key file. The package manager's `proxy`, a URL or DIRECT, outranks the environment."""
        url = self.key_url
        proxies = {"http": proxy, "https": proxy} if re.fullmatch(r"https?://\S+", proxy) else None
        proxies = {} if proxy == "DIRECT" else proxies
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler(proxies)).open(url, timeout=60) as response:
                key: bytes = response.read(MAX_KEY_BYTES + 1)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Failed(f"Cannot read the repository key {url}: {network.reason(error)}.") from None
        if len(key) > MAX_KEY_BYTES or b"-----BEGIN PGP PUBLIC KEY BLOCK-----" not in key:
            raise Refused(f"{url} is not an ASCII-armoured public key of at most {MAX_KEY_BYTES // 1024} KiB.")
        return key.decode("utf-8-sig", "replace").replace("\r\n", "\n").encode()
