"""Have the signing key trusted before a driver is built. Only someone at the console can enrol one."""

from __future__ import annotations

import os
import re
import tempfile
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._core import commands, files
from ..._core.errors import Failed, Refused
from ..._core.plan import Plan
from ..gpu import kmod, signing
from ..gpu.signing import Key
from ..host import records
from ..packages import offers, recipes
from . import guards

TRUSTED, QUEUED, UNTRUSTED, BLOCKED, UNKNOWN = "trusted", "queued", "untrusted", "blocked", "unknown"
# The second use keeps shim and GRUB from trusting the key for anything that boots.
KEY_USES = "extendedKeyUsage=codeSigning,1.3.6.1.4.1.2312.16.1.2"
WHY = "The kernel loads only signed modules, as under Secure Boot"


@dataclass(frozen=True)
class Request:
    check: bool = True
    password: str | None = field(default=None, repr=False)
    allow_disruption: bool = False

    @classmethod
    def of(cls, values: dict[str, Any]) -> Request:
        password = (values["mok_password"] or "").rstrip("\r\n") or None
        if password and not re.fullmatch(r"[ -~]{1,256}", password):
            raise Refused(
                "nvidia_driver_mok_password is typed at the console with a US keyboard layout, so it must have at most "
                "256 characters, all of them printable ASCII."
            )
        return cls(values["secure_boot_check"], password, values["allow_disruption"])

    @property
    def applies(self) -> bool:
        return self.check and signing.enforced()


def plan(request: Request) -> Plan:
    """Plan nothing if a module that is built will be trusted. Otherwise refuse, or plan steps that end the run."""
    if not request.applies:
        return Plan()
    key = signing.dkms_key()
    standing = standing_of(key)
    if standing == TRUSTED:
        return Plan()
    if standing in (QUEUED, BLOCKED) or request.password is None:
        raise Refused(_refusal(key, standing))
    result = Plan()
    tools = [name for name in recipes.SIGNING_TOOLS if not commands.which(name)]
    if tools:
        guards.before_installing(" and ".join(tools), request.allow_disruption)
        result.add(f"install {', '.join(tools)}", partial(offers.update_and_install, tools))
    if not key.exists:
        if os.path.lexists(key.certificate) or key.private.startswith("pkcs11:"):
            raise Refused(f"Only one of {key.private} and {key.certificate} exists. Restore the other, or remove it.")
        result.add(f"make the signing key {key.private}", partial(_make, key))
    result.add(f"ask for {key.certificate} to be enrolled, and stop", partial(_enrol, key, request.password))
    return result


def load(request: Request) -> None:
    """Load a module that is there already. Its key may be anybody's, so only the kernel can tell if it is trusted."""
    try:
        kmod.plan_load(uvm=False).apply()
    except kmod.RejectedError:
        key = signing.dkms_key()
        if key.exists and (request.password or standing_of(key) == QUEUED):
            plan(request).apply()
        raise


def plan_undo() -> Plan:
    """Plan to remove our key unless it is enrolled: only the console can undo that, and it may sign other modules."""
    result, record = Plan(), records.SECURE_BOOT.load()
    if not record:
        return result
    key = Key(record["private"], record["certificate"])
    standing = standing_of(key)
    if standing == QUEUED and len(re.findall(r"(?m)^\[key ", _mokutil("--list-new"))) == 1:
        result.add("withdraw the request to enrol a key", partial(commands.run, ["mokutil", "--revoke-import"]))
    elif standing not in (UNTRUSTED, BLOCKED):
        result.warnings.append(
            f"The signing key {key.private} stays. Once it is enrolled, `mokutil --delete {key.certificate}` and a "
            "confirmation at the console take it out of the firmware."
        )
    if record.get("made") and not result.warnings:
        for path in (key.certificate, key.private):
            result.add(f"remove {path}", partial(files.remove_with_empty_folder, path))
    records.SECURE_BOOT.plan_remove(result)
    return result


def _mokutil(*arguments: str) -> str:
    answer = commands.run(["mokutil", *arguments], check=False)
    return answer.out + answer.err


def standing_of(key: Key) -> str:
    """Return how the firmware regards a key, from mokutil's words, since its releases differ in their exit status."""
    if not key.exists:
        return UNTRUSTED
    answer = _mokutil("--test-key", key.certificate) if commands.which("mokutil") else ""
    phrases = {"enrollment request": QUEUED, "is blocked": BLOCKED, "is already": TRUSTED, "not enrolled": UNTRUSTED}
    return next((standing for phrase, standing in phrases.items() if phrase in answer), UNKNOWN)


def _refusal(key: Key, standing: str) -> str:
    if standing == QUEUED:
        return (
            f"{WHY}, and the key {key.certificate} is waiting to be enrolled, with the password that was given for it. "
            f"Now {signing.AT_CONSOLE}. Then run again."
        )
    found = {
        BLOCKED: f"the firmware forbids the key {key.certificate}. Move it and {key.private} away",
        UNKNOWN: f"mokutil is missing or cannot tell whether it trusts {key.certificate}",
        UNTRUSTED: f"it does not trust {key.certificate}" if key.exists else "DKMS has no signing key yet",
    }[standing]
    return (
        f"A driver that is built on this node would not load. {WHY}, and {found}. Nothing was changed. Set "
        f"nvidia_driver_mok_password and run again, which asks for a key to be enrolled; then {signing.AT_CONSOLE}. "
        "Or set nvidia_driver_source to distribution where that has signed modules, or nvidia_driver_secure_boot_check "
        "to false if the modules are signed by other means."
    )


def _note(key: Key, *, made: bool = False) -> None:
    record = records.SECURE_BOOT.load() or {"private": "", "certificate": ""}
    record["private"], record["certificate"] = key.private, key.certificate
    if made:
        record["made"] = True
    records.SECURE_BOOT.save(record)


def _make(key: Key) -> None:
    """Make the key, and its certificate last. A private key without one, whoever left it, is used as it is."""
    if not os.path.lexists(key.private):
        _note(key, made=True)
        files.write(key.private, commands.run(["openssl", "genrsa", "2048"]).out.encode(), 0o600)
    with tempfile.TemporaryDirectory() as folder:
        new = ["openssl", "req", "-new", "-x509", "-days", "36500", "-subj", "/CN=DKMS module signing key"]
        commands.run([*new, "-addext", KEY_USES, "-key", key.private, "-outform", "DER", "-out", f"{folder}/new"])
        files.write(key.certificate, files.read_bytes(f"{folder}/new") or b"")


def _enrol(key: Key, password: str) -> None:
    if standing_of(key) == TRUSTED:
        return  # There was no mokutil to tell before.
    _note(key)
    commands.run(["mokutil", "--import", key.certificate], secret=f"{password}\n{password}\n")
    if standing_of(key) != QUEUED:
        raise Failed(f"mokutil did not queue {key.certificate}. `mokutil --import` with that file says why.")
    raise Failed(_refusal(key, QUEUED))
