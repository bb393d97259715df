"""CHANGELOG.md, as it is generated from changelogs/."""

import shutil

import pytest
import yaml
from harness import ROOT, changelog

RELEASED = """\
ancestor: null
releases:
  1.0.0:
    changes:
      bugfixes: [An old fix]
    release_date: "2026-01-01"
"""


def collection(root, version, fragment):
    (root / "changelogs/fragments").mkdir(parents=True)
    shutil.copy(ROOT / "changelogs/config.yaml", root / "changelogs")
    (root / "changelogs/changelog.yaml").write_text(RELEASED)
    galaxy = yaml.safe_load((ROOT / "galaxy.yml").read_text())
    (root / "galaxy.yml").write_text(yaml.safe_dump(galaxy | {"version": version}))
    if fragment:
        (root / "changelogs/fragments/new.yml").write_text(fragment)
    return root


def test_upgrade_steps_are_shown_before_their_release_and_the_sources_stay(tmp_path):
    text = changelog.render(collection(tmp_path, "1.1.0", "breaking_changes: [Drain first]"))
    unreleased, released = text.split("\n## ")[1:]
    assert "not released yet" in unreleased and "### Upgrade steps\n\n* Drain first" in unreleased
    assert "An old fix" in released
    assert (tmp_path / "changelogs/fragments/new.yml").exists()
    assert (tmp_path / "changelogs/changelog.yaml").read_text() == RELEASED


def test_an_edit_by_hand_is_found(tmp_path):
    text = changelog.render(collection(tmp_path, "1.0.0", None))
    assert "not released" not in text
    (tmp_path / "CHANGELOG.md").write_text(text + "* Another fix\n")
    with pytest.raises(changelog.ChangelogError, match="make changelog"):
        changelog.check(tmp_path)


def test_a_fragment_cannot_join_a_released_version(tmp_path):
    with pytest.raises(changelog.ChangelogError, match="Raise the version"):
        changelog.render(collection(tmp_path, "1.0.0", "bugfixes: [A new fix]"))


def test_a_misspelt_section_is_named(tmp_path):
    with pytest.raises(changelog.ChangelogError, match="invalid section: bugfix"):
        changelog.render(collection(tmp_path, "1.1.0", "bugfix: [A new fix]"))
