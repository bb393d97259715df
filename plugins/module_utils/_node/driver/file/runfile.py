"""What the data center driver's runfile is told."""

from __future__ import annotations

from ...gpu import pci, signing
from .. import selection
from ..selection import Wish

FIRST_BRANCH_WITH_MODULE_TYPE = 560


def options(gpus: list[pci.Device], wish: Wish, version: str) -> list[str]:
    """Return the installer's options. Raise Refused if the GPUs or the other settings rule the version out."""
    unmet, branch = wish.unmet_by(version, None), selection.branch_of(version)
    if unmet:
        raise wish.refusal(
            f"The runfile is version {version}, and the play asks for {unmet}. Set only one of the two.", version
        )
    flavour = selection.choose(gpus, Wish(wish.flavour, branch, version)).flavour
    if branch >= FIRST_BRANCH_WITH_MODULE_TYPE:
        return [f"--kernel-module-type={flavour}", *_signing()]
    return ["-m=kernel-open", *_signing()] if flavour == "open" else _signing()


def _signing() -> list[str]:
    """Return the options that sign the module which the installer builds and loads, before DKMS has any part in it."""
    key = signing.dkms_key()
    if not (signing.enforced() and key.exists):
        return []
    return [f"--module-signing-secret-key={key.private}", f"--module-signing-public-key={key.certificate}"]
