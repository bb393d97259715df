"""Tar files and Debian packages, made from a tree: a dict of absolute path -> content."""

import hashlib
import io
import tarfile
from pathlib import PurePosixPath
from typing import NamedTuple, Union

MTIME = 1_700_000_000


class Link(NamedTuple):
    target: str


class Program(NamedTuple):
    content: Union[str, bytes]


def script(*lines):
    return Program("\n".join(["#!/bin/sh", *lines, ""]))


def folder_tree(source, destination):
    """A tree with the files of a folder on this machine."""
    files = (file for file in sorted(source.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    return {f"{destination}/{file.relative_to(source)}": file.read_bytes() for file in files}


def tar(tree, mode="w", parents=True):
    buffer = io.BytesIO()
    options = {"compresslevel": 1} if mode == "w:gz" else {}
    with tarfile.open(fileobj=buffer, mode=mode, format=tarfile.GNU_FORMAT, **options) as archive:
        folders = {str(folder) for path in tree for folder in PurePosixPath(path).parents} if parents else ()
        for folder in sorted(folders):
            archive.addfile(_member(folder, 0o755, type=tarfile.DIRTYPE))
        for path, entry in sorted(tree.items()):
            if isinstance(entry, Link):
                archive.addfile(_member(path, 0o777, type=tarfile.SYMTYPE, linkname=entry.target))
                continue
            data = as_bytes(entry)
            permissions = 0o755 if isinstance(entry, Program) else 0o644
            archive.addfile(_member(path, permissions, size=len(data)), io.BytesIO(data))
    return buffer.getvalue()


def as_bytes(entry):
    content = entry.content if isinstance(entry, Program) else entry
    return content.encode() if isinstance(content, str) else content


def _member(path, mode, **attributes):
    member = tarfile.TarInfo("." + path)
    member.mode, member.mtime = mode, MTIME
    for name, value in attributes.items():
        setattr(member, name, value)
    return member


class Package:
    """A binary package. `scripts` maps maintainer scripts to their bodies; `relations` are lists like depends."""

    def __init__(self, name, version, files=None, scripts=None, conffiles=(), **relations):
        self.file_name = f"{name}_{version}_amd64.deb"
        fields = {
            "Package": name,
            "Version": version,
            "Architecture": "amd64",
            "Maintainer": "gpunode lab <lab@example.invalid>",
            **{kind.capitalize(): ", ".join(names) for kind, names in relations.items() if names},
            "Description": f"stand-in for {name}",
        }
        self.control = "".join(f"{key}: {value}\n" for key, value in fields.items())
        control = {f"/{kind}": script("set -e", body) for kind, body in (scripts or {}).items()}
        if conffiles:
            control["/conffiles"] = "".join(f"{path}\n" for path in conffiles)
        members = {
            "debian-binary": b"2.0\n",
            "control.tar.gz": tar({"/control": self.control, **control}, "w:gz"),
            "data.tar.gz": tar({f"/usr/share/doc/{name}/README": "A stand-in.\n", **(files or {})}, "w:gz"),
        }
        self.content = b"!<arch>\n" + b"".join(_ar_member(*member) for member in members.items())

    def index_entry(self):
        checksum = hashlib.sha256(self.content).hexdigest()
        return f"{self.control}Filename: ./{self.file_name}\nSize: {len(self.content)}\nSHA256: {checksum}\n"


def _ar_member(name, data):
    header = f"{name:<16}{MTIME:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n"
    return header.encode() + data + b"\n" * (len(data) % 2)
