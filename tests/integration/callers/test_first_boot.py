"""Machine images, and nodes that provision themselves."""

import importlib.util
import io
import json
import sysconfig
import tarfile
from pathlib import Path

import pytest
from harness import ROOT, checks, plays
from lab import Node, bootstrap, docker
from lab.node import SNAPSHOTS

LIBRARIES = "ansible jinja2 markupsafe yaml packaging resolvelib pynvml tomlkit h2 hpack hyperframe"


@pytest.mark.parametrize(
    ("fabric", "hardware"),
    [
        pytest.param("nvswitch", "8xa100", marks=pytest.mark.extended),
        ("none", "t4"),
        pytest.param("nvlsm", "hgx-b200", marks=pytest.mark.extended),
    ],
)
def test_an_image_from_a_machine_with_no_gpu_finishes_itself(bare, fabric, hardware):
    builder, image = bare(hardware="none"), f"{SNAPSHOTS}:machine-image"
    wish = {"gpu_machine_image": "true", "gpu_machine_image_fabric": fabric}
    assert "gpu_machine_image" in plays.play(builder, check=False).text
    assert "Not verified: this is a machine image" in plays.play(builder, **wish).text
    again = plays.play(builder, "--diff", **wish)
    assert again.changed == 0, again.output
    checks.install_boot_witness(builder)
    builder.save(image)
    with Node.create("first-boot", "debian13", hardware, image=image) as node:
        checks.assert_spec_was_right_before_containerd(node)
        run = plays.play(node, **wish)
        assert run.changed == 0 and f"{len(node.gpus)} proved" in run.text, run
        node.configure(gpu_states={gpu["pci_address"]: "gone" for gpu in node.gpus})
        assert plays.play(node, check=False, **wish).code


@pytest.mark.extended
def test_ansible_pull(bare, tarball):
    node, archive = bare(), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as packed:
        for spec in map(importlib.util.find_spec, LIBRARIES.split()):
            path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            packed.add(path, path.name, filter=lambda each: None if "__pycache__" in each.name else each)
        for path in Path(sysconfig.get_path("purelib")).glob("*.dist-info"):
            packed.add(path / "METADATA", f"{path.name}/METADATA")
    node.write("/srv/ansible.tar", archive.getvalue())
    node.write("/srv/collection.tar.gz", tarball.read_bytes())
    docker.docker("cp", bootstrap.unpacked("trixie", ("git",)), f"{node.container}:/srv/git.tar")
    for name in ("", "-playbook", "-pull", "-galaxy"):
        program = f"#!/usr/bin/python3\nfrom ansible.cli.{name[1:] or 'adhoc'} import main\nmain()\n"
        node.write(f"/usr/local/bin/ansible{name}", program, 0o755)
    node.write("/srv/nodes/local.yml", (ROOT / "examples/pull/local.yml").read_text())
    settings = {name: value for name, value in node.host_vars().items() if name.startswith("nvidia_")}
    node.write("/srv/nodes/settings.yml", json.dumps(settings))
    node.run("""set -e; export LC_ALL=C.UTF-8
        tar -xf /srv/git.tar -C / --skip-old-files --keep-directory-symlink ./usr
        tar -xf /srv/ansible.tar -C /usr/lib/python3/dist-packages --skip-old-files
        ansible-galaxy collection install --offline /srv/collection.tar.gz
        cd /srv/nodes; git init -q; git add .
        git -c user.name=lab -c user.email=lab@example.invalid commit -qm Nodes""")
    pull = "LC_ALL=C.UTF-8 ansible-pull --url file:///srv/nodes --inventory localhost,"
    assert "1 proved" in node.run(pull).stdout
    assert " changed=0 " in node.run(pull).stdout
