"""The machine that runs the lab: its cache folder, locks, root rights and packages."""

import contextlib
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

LAB = Path(__file__).resolve().parent
SEARCH_PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"

# Debian package -> the command, or the absolute path, that shows it is installed.
PACKAGES = {
    "docker.io": "dockerd",
    "mmdebstrap": "mmdebstrap",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
    "gcc": "gcc",
    "libc6-dev": "/usr/include/stdio.h",
    "gnupg": "gpg",
    "openssh-client": "ssh",
    "openssl": "openssl",
    "zstd": "zstd",
    "bzip2": "bzip2",
}
# Docker is needed only when no daemon answers, so it is installed when the private one is started.
BUILD_PACKAGES = tuple(name for name in PACKAGES if name != "docker.io")
# Only for a Python that has no PyYAML of its own, the tests of rpm files and of the report's page, and the VM.
OPTIONAL_PACKAGES = {
    "python3-yaml": "/usr/lib/python3/dist-packages/yaml",
    "rpm": "rpmbuild",
    "dnf": "dnf",
    "chromium": "chromium",
    "fonts-dejavu-core": "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf",
    "qemu-system-x86": "qemu-system-x86_64",
    "e2fsprogs": "mke2fs",
}


class LabError(Exception):
    """The lab cannot go on; the message says why."""


def say(message):
    print(f"lab: {message}", file=sys.stderr, flush=True)


def takes_shortcuts():
    """Return whether Ansible and the nodes' Python are to be patched for speed."""
    return os.environ.get("LAB_SHORTCUTS") == "yes"


def cache_dir():
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "gpunode-lab"
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def lock(name):
    """Keep other lab processes out of the job called `name`."""
    with open(cache_dir() / f"{name}.lock", "w") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another process that is preparing {name}")
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def digest(*inputs):
    """A short hash of values, and of the contents of any `Path` among them."""
    total = hashlib.sha256()
    for item in inputs:
        if not isinstance(item, Path):
            total.update(repr(item).encode())
            continue
        for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
            if file.is_file() and "__pycache__" not in file.parts:
                total.update(str(file.relative_to(item)).encode() + b"\0" + file.read_bytes())
    return total.hexdigest()[:12]


def run(*command, check=True, **options):
    """Run a command and capture its output, as text unless `text=False`."""
    command = [str(word) for word in command]
    options.setdefault("text", True)
    if options.get("input") is None:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(command, capture_output=True, check=False, **options)
    if check and result.returncode:
        output = result.stdout + result.stderr
        output = output if isinstance(output, str) else output.decode(errors="replace")
        raise LabError(f"`{shlex.join(command)}` exited with {result.returncode}:\n{output[-4000:]}")
    return result


def as_root(purpose):
    """The words to put before a command that needs root."""
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo"):
        if run("sudo", "-n", "true", check=False).returncode == 0:
            return ["sudo", "-n"]
        if sys.stdin.isatty():
            say(f"root is needed to {purpose}")
            if subprocess.run(["sudo", "-v"], check=False).returncode == 0:
                return ["sudo", "-n"]
    raise LabError(f"Root is needed to {purpose}, and sudo did not grant it. Run this again as root.")


def install_missing(packages=BUILD_PACKAGES):
    if platform.machine() != "x86_64":
        raise LabError(f"The lab needs an x86_64 machine, and this one is {platform.machine()}.")
    if not missing(packages):
        return
    with lock("packages"):
        wanted = missing(packages)
        if not wanted:
            return
        names = " ".join(wanted)
        if not shutil.which("apt-get"):
            raise LabError(f"The lab needs {names}, and installs them only on Debian and Ubuntu.")
        say(f"installing on this machine with apt: {names}")
        apt = [*as_root(f"install {names}"), "env", "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1"]
        apt += ["apt-get", "-o", "DPkg::Lock::Timeout=300"]
        # One unreachable source must not stop us: the install says so if it mattered.
        run(*apt, "update", check=False)
        if "docker.io" in wanted:
            wanted += _docker_companions()
        run(*apt, "install", "--yes", "--no-remove", "--no-install-recommends", *wanted)


def missing(packages):
    def present(proof):
        return os.path.exists(proof) if proof.startswith("/") else shutil.which(proof, path=SEARCH_PATH)

    return [name for name in packages if not present({**PACKAGES, **OPTIONAL_PACKAGES}[name])]


def _docker_companions():
    """What docker.io only recommends but cannot do without here."""
    extra = []
    if "Package: docker-cli" in run("apt-cache", "show", "docker-cli", check=False).stdout:
        extra.append("docker-cli")
    if os.path.exists("/sys/kernel/security/apparmor") and not shutil.which("apparmor_parser", path=SEARCH_PATH):
        extra.append("apparmor")
    if extra:
        say(f"and with Docker: {' '.join(extra)}")
    return extra
