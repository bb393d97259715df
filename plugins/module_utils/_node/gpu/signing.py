"""Tell whether the kernel insists on signed modules, as under Secure Boot, and which key DKMS signs with."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass

from ..._core import files, system

LOCKDOWN = "/sys/kernel/security/lockdown"
SIGNATURES_ENFORCED = "/sys/module/module/parameters/sig_enforce"
DKMS_SETTINGS = "/etc/dkms/framework.conf"
# How modprobe reports a signature that is not trusted, or missing.
REJECTIONS = ("Key was rejected by service", "Required key not available")
AT_CONSOLE = "reboot, and at the machine's console choose Enroll MOK and type that password"


@dataclass(frozen=True)
class Key:
    private: str
    certificate: str

    @property
    def exists(self) -> bool:
        return os.path.exists(self.certificate) and (self.private.startswith("pkcs11:") or os.path.exists(self.private))


USUAL_KEY = Key("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub")
UBUNTU_KEY = Key("/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der")


def enforced() -> bool:
    locked_down = re.search(r"\[(integrity|confidentiality)\]", files.peek(LOCKDOWN))
    return bool(locked_down) or files.peek(SIGNATURES_ENFORCED) == "Y"


def dkms_key() -> Key:
    """Return where DKMS looks for its key, also before DKMS is installed."""
    text = "\n".join(map(files.peek, (DKMS_SETTINGS, *sorted(glob.glob(f"{DKMS_SETTINGS}.d/*.conf")))))
    lines = re.findall(r"""(?m)^[ \t]*(mok_signing_key|mok_certificate)=(?:"(.*?)"|'(.*?)'|(\S*))""", text)
    own = {name: re.sub(r"\$kernelver|\$\{kernelver\}", os.uname().release, "".join(value)) for name, *value in lines}
    if not own.get("mok_signing_key") and system.os_release().get("ID", "").lower() == "ubuntu":
        return UBUNTU_KEY
    return Key(own.get("mok_signing_key") or USUAL_KEY.private, own.get("mok_certificate") or USUAL_KEY.certificate)


def explain_rejection() -> str:
    key = dkms_key()
    enrol = f"run `mokutil --import {key.certificate}`, choose a password, {AT_CONSOLE}"
    cure = (
        f"If DKMS built it, set nvidia_driver_mok_password and run again, or {enrol}. If `modinfo -F sig_key nvidia` "
        "prints nothing, it is not signed: build it again with `dkms build --force` and `dkms install --force`."
        if key.exists
        else f"DKMS has no signing key in {key.private}. Enrol the key of whoever signed the module, or sign it."
    )
    return f"The kernel loads only modules signed with a key that it trusts, as under Secure Boot. {cure}"
