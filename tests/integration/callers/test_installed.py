"""The collection outside the checkout: as a tarball, from git, and under ansible-runner."""

import re
import shutil
import sys
import tarfile

import pytest
from harness import ROOT, sanity
from lab import write_inventory

INSTALLED = {"ANSIBLE_COLLECTIONS_PATH": "collections"}
SITE = "ansible-playbook -i inventory gpunode.provision.site"
GIT = "git -c user.name=lab -c user.email=lab@example.invalid"


def test_the_tarball_has_the_product_and_nothing_else(tarball):
    with tarfile.open(tarball) as archive:
        names = archive.getnames()
    folders = {"changelogs", "docs", "examples", "inventories", "meta", "playbooks", "plugins", "roles", "tools"}
    files = {"COPYING", "FILES.json", "MANIFEST.json", "requirements.txt"}
    pages = {"CHANGELOG.md", "CONTRIBUTING.md", "README.md", "SECURITY.md"}
    assert {name.partition("/")[0] for name in names} == folders | files | pages
    assert not [name for name in names if re.search(r"__pycache__|\.pyc$|\.terraform", name)]


@pytest.mark.extended
@pytest.mark.parametrize("source", ["tarball", "git"])
@pytest.mark.parametrize("core", ["oldest", "newest"])
def test_site_runs_with_no_warning(core, source, bare, tarball, shell, tmp_path):
    """The newest is the newest that this Python can run."""
    write_inventory(tmp_path / "inventory/hosts.yml", [bare()])
    wanted = "~=2.18.0" if core == "oldest" else ""
    shell(f"{sys.executable} -m venv venv && venv/bin/pip install -q 'ansible-core{wanted}' 'cryptography<51'")
    if source == "git":
        sanity.copy_sources(tmp_path / "source")
        shell(f"cd source && git init -q && git add . && {GIT} commit -qm Source")
    shell(
        f"venv/bin/ansible-galaxy collection install {tarball if source == 'tarball' else 'git+file://$PWD/source'}",
        **INSTALLED,
    )
    refusal = " ".join(shell(f"venv/bin/{SITE}", False, **INSTALLED).stdout.split())
    shell(re.search(r"Install it with: (\S+ -m pip install -r \S+\.txt)", refusal)[1])
    rounded = shell(f"venv/bin/{SITE} -e '{{\"nvidia_toolkit_version\": 1.20}}'", False, **INSTALLED).stdout
    assert "nvidia_toolkit_version was read as a decimal number" in " ".join(rounded.split())
    # Ansible prints the path of each file that it includes, and the folder is named after this test.
    said = shell(f"venv/bin/{SITE}", **INSTALLED).stdout.replace(str(tmp_path), "")
    assert "1 proved" in said and not re.search("WARNING|deprecat", said, re.IGNORECASE), said


def test_ansible_builder_finds_the_libraries_and_takes_the_example(tarball, shell, tmp_path):
    shell(f"ansible-galaxy collection install {tarball}", **INSTALLED)
    assert "nvidia-ml-py" in shell("ansible-builder introspect collections").stdout
    for path in (tarball, ROOT / "examples/execution-environment.yml"):
        shutil.copy(path, tmp_path)
    shell("ansible-builder create")
    shell("cd context/_build && ansible-galaxy collection install --offline -r requirements.yml -p built")


@pytest.mark.extended
def test_ansible_runner(ready, shell, tmp_path):
    write_inventory(tmp_path / "inventory/hosts.yml", [ready()])
    assert "1 proved" in shell("ansible-runner run . --ident one --playbook gpunode.provision.site").stdout
    assert (tmp_path / "artifacts/one/status").read_text() == "successful"
