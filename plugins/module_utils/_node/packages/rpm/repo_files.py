"""Read and write the .repo files of dnf and zypper."""

from __future__ import annotations

import re
from collections.abc import Mapping

NO = ("0", "no", "false", "off")


def sections(text: str) -> dict[str, dict[str, str]]:
    """Return the settings by section. An indented line continues a value, and what cannot be read is skipped."""
    found: dict[str, dict[str, str]] = {}
    values: dict[str, str] = {}
    key = ""
    for line in text.splitlines():
        if title := re.match(r"\s*\[(.+?)\]", line):
            values, key = found.setdefault(title[1], {}), ""
        elif setting := re.match(r"\s*([\w.-]+)\s*=(.*)", line):
            key = setting[1].lower()
            values[key] = setting[2].strip().strip("\"'")
        elif key and re.match(r"\s+[^\s#;]", line):
            values[key] += f" {line.strip()}"
    return found


def place(url: str) -> str:
    """Return a URL without its scheme, query and final slash."""
    return re.sub(r"^\w+:/+|\?.*", "", url).rstrip("/")


def places(text: str, variables: Mapping[str, str]) -> set[str]:
    """Return the places of the enabled repositories."""
    text = re.sub(r"\$\{?(\w+)\}?", lambda match: variables.get(match[1], match[0]), text)
    enabled = (values for values in sections(text).values() if values.get("enabled", "1").lower() not in NO)
    return {place(url) for values in enabled for url in re.findall(r"[^\s,]+", values.get("baseurl", ""))}


def render(name: str, url: str, key_path: str, checks: Mapping[str, bool]) -> str:
    """Return our entry. Its URL is escaped, since a comma would part two of them and a dollar sign begin a variable."""
    values = {
        "name": name,
        "baseurl": url.replace(",", "%2C").replace("$", "%24"),
        "enabled": "1",
        **{setting: str(int(on)) for setting, on in checks.items()},
        "gpgkey": f"file://{key_path}",
    }
    return f"# Written by gpunode.provision.\n[{name}]\n" + "".join(f"{key}={each}\n" for key, each in values.items())
