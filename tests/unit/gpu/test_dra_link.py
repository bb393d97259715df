"""The link for the DRA driver. Its search is repeated with the real `find`, where absolute links lead nowhere."""

import os
import shutil
import subprocess

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import dra_link, roots
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from lab import libraries

NVML, VERSION, NEWER = "libnvidia-ml.so.1", "580.142", "595.91.07"
USUAL = f"usr/lib/{roots.TRIPLET}"
CURRENT, LINK = f"{USUAL}/nvidia/current", f"usr/lib64/{NVML}"


class Tree:
    def __init__(self, folder):
        self.folder = folder

    def new(self, inside):
        path = self.folder / inside
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path

    def install(self, folder, version=VERSION):
        for old in self.folder.glob("usr/**/libnvidia-ml.so.*.*"):
            old.unlink()
        self.new(f"{folder}/libnvidia-ml.so.{version}").write_bytes(libraries.library(NVML, version))
        self.new(f"{folder}/{NVML}").symlink_to(f"libnvidia-ml.so.{version}")

    @property
    def root(self):
        return roots.DriverRoot(str(self.folder))

    def converge(self):
        plan = dra_link.plan(self.root)
        plan.apply()
        return plan

    def found(self):
        """Return the name of the file that the init container would load."""
        folders = [self.folder / each for each in ("usr/lib64", USUAL, "lib64", f"lib/{roots.TRIPLET}")]
        words = ["find", "-L", *folders, "-maxdepth", "1", "-type", "f", "-name", NVML]
        lines = subprocess.run(words, capture_output=True, text=True, check=False).stdout.splitlines()
        return os.path.basename(os.path.realpath(lines[0])) if lines else None

    def listing(self):
        return {path: path.is_symlink() and os.readlink(path) for path in self.folder.rglob("*")}


@pytest.fixture
def debian(tmp_path, monkeypatch):
    """As on arm64, it has no /usr/lib64."""
    tree = Tree(tmp_path / "root")
    monkeypatch.setattr(state, "FOLDER", str(tree.folder / "etc"))
    tree.install(CURRENT)
    tree.new("usr/bin/nvidia-smi").touch()
    tree.new("lib").symlink_to("usr/lib")
    tree.new("etc/alternatives/lab--nvml").symlink_to(f"/{CURRENT}/{NVML}")
    tree.new(f"{USUAL}/{NVML}").symlink_to("/etc/alternatives/lab--nvml")
    return tree


@pytest.mark.parametrize("has_folder", [False, True])
def test_the_link_is_made_once_and_leaves_no_trace(debian, has_folder):
    if has_folder:
        debian.new("usr/lib64/ld-linux-x86-64.so.2").touch()
    before = debian.listing()
    assert dra_link.describe(debian.root) == {"due": True, "problem": None}
    assert (debian.found(), debian.listing()) == (None, before)
    assert not debian.converge().warnings
    assert debian.found() == f"libnvidia-ml.so.{VERSION}"
    assert dra_link.describe(debian.root) == {"due": False, "problem": None}
    dra_link.plan_remove().apply()
    assert debian.listing() == before


def test_our_own_search_finds_what_it_did(debian):
    before = debian.root.copies(NVML), debian.root.libraries("lib*")
    debian.converge()
    assert (debian.root.copies(NVML), debian.root.libraries("lib*")) == before


def test_the_link_holds_through_an_upgrade(debian):
    debian.converge()
    debian.install(CURRENT, NEWER)
    assert debian.found() == f"libnvidia-ml.so.{NEWER}"
    assert not debian.converge().steps


def test_the_link_does_no_harm_in_a_plain_layout_and_then_goes(debian):
    debian.converge()
    shutil.rmtree(debian.folder / CURRENT)
    debian.install(USUAL, NEWER)
    assert debian.found() == f"libnvidia-ml.so.{NEWER}"
    debian.converge()
    assert not os.path.lexists(debian.folder / LINK)
    assert not debian.converge().steps


def test_a_lost_link_is_made_again(debian):
    debian.converge()
    (debian.folder / LINK).unlink()
    debian.converge()
    assert debian.found()


def test_a_link_that_somebody_else_made_serves_and_stays(debian):
    debian.new(LINK).symlink_to(f"../../{CURRENT}/{NVML}")
    assert not debian.converge().steps
    assert not dra_link.plan_remove().steps


def test_a_link_that_somebody_changed_stays(debian):
    debian.converge()
    debian.new(LINK).symlink_to("theirs")
    dra_link.plan_remove().apply()
    assert os.readlink(debian.folder / LINK) == "theirs"


def test_a_node_without_a_driver_is_not_judged(debian):
    shutil.rmtree(debian.folder / "usr")
    assert dra_link.describe(debian.root) == {"due": False, "problem": None}


def test_libraries_that_claims_will_lack_are_named(debian):
    name = f"libnvidia-gpucomp.so.{VERSION}"
    debian.new(f"{USUAL}/{name}").write_bytes(libraries.library(name, VERSION))
    (warning,) = debian.converge().warnings
    assert f"lack {name}." in warning


@pytest.mark.parametrize(
    ("path", "target", "cause"),
    [
        (LINK, f"/{CURRENT}/{NVML}", "is somebody else's"),
        (LINK, NVML, "is somebody else's"),
        ("usr/lib64", "/opt/lib64", "is an absolute link or a file"),
        (f"{CURRENT}/{NVML}", f"/{CURRENT}/libnvidia-ml.so.{VERSION}", "is not a relative link"),
        ("usr/bin/nvidia-smi", "/usr/lib/nvidia/current/nvidia-smi", "nvidia-smi is reached through a link"),
        ("usr/bin/nvidia-smi", "../lib/nvidia/current/nvidia-smi", "nvidia-smi is reached through a link"),
        ("usr/bin/nvidia-smi", "gone", "nvidia-smi is missing"),
    ],
)
def test_what_no_link_can_mend_is_refused(debian, path, target, cause):
    debian.new("usr/lib/nvidia/current/nvidia-smi").touch()
    debian.new(path).symlink_to(target)
    before = debian.listing()
    with pytest.raises(Refused, match=cause):
        debian.converge()
    assert cause in dra_link.describe(debian.root)["problem"]
    assert debian.listing() == before
