"""The operating systems that a node can play."""

from typing import NamedTuple, Optional

from .machine import LabError

HWE_COMPILER = "x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0"
UEK_COMPILER = "gcc (GCC) 14.2.1 20240801 (Red Hat 14.2.1-1)"


class Platform(NamedTuple):
    name: str
    suite: str  # the Debian release underneath
    key_file: str = "3bf863cc.pub"
    ubuntu: Optional[tuple] = None  # version and code name for os-release
    containerd_suite: Optional[str] = None  # where a newer containerd comes from
    engines: tuple = ()  # packages for Docker and Podman
    cos: Optional[int] = None  # the milestone of Container-Optimized OS
    rpm: Optional[tuple] = None  # ID and VERSION_ID for os-release
    first_branch: int = 580  # of the driver, in NVIDIA's repository
    kernel_compiler: Optional[str] = None  # as the kernel's config names it, where it is not the system's own


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("debian12", "bookworm"),
        Platform("debian13", "trixie", key_file="8793F200.pub"),
        Platform("ubuntu2204", "bookworm", ubuntu=("22.04", "jammy"), kernel_compiler=HWE_COMPILER),
        Platform("ubuntu2404", "trixie", ubuntu=("24.04", "noble"), containerd_suite="forky"),
        Platform("ubuntu2604", "trixie", "60DF8A40.pub", ("26.04", "resolute"), "forky", first_branch=595),
        Platform("debian12-engines", "bookworm", engines=("docker.io", "podman")),
        Platform("debian13-engines", "trixie", key_file="8793F200.pub", engines=("docker.io", "docker-cli", "podman")),
        Platform("cos117", "trixie", cos=117),
        Platform("cos125", "trixie", cos=125, containerd_suite="forky"),
        Platform("rocky8", "trixie", rpm=("rocky", "8.10")),
        Platform("alma9", "trixie", rpm=("almalinux", "9.6")),
        Platform("rhel10", "trixie", rpm=("rhel", "10.0")),
        Platform("oracle9", "trixie", rpm=("ol", "9.6"), kernel_compiler=UEK_COMPILER),
        Platform("amzn2023", "trixie", rpm=("amzn", "2023")),
        Platform("sles15", "trixie", rpm=("sles", "15.6")),
        Platform("sles16", "trixie", rpm=("sles", "16.0")),
    )
}


def find(name):
    if name not in PLATFORMS:
        raise LabError(f"There is no platform {name!r}. Choose from {', '.join(PLATFORMS)}.")
    return PLATFORMS[name]
