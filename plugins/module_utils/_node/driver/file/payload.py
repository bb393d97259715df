"""What a user's file is, told from its first bytes and without running it."""

from __future__ import annotations

import os
import re
import tempfile
from dataclasses import dataclass

from ...._core import commands, system
from ...._core.errors import Refused
from ...packages import managers, platforms
from ...packages.interface import FileFormat
from ..installed import DATA_CENTER, GUEST, MANAGER, Kind
from .source import Preview

VERSION = r"(?<![\d.])[1-9]\d\d(?:\.\d+){1,2}"


@dataclass(frozen=True)
class Payload:
    form: str
    """This is run, deb or rpm."""
    kind: Kind
    version: str
    machine: str
    package: str | None = None
    rhel: str | None = None
    """Its modules were built for the kernel of this release of RHEL."""


def identify(preview: Preview, wanted: Kind) -> Payload:
    """Return what the file is. Raise Refused if it is not `wanted`, or not for this node."""
    formats = (each.file_format for each in managers.BACKENDS)
    file_format = next((each for each in formats if preview.head.startswith(each.magic)), None)
    found = _package(preview, file_format) if file_format else _runfile(preview.head, wanted)
    advice = f"Set {wanted.variables}_src to a file such as {wanted.example} from NVIDIA's archive."
    if found is None:
        raise Refused(f"Cannot install {preview.name}: it is no .run, .deb or .rpm of an NVIDIA driver. {advice}")
    if found.kind != wanted:
        raise Refused(
            f"Cannot install {preview.name}: it is the {found.kind.title} {found.version}, "
            f"not the {wanted.title}. {advice}"
        )
    machine = os.uname().machine
    if found.machine not in (machine, *platforms.MACHINES.get(machine, ()), "all", "noarch"):
        raise Refused(f"Cannot install {preview.name}: it is for {found.machine}, and this node is {machine}.")
    if found.rhel and found.rhel.split(".")[0] != system.os_release().get("VERSION_ID", "").split(".")[0]:
        raise Refused(f"Cannot install {preview.name}: it is for RHEL {found.rhel}, and this node runs {_system()}.")
    return found


def _runfile(head: bytes, wanted: Kind) -> Payload | None:
    """The folder that it unpacks into tells its kind. One that names none is judged by what it installs."""
    text = head.decode("latin-1") if head.startswith(b"#!") else ""
    folder = re.search(rf"""^targetdir=["']?NVIDIA-Linux-(\w+)-({VERSION})([\w.-]*)""", text, re.MULTILINE)
    if folder:
        return Payload("run", _kind(folder[3]), folder[2], folder[1])
    label = re.search(rf'^label="NVIDIA .* for Linux-(\w+) ({VERSION})', text, re.MULTILINE)
    return Payload("run", wanted, label[2], label[1]) if label else None


def _package(preview: Preview, file_format: FileFormat) -> Payload | None:
    form = file_format.suffix
    if file_format != managers.backend().file_format or not commands.which(file_format.query[0]):
        raise Refused(
            f"Cannot install {preview.name}: it is a package in the .{form} format, and this node runs {_system()}. "
            "Use the .run file."
        )
    fields = _query(preview, file_format.query)
    if len(fields) != 3:
        return None
    name, machine, numbers = fields
    version = re.search(VERSION, numbers)
    if version is None or not re.search("nvidia|cuda", name, re.IGNORECASE):
        return None
    rhel = re.match(r"(\d\d?\.\d+)-", numbers) if "rhel" in name else None
    return Payload(form, _kind(name), version[0], machine, name, rhel[1] if rhel else None)


def _kind(name: str) -> Kind:
    return MANAGER if "vgpu" in name.lower() else GUEST if "grid" in name.lower() else DATA_CENTER


def _query(preview: Preview, argv: tuple[str, ...]) -> list[str]:
    """Return the words that the tool prints. It stops reading before a package's files, so the head is enough."""
    with tempfile.NamedTemporaryFile() as stream:
        stream.write(preview.head)
        stream.flush()
        result = commands.run([*argv, stream.name], check=False)
    if result.code:
        raise Refused(f"Cannot install {preview.name}: {argv[0]} cannot read it. {result.reason}")
    return result.out.split()


def _system() -> str:
    release = system.os_release()
    return f"{release.get('ID', 'unknown')} {release.get('VERSION_ID', '')}".strip()
