"""A home folder in which `ansible-test sanity` builds its virtual environments from PyPI alone.

ansible-test puts pip into each environment with a script from Ansible's own file host, unless its cache has one.
We seed that cache with a script that installs the same version of pip from its wheel. The tests and their pinned tools
remain ansible-test's own. The folder is private, so that other projects never meet our script.
"""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from ansible_test._internal.python_requirements import get_venv_packages
from lab import machine

BOOTSTRAP = """\
import runpy, sys
sys.path.insert(0, {wheel!r})
sys.argv[1:] = ["install", "--quiet", "--no-index", "--no-compile", "--ignore-installed", {wheel!r}]
runpy.run_module("pip", run_name="__main__")
"""
PIP_SETTINGS = (".config/pip", ".pip", ".netrc")


def prepare(python_versions):
    """Return the folder, ready for these versions of Python."""
    home = machine.cache_dir() / "ansible-test"
    cache = home / ".ansible/test/cache"
    with machine.lock("ansible-test"):
        cache.mkdir(parents=True, exist_ok=True)
        _link_pip_settings(home)
        for python_version in python_versions:
            _seed(cache, get_venv_packages(SimpleNamespace(version=python_version))["pip"])
    return home


def _link_pip_settings(home):
    """ansible-test hands no PIP_* variable to pip, so a mirror is known only from these files."""
    for name in PIP_SETTINGS:
        link = home / name
        if not link.is_symlink():
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(Path.home() / name)


def _seed(cache, pip_version):
    script = cache / f"get_pip_{pip_version.replace('.', '_')}.py"
    if script.exists():
        return
    machine.say(f"fetching pip {pip_version} and ansible-test's tools from PyPI (once)")
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", f"pip=={pip_version}"]
    subprocess.run([*download, "--dest", cache], check=True)
    script.write_text(BOOTSTRAP.format(wheel=str(cache / f"pip-{pip_version}-py3-none-any.whl")))
