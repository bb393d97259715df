"""The links for the DRA driver. Its search is repeated with the real `find`, where absolute links lead nowhere."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import Refused
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import dra_link, driver_files, roots
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import state
from lab import libraries

NVML, VERSION, NEWER = "libnvidia-ml.so.1", "580.142", "595.91.07"
USUAL = f"usr/lib/{roots.TRIPLET}"
CURRENT, LINK = f"{USUAL}/nvidia/current", f"usr/lib64/{NVML}"
STEMS = {"libcuda": CURRENT, "libnvidia-ml": CURRENT, "libnvidia-gpucomp": USUAL, "libnvidia-glcore": USUAL}
GPUCOMP = f"libnvidia-gpucomp.so.{VERSION}"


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

    def install_split(self, version):
        """Replace the packages' files, and leave other links alone, as dpkg does."""
        for stem, folder in STEMS.items():
            for old in (self.folder / folder).glob(f"{stem}.so.*.*"):
                old.unlink()
            self.new(f"{folder}/{stem}.so.{version}").write_bytes(libraries.library(f"{stem}.so.1", version))
        self.install(CURRENT, version)

    def beside_libcuda(self):
        """Return the versioned names in libcuda's folder, each of which must lead to a file by a relative path."""
        paths = list((self.folder / CURRENT).glob("*.so.*.*"))
        assert all(path.is_file() and not (path.is_symlink() and path.readlink().is_absolute()) for path in paths)
        return {path.name for path in paths}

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


@pytest.fixture
def split(debian):
    debian.install_split(VERSION)
    return debian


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


def test_every_library_is_beside_libcuda_until_the_links_are_removed(split):
    before = split.listing()
    split.converge()
    assert split.beside_libcuda() == {f"{stem}.so.{VERSION}" for stem in STEMS}
    assert not split.converge().steps
    assert not dra_link.plan_refresh(split.root).steps
    dra_link.plan_remove().apply()
    assert split.listing() == before


@pytest.mark.parametrize("version", [VERSION, NEWER])
def test_neither_live_nor_dangling_links_change_our_own_search(split, version):
    def search():
        root = split.root
        return root.library_version, root.library_folders, driver_files.libraries(root, version), root.copies(NVML)

    split.converge()
    split.install_split(version)
    with_links = search()
    dra_link.plan_remove().apply()
    assert search() == with_links


def test_the_links_follow_an_upgrade_and_its_rollback(split):
    split.converge()
    for version in (NEWER, VERSION):
        split.install_split(version)
        dra_link.plan_refresh(split.root).apply()
        assert split.beside_libcuda() == {f"{stem}.so.{version}" for stem in STEMS}
        assert not split.converge().steps


def test_a_refresh_does_not_search_a_node_without_links(split, monkeypatch):
    monkeypatch.setattr(roots.DriverRoot, "copies", lambda *_: pytest.fail("It searched for the driver."))
    assert not dra_link.plan_refresh(split.root).steps


def test_the_libraries_are_linked_where_somebody_else_has_linked_nvml(split):
    split.new(LINK).symlink_to(f"../../{CURRENT}/{NVML}")
    split.converge()
    assert GPUCOMP in split.beside_libcuda()


@pytest.mark.parametrize("ours_first", [False, True])
def test_a_file_beside_libcuda_is_neither_replaced_nor_removed(split, ours_first):
    if ours_first:
        split.converge()
    theirs = split.new(f"{CURRENT}/{GPUCOMP}")
    theirs.write_text("theirs")
    split.converge()
    dra_link.plan_remove().apply()
    assert not theirs.is_symlink()
    assert theirs.read_text() == "theirs"


@pytest.mark.parametrize("done", [1, 2, 3])
def test_a_refresh_that_is_cut_off_leaves_no_link_unrecorded(split, done):
    split.converge()
    split.install_split(NEWER)
    for step in dra_link.plan_refresh(split.root).steps[:done]:
        step.action()
    dra_link.plan_remove().apply()
    assert [path.name for path in (split.folder / CURRENT).iterdir() if path.is_symlink()] == [NVML]


def test_a_read_only_folder_does_not_fail_a_boot(split, monkeypatch):
    split.converge()
    split.install_split(NEWER)
    monkeypatch.setattr(os, "statvfs", lambda _path: SimpleNamespace(f_flag=os.ST_RDONLY))
    plan = dra_link.plan_refresh(split.root)
    assert not plan.steps
    assert "is read-only" in plan.warnings[0]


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
