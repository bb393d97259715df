"""Cache and install a driver that comes as one file."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass

from ..._core import files
from ..driver import installed, removal
from ..driver.file import installer, payload, software
from ..driver.file.delivery import Delivery
from ..driver.file.payload import Payload
from ..driver.installed import Kind
from ..gpu import kmod, roots


@dataclass(frozen=True)
class FileSet:
    version: str
    flavour: str | None
    kind: str
    path: str
    checksum: str
    form: str
    package: str | None
    options: list[str]

    def is_cached(self) -> bool:
        return os.path.exists(self.path)

    def is_installed(self) -> bool:
        module, record = kmod.on_disk(), installed.kind_of(self.kind).record.load() or {}
        if record.get("unfinished") or roots.DriverRoot().library_version != self.version:
            return False
        return module is not None and self.flavour in (None, module.flavour)

    def install(self) -> None:
        kind, found = installed.kind_of(self.kind), installed.find()
        # A runfile replaces a runfile, and a package itself.
        if found and installed.packages(found.version) != ([self.package] if self.package else []):
            removal.plan_uninstall(found).apply()
        beside = ["--allow-installation-with-running-driver"] if kmod.loaded() else []
        # The installer uses its file up, and a run that is cut off needs it again.
        spare = f"{self.path}.spare"
        files.remove(spare)
        try:
            os.link(self.path, spare)
        except OSError:
            shutil.copy(self.path, spare)
        file = Payload(self.form, kind, self.version, os.uname().machine, self.package)
        software.install(spare, self.checksum, file, [*self.options, *beside])

    def settle(self, pin: bool) -> None:
        """No repository offers another version of it, so there is nothing to pin."""


def identify(wanted: Delivery, kind: Kind, *, keep: bool = False) -> Payload:
    preview = wanted.fetch() if keep else wanted.inspect()
    file = payload.identify(preview, kind)
    installer.preflight_file(preview.name, file)
    return file


def fetch(wanted: Delivery, kind: Kind, flavour: str | None, options: list[str]) -> FileSet:
    file = identify(wanted, kind, keep=True)
    if not file.rhel:
        installer.install_build_tools()
    with open(wanted.path, "rb") as stream:
        os.fsync(stream.fileno())
    return FileSet(file.version, flavour, kind.name, wanted.path, wanted.checksum, file.form, file.package, options)
