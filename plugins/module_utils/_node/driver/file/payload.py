"""What a user's file is, told from its first bytes and without running it."""

from __future__ import annotations

import os
import re
import tempfile
from dataclasses import dataclass

from ...._core import commands, system
from ...._core.errors import GpuError
from ...packages import platforms
from ...packages.rpm import rpm
from ..installed import DATA_CENTER, GUEST, MANAGER, Kind
from .source import Preview

DEB, RPM = b"!<arch>\ndebian-binary", b"\xed\xab\xee\xdb"
VERSION = r"(?<![\d.])[1-9]\d\d(?:\.\d+){1,2}"


@dataclass(frozen=True)
class Payload:
    form: str
    """run, deb or rpm."""
    kind: Kind
    version: str
    machine: str
    package: str | None = None
    rhel: str | None = None
    """The release of RHEL whose kernel its modules were built for."""


def identify(preview: Preview, wanted: Kind) -> Payload:
    """Refuses a file that is not `wanted`, or not for this node."""
    found = _deb(preview) if preview.head.startswith(DEB) else _rpm(preview) if preview.head.startswith(RPM) else None
    found = found or _runfile(preview.head, wanted)
    advice = f"Set {wanted.variables}_src to a file such as {wanted.example} from NVIDIA's archive."
    if found is None:
        raise GpuError(f"Cannot install {preview.name}: it is no .run, .deb or .rpm of an NVIDIA driver. {advice}")
    if found.kind != wanted:
        raise GpuError(
            f"Cannot install {preview.name}: it is the {found.kind.title} {found.version}, "
            f"not the {wanted.title}. {advice}"
        )
    machine = os.uname().machine
    if found.machine not in (machine, *platforms.MACHINES.get(machine, ()), "all", "noarch"):
        raise GpuError(f"Cannot install {preview.name}: it is for {found.machine}, and this node is {machine}.")
    if found.rhel and found.rhel.split(".")[0] != system.os_release().get("VERSION_ID", "").split(".")[0]:
        raise GpuError(f"Cannot install {preview.name}: it is for RHEL {found.rhel}, and this node runs {_system()}.")
    return found


def _runfile(head: bytes, wanted: Kind) -> Payload | None:
    """The folder that it unpacks into tells its kind. One that names none is judged by what it installs."""
    text = head.decode("latin-1") if head.startswith(b"#!") else ""
    folder = re.search(rf"""^targetdir=["']?NVIDIA-Linux-(\w+)-({VERSION})([\w.-]*)""", text, re.MULTILINE)
    if folder:
        return Payload("run", _kind(folder[3]), folder[2], folder[1])
    label = re.search(rf'^label="NVIDIA .* for Linux-(\w+) ({VERSION})', text, re.MULTILINE)
    return Payload("run", wanted, label[2], label[1]) if label else None


def _deb(preview: Preview) -> Payload | None:
    if rpm.is_native() or not commands.which("dpkg-deb"):
        raise _foreign(preview, "a .deb")
    fields = _query(preview, ["dpkg-deb", "--show", "--showformat=${Package} ${Architecture} ${Version}"])
    return _package("deb", *fields) if len(fields) == 3 else None


def _rpm(preview: Preview) -> Payload | None:
    if not rpm.is_native():
        raise _foreign(preview, "an .rpm")
    fields = _query(
        preview, ["rpm", "-qp", "--nosignature", "--nodigest", "--qf", "%{NAME} %{ARCH} %{VERSION}-%{RELEASE}"]
    )
    return _package("rpm", *fields) if len(fields) == 3 else None


def _package(form: str, name: str, machine: str, numbers: str) -> Payload | None:
    version = re.search(VERSION, numbers)
    if version is None or not re.search("nvidia|cuda", name, re.IGNORECASE):
        return None
    rhel = re.match(r"(\d\d?\.\d+)-", numbers) if "rhel" in name else None
    return Payload(form, _kind(name), version[0], machine, name, rhel[1] if rhel else None)


def _kind(name: str) -> Kind:
    return MANAGER if "vgpu" in name.lower() else GUEST if "grid" in name.lower() else DATA_CENTER


def _query(preview: Preview, argv: list[str]) -> list[str]:
    """Both tools stop reading before a package's files."""
    with tempfile.NamedTemporaryFile() as stream:
        stream.write(preview.head)
        stream.flush()
        result = commands.run([*argv, stream.name], check=False)
    if result.code:
        raise GpuError(f"Cannot install {preview.name}: {argv[0]} cannot read it. {result.reason}")
    return result.out.split()


def _foreign(preview: Preview, form: str) -> GpuError:
    return GpuError(f"Cannot install {preview.name}: it is {form}, and this node runs {_system()}. Use the .run file.")


def _system() -> str:
    release = system.os_release()
    return f"{release.get('ID', 'unknown')} {release.get('VERSION_ID', '')}".strip()
