"""Nodes with no container runtime, whose apt sources offer Debian's real containerd, Docker and Podman."""

from lab import Node, docker, engines

from . import real_debian

MOUNT = "/srv/runtimes"
REMOVED = ("containerd", "runc")
SHARED = (*REMOVED, "docker.io", "podman", "aardvark-dns", "nftables", "passt", "slirp4netns", "uidmap")
PACKAGES = {"debian12": SHARED, "debian13": (*SHARED, "docker-cli")}
KEY = "/usr/share/keyrings/lab-distribution.asc"
# The wrapper around runc stays in its place, and the real program returns behind it with its package.
STRIP = f"""
set -e
dpkg --purge {" ".join(REMOVED)}
echo 'deb [signed-by={KEY}] file://{MOUNT} /' >> /etc/apt/sources.list
"""


def repository(platform):
    return real_debian.fetched(platform, PACKAGES[platform], "containerd, Docker and Podman", "120 MB", REMOVED)


def boot(name, platform, image=None):
    """`image` is the saved disk of a node that `create` made."""
    return Node.create(name, platform, "2xt4", options=[f"--volume={repository(platform)}:{MOUNT}:ro"], image=image)


def forget(image):
    docker.docker("image", "rm", image, check=False)


def create(name, platform="debian13"):
    """Its package lists do not know the runtimes yet, as on a new cloud machine."""
    node = boot(name, platform)
    node.run(STRIP)
    for path, content in engines.TREE.items():
        node.write(path, content)
    return node
