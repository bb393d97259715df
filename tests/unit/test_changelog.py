"""CHANGELOG.md, as it is generated from changelogs/."""

import shutil

import pytest
import yaml
from harness import ROOT, changelog

pytestmark = pytest.mark.spawns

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
    changelog.write(collection(tmp_path, "1.1.0", "breaking_changes: [Drain first]"))
    unreleased, released = (tmp_path / "CHANGELOG.md").read_text().split("\n## ")[1:]
    assert "not released yet" in unreleased and "### Upgrade steps\n\n* Drain first" in unreleased
    assert "An old fix" in released and "not released" not in released
    assert (tmp_path / "changelogs/fragments/new.yml").exists()
    assert (tmp_path / "changelogs/changelog.yaml").read_text() == RELEASED


def test_a_release_takes_the_fragments_and_a_later_edit_by_hand_is_found(tmp_path):
    changelog.release(collection(tmp_path, "1.1.0", "bugfixes: [A new fix]"))
    text = (tmp_path / "CHANGELOG.md").read_text()
    assert "A new fix" in text and "not released" not in text
    assert not list(tmp_path.glob("changelogs/fragments/*"))
    changelog.check(tmp_path)
    (tmp_path / "CHANGELOG.md").write_text(text + "* Another fix\n")
    with pytest.raises(changelog.ChangelogError, match="make changelog"):
        changelog.check(tmp_path)


@pytest.mark.parametrize(
    ("version", "fragment", "cause"),
    [
        ("1.0.0", "bugfixes: [A new fix]", "Raise the version"),
        ("1.1.0", "bugfix: [A new fix]", "invalid section: bugfix"),
        ("1.1.0", None, "nothing to release"),
    ],
)
def test_a_refused_release_names_the_cause_and_loses_nothing(tmp_path, version, fragment, cause):
    with pytest.raises(changelog.ChangelogError, match=cause):
        changelog.release(collection(tmp_path, version, fragment))
    assert (tmp_path / "changelogs/fragments/new.yml").exists() == bool(fragment)
    assert (tmp_path / "changelogs/changelog.yaml").read_text() == RELEASED
