"""The names in an image archive, and the files that are none."""

import gzip
import json

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.containerd import archives, preload
from lab.archives import tar


def docker(*tags, config="ab.json"):
    return tar({"/manifest.json": json.dumps([{"Config": config, "RepoTags": tags or None}])})


def oci(name):
    manifest = {"digest": "sha256:ab", "annotations": {"org.opencontainers.image.ref.name": name}}
    return tar({"/oci-layout": "{}", "/index.json": json.dumps({"manifests": [manifest]})})


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (docker("python:3"), "docker.io/library/python:3"),
        (docker("docker.io/python:3"), "docker.io/library/python:3"),
        (docker("projecthami/hami:v2", config="blobs/sha256/ab"), "docker.io/projecthami/hami:v2"),
        (docker("localhost/a:1"), "localhost/a:1"),
        (docker("mirror:5000/a:1"), "mirror:5000/a:1"),
        (oci("nvcr.io/nvidia/a:1"), "nvcr.io/nvidia/a:1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_image_has_the_name_that_containerd_gives_it(tmp_path, content, name):
    (tmp_path / "a.tar").write_bytes(content)
    assert archives.read(str(tmp_path / "a.tar")) == [archives.Image(name, "sha256:ab")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(docker("a:1")), "do not compress"),
        (tar({"/manifest.json": "[]", "/z": "x" * 99999})[:50000], "not a whole"),
        (b"", "not a whole"),
        (tar({"/etc/hostname": "x"}), "no valid index.json"),
        (tar({"/manifest.json": '{"a": 1}'}), "no valid index.json"),
        (tar({"/manifest.json": "[" * 200000}), "no valid index.json"),
        (tar({"/manifest.json": "[]" + " " * 2**20}), "at most 1 MiB"),
        (docker(), "has a full name"),
        (oci("latest"), "has a full name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_archive_of_named_images_is_refused(tmp_path, content, message):
    (tmp_path / "a.tar").write_bytes(content)
    with pytest.raises(GpuError, match=message):
        archives.read(str(tmp_path / "a.tar"))


def test_two_images_of_one_name_would_replace_each_other_at_each_run(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(docker("a:1", config=f"{name}.json"))
    with pytest.raises(GpuError, match="different images with the name"):
        preload.plan([str(tmp_path / name) for name in "ab"])
