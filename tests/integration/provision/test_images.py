"""Image archives, in real containerd."""

import hashlib
import json

import pytest
from harness import plays
from integration.runtimes.by_hand import Modules
from lab import archives
from lab.kube import oci

pytestmark = pytest.mark.extended

CTR = "ctr --namespace k8s.io images"
OURS, THEIRS, OLD_STYLE = "nvcr.io/nvidia/plugin:v1", "example.com/theirs:1", "docker.io/library/python:3"


def layer(text):
    return archives.tar({"/text": text})


def oci_archive(name, text):
    return oci.archive([oci.Image((name,), (layer(text),), {})])


def docker_archive(tag, text):
    """As `docker save` wrote them before release 25."""
    root = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer(text)).hexdigest()}"]}
    config = json.dumps({"architecture": "amd64", "os": "linux", "config": {}, "rootfs": root})
    name = f"{hashlib.sha256(config.encode()).hexdigest()}.json"
    manifest = json.dumps([{"Config": name, "RepoTags": [tag], "Layers": ["0/layer.tar"]}])
    return archives.tar({"/manifest.json": manifest, f"/{name}": config, "/0/layer.tar": layer(text)})


def test_archives_are_loaded_once_and_only_ours_are_removed(bare):
    node = bare()
    modules = Modules(node)
    files = {
        "/srv/ours.tar": oci_archive(OURS, "one"),
        "/srv/theirs.tar": oci_archive(THEIRS, "theirs"),
        "/srv/old.tar": docker_archive("python:3", "old"),
    }
    for path, content in files.items():
        node.write(path, content)

    def listed():
        return node.run(f"{CTR} list | grep -v ^sha256:").stdout

    node.run(f"{CTR} import /srv/theirs.tar")
    before = listed()
    assert "/srv/typo.tar" in modules.fails("gpu_images", archives=[*files, "/srv/typo.tar"])
    assert len(modules.succeeds("gpu_images", archives=list(files), check_mode=True)["changes"]) == 2
    assert listed() == before

    plays.play(node, gpu_image_archives=list(files))
    loaded = listed()
    assert OURS in loaded and OLD_STYLE in loaded
    assert not modules.succeeds("gpu_images", archives=list(files))["changed"]
    node.write("/srv/ours.tar", oci_archive(OURS, "two"))
    node.write("/srv/old.tar", docker_archive("python:3", "new"))
    assert len(modules.succeeds("gpu_images", archives=list(files))["changes"]) == 2 and listed() != loaded

    # An import that lists its image and then fails is tried again.
    node.write("/srv/ours.tar", oci_archive(OURS, "three"))
    node.run("mv /usr/bin/ctr /usr/bin/ctr.real")
    node.write("/usr/bin/ctr", '#!/bin/sh\nctr.real "$@" && case "$*" in *import*) exit 1; esac\n', 0o755)
    assert "import /srv/ours.tar` failed" in modules.fails("gpu_images", archives=list(files))
    node.run("mv /usr/bin/ctr.real /usr/bin/ctr")
    assert modules.succeeds("gpu_images", archives=list(files))["changes"] == [f"load {OURS} from /srv/ours.tar"]

    modules.succeeds("containerd_runtime", state="absent")
    modules.succeeds("_gpu_uninstall", layers=["runtimes"])
    assert listed().split() == before.split()
    node.run("test ! -e /etc/gpu-node/images.json")
