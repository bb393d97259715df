"""Write CHANGELOG.md from changelogs/. With `--check`, only fail if it is out of date or changelogs/ is not valid.

antsibull-changelog renders released versions only. People install this collection from a clone and need the upgrade
steps of the next version too, so the fragments are released in a scratch copy, and that copy is rendered.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from . import ROOT

UNRELEASED = {"release_summary": "This version is not released yet."}


class ChangelogError(Exception):
    pass


def render(root):
    """Return the text that CHANGELOG.md should have in the collection at `root`."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(root / "changelogs", copy / "changelogs")
        shutil.copy(root / "galaxy.yml", copy)
        _antsibull(copy, "lint-changelog-yaml", "--strict", "changelogs/changelog.yaml")
        if any(copy.glob("changelogs/fragments/[!.]*")):
            _release(copy)
        else:
            _antsibull(copy, "generate")
        return (copy / "CHANGELOG.md").read_text()


def _release(copy):
    version = yaml.safe_load((copy / "galaxy.yml").read_text())["version"]
    if version in yaml.safe_load((copy / "changelogs/changelog.yaml").read_text())["releases"]:
        raise ChangelogError(f"There are fragments, but {version} is released. Raise the version in galaxy.yml.")
    (copy / "changelogs/fragments/_unreleased.yml").write_text(yaml.safe_dump(UNRELEASED))
    _antsibull(copy, "lint")
    _antsibull(copy, "release")


def _antsibull(folder, *arguments):
    argv = [sys.executable, "-m", "antsibull_changelog", *arguments]
    done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChangelogError(f"antsibull-changelog {arguments[0]} failed:\n{done.stdout}{done.stderr}")


def check(root):
    if render(root) != (root / "CHANGELOG.md").read_text():
        raise ChangelogError("CHANGELOG.md is generated, and differs from changelogs/. Run `make changelog`.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    try:
        if parser.parse_args().check:
            check(ROOT)
        else:
            (ROOT / "CHANGELOG.md").write_text(render(ROOT))
    except ChangelogError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
