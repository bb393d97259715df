"""The proxy for what this process, and the commands that it runs, download."""

from __future__ import annotations

import os
import re
import urllib.error
from typing import Any

from ..._core.errors import Refused

PROXY = r"(https?)://(([\w.~!$&'()*+,;=:-]|%[0-9a-f]{2})+@)?([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?"


def use(values: dict[str, Any]) -> None:
    """Set the proxy in the environment, which apt, dnf, zypper, ctr and urllib read, and other users cannot."""
    proxy = (values.get("proxy") or "").strip()
    if not proxy:
        return
    # A tool that splits the URL elsewhere would print a part of the password as a host or port.
    match = re.fullmatch(PROXY, proxy, re.IGNORECASE | re.ASCII)
    if not match:
        raise Refused(
            "gpu_proxy must be a URL such as http://USER:PASSWORD@HOST:PORT, in which only the host is required. "
            "Percent-encode special signs in the user and the password."
        )
    proxy = match[1].lower() + proxy[match.end(1) :]
    direct = ",".join(name.strip() for name in values.get("no_proxy") or [])
    for name, value in (("http_proxy", proxy), ("https_proxy", proxy), ("no_proxy", direct)):
        os.environ[name] = os.environ[name.upper()] = value


def reason(error: object) -> str:
    """Return why a download failed. The errors' own texts may quote the URL, or the proxy's."""
    if isinstance(error, urllib.error.HTTPError):
        return f"the server answered with status {error.code}"
    if isinstance(error, urllib.error.URLError):
        return reason(error.reason)
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return f"the server or proxy gave no valid answer ({type(error).__name__})"
