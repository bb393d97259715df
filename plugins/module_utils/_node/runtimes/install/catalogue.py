"""List the packages in which each distribution has a container runtime."""

from __future__ import annotations

from dataclasses import dataclass

from ...._core.errors import Refused
from ...packages import platforms
from .. import registry

NAMES = ("containerd", "docker", "podman")
UNITS = {"containerd": "containerd.service", "docker": "docker.service"}


@dataclass(frozen=True)
class Recipe:
    package: str
    companions: tuple[str, ...] = ()
    """These are installed where they are on offer. Some releases have them inside the main package."""
    source: str = "the distribution's repositories"
    has_own_containerd: bool = False
    """Its daemon starts containerd itself, and systemd stops either unit when the other one starts."""


# Podman only recommends what its networks and its rootless containers need.
_FOR_PODMAN = ("aardvark-dns", "nftables", "passt", "slirp4netns", "uidmap")
_UNIVERSE, _CONTAINERS_MODULE = "the component universe", "the Containers module (SLES 15) or the main repository"
RECIPES = {
    "debian": {
        "containerd": Recipe("containerd"),
        "docker": Recipe("docker.io", ("docker-cli",)),
        "podman": Recipe("podman", _FOR_PODMAN),
    },
    "ubuntu": {
        "containerd": Recipe("containerd"),
        "docker": Recipe("docker.io", source=_UNIVERSE),
        "podman": Recipe("podman", _FOR_PODMAN, _UNIVERSE),
    },
    "rhel": {"podman": Recipe("podman", source="AppStream")},
    "amzn": {"containerd": Recipe("containerd"), "docker": Recipe("docker")},
    "sles": {
        "containerd": Recipe("containerd", ("containerd-ctr",), _CONTAINERS_MODULE),
        "docker": Recipe("docker", source=_CONTAINERS_MODULE, has_own_containerd=True),
        "podman": Recipe("podman", source=_CONTAINERS_MODULE),
    },
}


def on_this_system() -> dict[str, Recipe]:
    return RECIPES.get(platforms.this_node().family, {})


def recipe(name: str) -> Recipe:
    """Return how this node gets a runtime. Raise Refused if its distribution has none."""
    own, system, label = on_this_system(), platforms.this_node(), registry.BY_NAME[name].label
    if name in own:
        return own[name]
    by_hand = f"Install {label} by other means and run again, and it will be set up."
    if not own:
        raise Refused(f"This node runs {system}, on which nvidia_runtime_install cannot install {label}. {by_hand}")
    raise Refused(
        f"This node runs {system}, whose own repositories do not have {label}. {by_hand} "
        f"Or set nvidia_runtime_install to {' or '.join(own)}."
    )
