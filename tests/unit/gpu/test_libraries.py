"""Finding the driver's libraries as the linker does, with the real ldconfig."""

import os
import struct
import subprocess

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.module_utils._core import commands
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import driver_files, kmod, roots
from harness.simulated_node import LIBRARIES, SimulatedNode, ids, told
from harness.simulation import Simulation, node_fixture
from lab import libraries

VERSION, OLDER = "580.178.04", "570.172.08"
USUAL, OWN = f"/usr/lib/{roots.TRIPLET}", "/usr/local/nvidia/lib64"
SONAMES = {"libcuda": "1", "libnvidia-ml": "1", "libnvidia-gpucomp": VERSION}
EM_X86_64, EM_AARCH64 = 62, 183


class Tree:
    """A driver root."""

    def __init__(self, folder):
        self.folder = folder

    def _new(self, inside):
        path = self.folder / inside.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def link(self, inside, target):
        self._new(inside).symlink_to(target)

    def install(self, folder, version=VERSION, names=tuple(SONAMES), elf_class=64, foreign=False):
        for name in names:
            soname = f"{name}.so.{SONAMES.get(name, '0').replace(VERSION, version)}"
            content = bytearray(libraries.library(soname, version, elf_class))
            if foreign:
                struct.pack_into("<H", content, 18, EM_AARCH64 if content[18] == EM_X86_64 else EM_X86_64)
            self._new(f"{folder}/{name}.so.{version}").write_bytes(content)
            if not soname.endswith(version):
                self.link(f"{folder}/{soname}", f"{name}.so.{version}")

    def ldconfig(self, *folders):
        self._new("/etc/ld.so.conf").write_text("".join(f"{folder}\n" for folder in folders))
        subprocess.run([commands.which("ldconfig"), "-X", "-r", self.folder], check=True)

    @property
    def root(self):
        return roots.DriverRoot(str(self.folder))

    def found(self):
        """The version, and the files that a container would get."""
        return self.root.library_version, driver_files.libraries(self.root, VERSION)


def whole(folder):
    return VERSION, [f"{folder}/{name}.so.{VERSION}" for name in sorted(SONAMES)]


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setattr(kmod, "loaded", lambda: None)
    return Tree(tmp_path)


@pytest.mark.parametrize("cached", [True, False])
def test_absolute_links_of_the_short_names_lead_to_the_whole_driver(tree, cached):
    tree.install(OWN)
    for name in ("libcuda.so.1", roots.NVML):
        tree.link(f"/usr/lib/{name}", f"/etc/alternatives/{name}")
        tree.link(f"/etc/alternatives/{name}", f"../..{OWN}/{name}")
    if cached:
        tree.ldconfig(OWN)
    assert tree.found() == whole(OWN)


def test_the_cache_finds_each_folder_of_a_driver_that_is_split(tree):
    tree.install(USUAL)
    tree.install("/opt/graphics", names=["libEGL_nvidia"])
    tree.ldconfig("/opt/graphics")
    assert tree.found()[1] == [f"/opt/graphics/libEGL_nvidia.so.{VERSION}", *whole(USUAL)[1]]


def test_the_cache_comes_before_a_leftover_in_the_usual_folder(tree):
    tree.install(OWN)
    tree.install(USUAL, OLDER)
    tree.ldconfig(OWN)
    assert tree.found() == whole(OWN)


def test_the_libraries_of_the_loaded_module_come_before_a_leftover_in_the_cache(tree, monkeypatch):
    tree.install(USUAL)
    tree.install(OWN, OLDER)
    tree.ldconfig(OWN)
    monkeypatch.setattr(kmod, "loaded", lambda: kmod.Module(VERSION, "open"))
    assert tree.found() == whole(USUAL)


def test_a_stub_of_the_cuda_toolkit_is_not_the_driver(tree):
    tree.install(USUAL)
    tree.install("/usr/local/cuda/lib64/stubs", "stub", ["libnvidia-ml"])
    tree.ldconfig("/usr/local/cuda/lib64/stubs")
    assert tree.found() == whole(USUAL)


def test_stale_entries_and_links_are_passed_over(tree):
    tree.install("/opt/old", OLDER)
    tree.install(OWN)
    tree.ldconfig("/opt/old", OWN)
    (tree.folder / "opt/old").rename(tree.folder / "opt/gone")
    tree.link(f"{USUAL}/{roots.NVML}", f"libnvidia-ml.so.{OLDER}")
    assert tree.found() == whole(OWN)


def test_a_new_cache_is_read_again(tree):
    tree.install(OWN)
    tree.ldconfig()
    assert tree.found() == (None, [])
    tree.ldconfig(OWN)
    assert tree.found() == whole(OWN)


@pytest.mark.parametrize("other", [{"elf_class": 32}, {"foreign": True}], ids=["32 bits", "another processor"])
def test_libraries_of_another_architecture_are_passed_over(tree, other):
    tree.install("/usr/lib64", **other)
    tree.install(OWN)
    tree.ldconfig(OWN)
    assert tree.found() == whole(OWN)


def test_a_damaged_cache_leaves_the_usual_folders(tree):
    tree.install(USUAL)
    tree.ldconfig()
    (tree.folder / "etc/ld.so.cache").write_text("not a cache")
    assert tree.found() == whole(USUAL)


def test_a_link_that_loops_inside_a_root_does_not_reach_the_nodes_own_file(tree, tmp_path_factory):
    outside = Tree(tmp_path_factory.mktemp("node"))
    outside.install("/lib")
    on_node = f"{outside.folder}/lib/{roots.NVML}"
    tree.link(f"{USUAL}/{roots.NVML}", on_node)
    tree.link(on_node, on_node)
    assert tree.root.library(roots.NVML) is None


def test_the_native_spec_has_the_libraries_of_a_linked_driver():
    files = node_fixture("linked-driver")["files"]
    with Simulation("linked-driver") as node:
        result = node.module("cdi_spec", path="/run/cdi/nvidia.yaml", generator="native")
        assert not result["failed"], result
        mounts = yaml.safe_load(node.read("/run/cdi/nvidia.yaml"))["containerEdits"]["mounts"]
    # nvidia-ctk 1.20.0 mounts the same files on this node.
    wanted = {file["path"] for file in files if file["type"] == "library"}
    assert {mount["hostPath"] for mount in mounts if ".so" in os.path.basename(mount["hostPath"])} == wanted


@pytest.mark.parametrize(
    ("folder", "version", "found"),
    [
        pytest.param("/usr/local/cuda-13.0/compat", VERSION, [], id="forward compatibility"),
        pytest.param("/usr/local/cuda-12.4/compat", "550.163.01", ["stale-libraries"], id="that of an older CUDA"),
        pytest.param("/usr/local/lib", VERSION, ["stale-libraries"], id="another driver's"),
    ],
)
def test_the_doctor_judges_the_libcuda_that_programs_get(folder, version, found):
    with SimulatedNode().with_spec() as node:
        node.write(f"{folder}/libcuda.so.{version}", libraries.library("libcuda.so.1", version))
        node.write("/etc/ld.so.conf.d/00-a.conf", f"{folder}\n{LIBRARIES}\n")
        node.run("PATH=$PATH:/sbin ldconfig")
        diagnosis = node.doctor()
    assert ids(diagnosis, "error") == found, told(diagnosis)
