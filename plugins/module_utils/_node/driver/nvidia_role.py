"""Apply the settings of NVIDIA's own driver role, which the lookup _nvidia_role has translated for each system."""

from __future__ import annotations

import re
from typing import Any

from ..._core.errors import Refused
from ..packages.platforms import Platform


def options(values: dict[str, Any], platform: Platform) -> dict[str, Any]:
    """Return the options that follow from `family_options` on this system. Ours win where both are set."""
    families = values["family_options"]
    theirs = dict(families.get(platform.family, families.get("other", {})))
    if "refusal" in theirs:
        raise Refused(theirs["refusal"])
    if "packages" in theirs and not values["packages"]:
        # There the names alone decide the flavour.
        theirs["flavour"] = "open" if any("open" in name.split("-") for name in theirs["packages"]) else "proprietary"
    # These two exist to override the general setting.
    branch, url = theirs.pop("branch", None), theirs.pop("repo_folder_url", None)
    found = {key: value for key, value in theirs.items() if values[key] in (None, "", "auto", [])}
    if branch:
        found["branch"] = branch
    if url:
        found["repo_url"] = _base_of(url, platform)
    return {**found, **(_stream(values["version"] or "") if platform.family == "rhel" else {})}


def _base_of(url: str, platform: Platform) -> str:
    base = re.fullmatch(rf"(.+)/{re.escape(platform.driver_folder)}/?", url)
    if base is None:
        instead = f"nvidia_driver_repo_url, for a mirror that has the folder {platform.driver_folder}"
        raise no_effect(f"nvidia_driver_{platform.family}_cuda_repo_baseurl", instead)
    return base[1]


def _stream(version: str) -> dict[str, Any]:
    """Return the options for the name of a module stream, which is what NVIDIA's role takes a version for on RHEL."""
    if stream := re.fullmatch(r"(\d{3})-(dkms|open)", version):
        return {"version": None, "branch": stream[1], "flavour": "open" if stream[2] == "open" else "proprietary"}
    if re.fullmatch(r"(latest|\d{3})-\w+|open-dkms", version):
        raise no_effect(f"nvidia_driver_package_version: {version}", "nvidia_driver_branch and nvidia_driver_flavour")
    return {}


def no_effect(name: str, instead: str) -> Refused:
    return Refused(f"{name} is a setting of NVIDIA's own role, and has no effect here. Use {instead}.")
