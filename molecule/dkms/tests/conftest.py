import functools
from pathlib import Path

import pytest
from harness import plays
from lab import Node

CONVERGE = Path(__file__).parents[1] / "converge.yml"
FAILURE = "/var/tmp/role-failure"


class Debian(Node):
    """What the node's own tools say. Nothing here comes from the collection."""

    def out(self, command):
        return self.run(command).stdout.strip()

    @functools.cached_property
    def kernel(self):
        (image,) = self.out("ls /boot/vmlinuz-*").split()
        return image.removeprefix("/boot/vmlinuz-")

    @functools.cached_property
    def version(self):
        return self.out("dpkg-query -Wf '${source:Upstream-Version}' libcuda1")

    @functools.cached_property
    def tree(self):
        """DKMS's name for the driver."""
        return self.out(f"basename /usr/src/nvidia*-{self.version} -{self.version}")

    @functools.cached_property
    def packages(self):
        """The installed packages of the driver's version."""
        listing = self.out("dpkg-query -Wf '${source:Upstream-Version} ${Package}\\n'").splitlines()
        return {name for version, _space, name in (row.partition(" ") for row in listing) if version == self.version}

    def failure(self):
        """The message with which the role last failed, or None."""
        return self.run(f"cat {FAILURE}", check=False).stdout or None

    def converge(self):
        """Run the role again, and return its failure."""
        self.run(f"rm -f {FAILURE}")
        plays.play(self, playbook=str(CONVERGE), lab_may_fail=True)
        return self.failure()


@pytest.fixture(scope="session")
def debian12():
    return Debian("dkms-debian12")


@pytest.fixture(scope="session")
def debian13():
    return Debian("dkms-debian13")


@pytest.fixture(scope="session", params=["debian12", "debian13"])
def node(request):
    return request.getfixturevalue(request.param)
