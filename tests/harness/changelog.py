"""Write CHANGELOG.md from changelogs/, check that it is up to date, or release the fragments.

antsibull-changelog works on a scratch copy that has no plugins, for two reasons. It renders released versions only, but
people install from a clone and need the upgrade steps of the next version too. And it would announce our private
modules as new ones.
"""

import argparse
import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from . import ROOT

PAGE = "CHANGELOG.md"
RELEASES = "changelogs/changelog.yaml"


class ChangelogError(Exception):
    pass


def write(root):
    (root / PAGE).write_text(_render(root))


def check(root):
    if _render(root) != (root / PAGE).read_text():
        raise ChangelogError(f"{PAGE} is generated, and differs from changelogs/. Run `make changelog`.")


def release(root):
    """Move the fragments into changelog.yaml, under the version in galaxy.yml."""
    if not _fragments(root):
        raise ChangelogError("There is nothing to release: changelogs/fragments is empty.")
    with _released_copy(root) as copy:
        for name in (RELEASES, PAGE):
            shutil.copy(copy / name, root / name)
    for fragment in _fragments(root):
        fragment.unlink()


def _fragments(root):
    return sorted(root.glob("changelogs/fragments/[!.]*"))


def _render(root):
    with _released_copy(root) as copy:
        text = (copy / PAGE).read_text()
    if _fragments(root):
        return re.sub("^## .*", r"\g<0>\n\nThis version is not released yet.", text, count=1, flags=re.MULTILINE)
    return text


@contextlib.contextmanager
def _released_copy(root):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copytree(root / "changelogs", copy / "changelogs", ignore=shutil.ignore_patterns(".plugin-cache.yaml"))
        shutil.copy(root / "galaxy.yml", copy)
        _antsibull(copy, "lint-changelog-yaml", "--strict", RELEASES)
        if _fragments(copy):
            _require_new_version(copy)
            _antsibull(copy, "lint")
            _antsibull(copy, "release")
        else:
            _antsibull(copy, "generate")
        yield copy


def _require_new_version(root):
    version = yaml.safe_load((root / "galaxy.yml").read_text())["version"]
    if version in yaml.safe_load((root / RELEASES).read_text())["releases"]:
        raise ChangelogError(f"There are fragments, but {version} is released. Raise the version in galaxy.yml.")


def _antsibull(folder, *arguments):
    argv = [sys.executable, "-m", "antsibull_changelog", *arguments]
    done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChangelogError(f"antsibull-changelog {arguments[0]} failed:\n{done.stdout}{done.stderr}")


def main():
    commands = {"write": write, "check": check, "release": release}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    try:
        commands[parser.parse_args().command](ROOT)
    except ChangelogError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
