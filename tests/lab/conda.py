"""Programs from pinned conda-forge packages, which need no conda to unpack."""

import hashlib
import tempfile
import urllib.request
import zipfile
from pathlib import Path

from . import machine
from .machine import LabError

CHANNEL = "https://conda.anaconda.org/conda-forge/linux-64"
# For this machine. Program -> its package and that file's SHA-256.
PROGRAMS = {
    "tofu": ("opentofu-1.11.5-ha770c72_0.conda", "e960bb0f76a530a78c50a36f9e4cbfc69c64dcf2162382a1d250afa7f8dca27b"),
    "actionlint": (
        "actionlint-1.7.12-h8bc977c_0.conda",
        "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
    ),
    "shellcheck": (
        "shellcheck-0.11.0-ha770c72_1.conda",
        "09335c4ce927c3c47ffbe4f13c18b21cc0bf7b661dba8f7caba699f9e9f26bf3",
    ),
}


def program(name):
    """Its path. It is fetched if need be."""
    package, checksum = PROGRAMS[name]
    folder = machine.cache_dir() / package.removesuffix(".conda")
    with machine.lock(name):
        if not (folder / name).exists():
            machine.say(f"fetching {name} from conda-forge (once)")
            folder.mkdir(exist_ok=True)
            unpack({package: (checksum, [f"bin/{name}"])}, folder)
    return folder / name


def unpack(packages, target):
    """`packages` has each file's SHA-256 and the members to keep."""
    machine.install_missing(["zstd", "bzip2"])
    for name, (checksum, members) in packages.items():
        with tempfile.TemporaryDirectory(dir=machine.cache_dir()) as scratch:
            archive = Path(scratch, name)
            archive.write_bytes(_download(f"{CHANNEL}/{name}", checksum))
            if name.endswith(".conda"):
                with zipfile.ZipFile(archive) as outer:
                    archive = outer.extract(f"pkg-{archive.stem}.tar.zst", scratch)
            machine.run("tar", "--extract", "--no-same-owner", "--file", archive, "--directory", scratch, *members)
            for member in members:
                Path(scratch, member).rename(target / Path(member).name).chmod(0o755)


def _download(url, checksum):
    for _attempt in range(3):
        try:
            with urllib.request.urlopen(url, timeout=120) as response:
                content = response.read()
        except OSError as error:
            problem = error
            continue
        if hashlib.sha256(content).hexdigest() == checksum:
            return content
        problem = f"its SHA-256 is not {checksum}"
    raise LabError(f"Could not fetch {url}: {problem}")
