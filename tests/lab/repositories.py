"""The signed apt repositories on a node: NVIDIA's two, and one that plays the distribution."""

import hashlib

from . import keys
from .packages import distribution, driver, toolkit

DISTRIBUTION = "/srv/lab/distribution"
DRIVER = "/srv/lab/cuda/repos"
TOOLKIT = "/srv/lab/libnvidia-container"


def tree(platform, release):
    system = platform.name.partition("-")[0]
    driver_folder = f"{DRIVER}/{system}/x86_64"
    own = {
        **_flat(DISTRIBUTION, "distribution", "Debian", distribution.packages(platform, release)),
        "/usr/share/keyrings/lab-distribution.asc": keys.signing_key("distribution").public,
        "/etc/apt/sources.list": f"deb [signed-by=/usr/share/keyrings/lab-distribution.asc] file://{DISTRIBUTION} /\n",
    }
    # An RPM platform has only its kernel and module tools from apt.
    if platform.rpm:
        return own
    keyring = driver.cuda_keyring(f"file://{driver_folder}", system, keys.signing_key("driver").binary)
    return {
        **own,
        **_flat(driver_folder, "driver", "NVIDIA", [*driver.packages(platform), keyring]),
        f"{driver_folder}/{platform.key_file}": keys.signing_key("driver").public,
        **_flat(f"{TOOLKIT}/stable/deb/amd64", "toolkit", "NVIDIA", toolkit.packages()),
        f"{TOOLKIT}/gpgkey": keys.signing_key("toolkit").public,
    }


def _flat(folder, name, origin, packages):
    packages = list(packages)
    index = "\n".join(package.index_entry() for package in packages).encode()
    release = (
        f"Origin: {origin}\n"
        f"Label: gpunode lab {name}\n"
        "Architectures: amd64\n"
        "Date: Mon, 01 Jan 2024 00:00:00 UTC\n"
        f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
    )
    inline, detached = keys.signing_key(name).sign(release)
    files = {"Packages": index, "Release": release, "InRelease": inline, "Release.gpg": detached}
    files.update({package.file_name: package.content for package in packages})
    return {f"{folder}/{file}": content for file, content in files.items()}
