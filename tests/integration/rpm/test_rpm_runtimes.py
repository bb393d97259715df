"""The real dnf and zypper install and remove a stand-in for Podman, from a repository that the test builds."""

import pytest
from integration.runtimes.by_hand import Modules
from lab import Node
from lab.rpm.spec import Rpm

pytestmark = pytest.mark.extended
PACKAGES = (
    Rpm("podman", "5:5.4.0-1", {"/usr/bin/podman": "#!/bin/sh\necho podman version 5.4.0\n"}, requires=("conmon",)),
    Rpm("conmon", "2.1.12-1"),
)
ENTRY = "[containers]\nname=containers\nbaseurl=file:///srv/containers/x86_64\nenabled=1\ngpgcheck=0\n"
BUILD = """
set -e
chmod +x /opt/sources/podman-*/root/usr/bin/podman
for spec in /opt/sources/*/spec; do rpmbuild -bb --define '_rpmdir /srv/containers' "$spec"; done
createrepo_c /srv/containers/x86_64
"""
ON_DISK = "find /etc /var/cache -type f -printf '%p %T@\\n' | sort"


@pytest.mark.parametrize(("platform", "folder"), [("alma9", "/etc/yum.repos.d"), ("sles15", "/etc/zypp/repos.d")])
def test_podman_is_foretold_installed_and_removed(platform, folder):
    with Node.create("rpm-runtime", platform, "t4") as node:
        modules, asked = Modules(node), {"install": "podman", "manage": ["podman"]}
        assert "No repository of this node offers the package podman" in modules.fails("_gpu_runtimes", **asked)
        for package in PACKAGES:
            for path, content in package.tree("/opt/sources").items():
                node.write(path, content)
        node.run(BUILD)
        node.write(f"{folder}/containers.repo", ENTRY)
        before, files = node.run("rpm -qa | sort").stdout, node.run(ON_DISK).stdout
        planned = modules.succeeds("_gpu_runtimes", check_mode=True, **asked)
        assert planned["changes"][0] == "install Podman 5.4.0 (podman=5:5.4.0-1)"
        assert "packages: conmon=2.1.12-1, podman=5:5.4.0-1" in planned["diff"][0]["prepared"]
        assert node.run(ON_DISK).stdout == files
        assert modules.succeeds("_gpu_runtimes", **asked)["changes"] == planned["changes"]
        node.run("rpm -q podman conmon")
        assert not modules.succeeds("_gpu_runtimes", **asked)["changed"]
        modules.succeeds("_gpu_uninstall", layers=["runtimes"])
        assert node.run("rpm -qa | sort").stdout == before
