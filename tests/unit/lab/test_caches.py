"""The caches that keep lab runs short never serve something other than what would have been made."""

import subprocess
import sys
import zipfile

from lab import bytecode


def imported(folder, archive, source):
    with zipfile.ZipFile(folder / archive, "w") as stream:
        stream.writestr("sample.py", source)
    script = (
        f"import runpy, sys; runpy.run_path({bytecode.__file__!r})['install']('cache')\n"
        f"sys.path.insert(0, {archive!r})\n"
        "import sample; print(sample.value(), sample.value.__code__.co_filename)"
    )
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).split()


def test_bytecode_follows_the_source_and_its_place_and_survives_damage(tmp_path):
    assert imported(tmp_path, "a.zip", "def value(): return 1") == ["1", "a.zip/sample.py"]
    (entry,) = (tmp_path / "cache").iterdir()
    written = entry.stat().st_ino
    assert imported(tmp_path, "b.zip", "def value(): return 1") == ["1", "b.zip/sample.py"]
    assert entry.stat().st_ino == written
    assert imported(tmp_path, "a.zip", "def value(): return 2") == ["2", "a.zip/sample.py"]
    entry.write_bytes(entry.read_bytes()[:20])
    assert imported(tmp_path, "a.zip", "def value(): return 1") == ["1", "a.zip/sample.py"]
