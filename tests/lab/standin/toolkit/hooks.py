"""nvidia-cdi-hook. runc calls it in the container's mount namespace, before the root is changed."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from . import Failure


def main(release, arguments):
    if arguments[:1] in (["--version"], ["-v"]):
        return release.announce("NVIDIA CDI Hook")
    parser = argparse.ArgumentParser(prog="nvidia-cdi-hook", allow_abbrev=False)
    parser.add_argument("hook")
    parser.add_argument("--link", action="append", default=[])
    parser.add_argument("--folder", action="append", default=[])
    parser.add_argument("--ldconfig-path", default="/sbin/ldconfig")
    parser.add_argument("--as-legacy-hook", action="store_true")
    options, _unknown = parser.parse_known_args(arguments)
    if options.hook == "create-symlinks":
        _create_symlinks(_container_root(), options.link)
    elif options.hook == "update-ldcache":
        creates_cache = options.as_legacy_hook or not release.old
        update_ldcache(_container_root(), options.folder, options.ldconfig_path.lstrip("@"), creates_cache)
    return 0


def _container_root():
    bundle = Path(json.load(sys.stdin)["bundle"])
    return bundle / json.loads((bundle / "config.json").read_text())["root"]["path"]


def _create_symlinks(root, pairs):
    os.chroot(root)  # so that the container's absolute links cannot lead out of it
    os.chdir("/")
    for pair in pairs:
        target, link = pair.split("::")
        path = Path(link)
        if path.is_symlink() and os.readlink(path) == target:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)


def update_ldcache(root, folders, ldconfig, creates_cache):
    command = [ldconfig, "-r", str(root)]
    if not creates_cache and not (root / "etc/ld.so.cache").exists():
        command.append("-N")  # links only
    else:
        (root / "etc/ld.so.conf.d").mkdir(parents=True, exist_ok=True)
        (root / "etc/ld.so.conf.d/00-nvcr-lab.conf").write_text("".join(f"{folder}\n" for folder in folders))
    result = subprocess.run([*command, *folders], capture_output=True, text=True, check=False)
    if result.returncode:
        raise Failure(f"ldconfig failed: {result.stderr}")
