"""A file that the user supplies, by path or URL, and trusts through its checksum.

A URL may hold a secret in any part but its host, so no message repeats more than that.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import http.client
import io
import os
import re
import stat
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from ...._core.errors import Failed, Refused
from ...host import network

MAX_BYTES = 2 * 1024**3
MAX_SECONDS = 1800
IDLE_SECONDS = 60
# Enough for the description at the start of a runfile or package.
HEAD_BYTES = 512 * 1024
# The name by which a module that takes one file asks the action plugin for it.
ONLY_FILE = "driver"
ZIP = b"PK\x03\x04"


@dataclass(frozen=True)
class Preview:
    """This is all that planning needs of a file."""

    name: str
    sha256: str
    head: bytes = field(repr=False)

    def require(self, checksum: str) -> Preview:
        if self.sha256 != checksum:
            raise Refused(
                f"The checksum of {self.name} is sha256:{self.sha256}, not sha256:{checksum}. "
                "Nothing was installed. Fetch the file again, or correct the checksum."
            )
        return self

    def encode(self) -> dict[str, str]:
        return {"name": self.name, "sha256": self.sha256, "head": base64.b64encode(self.head).decode()}

    @classmethod
    def decode(cls, values: dict[str, str]) -> Preview:
        return cls(values["name"], values["sha256"], base64.b64decode(values["head"]))


def parse_checksum(text: str | None, variable: str) -> str:
    """Return the 64 digits. A line that sha256sum printed will do."""
    match = re.fullmatch(r"(?:sha256:\s*)?([0-9a-f]{64})(?:[ \t].*)?", (text or "").strip("\ufeff \t\r\n").lower())
    if match is None:
        raise Refused(
            f"{variable} must be the file's SHA-256 checksum: 64 hexadecimal digits, with or without sha256: before "
            "them. The file is run as root, so it is not taken without one."
        )
    return match[1]


def is_url(src: str) -> bool:
    return "://" in src


def read(src: str, copy: IO[bytes] | None = None) -> Preview:
    """Read a file to its end. Only `copy` keeps it."""
    name, digest, head, size = _name(src), hashlib.sha256(), b"", 0
    deadline = time.monotonic() + MAX_SECONDS
    for chunk in _chunks(src, name):
        head += chunk[: HEAD_BYTES - len(head)]
        size += len(chunk)
        _refuse_zip(head, name)
        _refuse_size(size, name)
        if time.monotonic() > deadline:
            raise Failed(f"Reading {name} took more than the limit of {MAX_SECONDS} s.")
        digest.update(chunk)
        if copy:
            copy.write(chunk)
    return Preview(name, digest.hexdigest(), head)


def _name(src: str) -> str:
    """Return a name for messages. It is never the whole of `src`, which Ansible would blank out."""
    if not is_url(src):
        return os.path.basename(src.rstrip("/"))
    match = re.fullmatch(r"(?i)https?://(?:[^/?#\s]*@)?([\w.-]+|\[[0-9a-f:]+\])(:\d+)?([/?#][!-~]*)?", src)
    if match is None:
        raise Refused(
            "The URL must start with https:// or http://, and have blanks and other special signs percent-encoded."
        )
    return f"the file from {match[1]}"


def _chunks(src: str, name: str) -> Iterator[bytes]:
    try:
        with _open_url(src) if is_url(src) else _open_file(src, name) as (stream, size):
            first = stream.read1(HEAD_BYTES)
            _refuse_zip(first, name)
            _refuse_size(size, name)
            yield first
            yield from iter(lambda: stream.read1(1024 * 1024), b"")
    except (OSError, ValueError, http.client.HTTPException) as error:
        where = "" if is_url(src) else f" in {os.path.dirname(src.rstrip('/'))}"
        raise Failed(f"Cannot read {name}{where}: {network.reason(error)}.") from None


@contextlib.contextmanager
def _open_file(path: str, name: str) -> Iterator[tuple[io.BufferedIOBase, int]]:
    with open(path, "rb", opener=lambda file, flags: os.open(file, flags | os.O_NONBLOCK)) as stream:
        status = os.fstat(stream.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise Refused(f"{name} is not a regular file.")
        yield stream, status.st_size


@contextlib.contextmanager
def _open_url(url: str) -> Iterator[tuple[io.BufferedIOBase, int]]:
    parts = urllib.parse.urlsplit(url)
    login, _at, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl())
    if login:
        pair = urllib.parse.unquote_to_bytes(login if ":" in login else f"{login}:")
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(pair).decode()}")
    with urllib.request.build_opener().open(request, timeout=IDLE_SECONDS) as response:
        length = response.headers.get("Content-Length", "")
        yield response, int(length) if length.isdigit() else 0


def _refuse_zip(head: bytes, name: str) -> None:
    if head.startswith(ZIP):
        raise Refused(
            f"Cannot install {name}: it is a zip archive, as NVIDIA's portal gives. Unpack it, and name one file from "
            "its Host_Drivers or Guest_Drivers, with that file's checksum."
        )


def _refuse_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise Refused(f"Cannot install {name}: it is larger than the limit of {MAX_BYTES // 1024**2} MiB.")
