"""A stand-in for the NVIDIA Container Toolkit, shortcomings included. It shares no code with the collection."""

import importlib
import sys
import time

from . import cache

PROGRAMS = {
    "nvidia-ctk": "ctk",
    "nvidia-cdi-hook": "hooks",
    "nvidia-container-runtime": "runtime",
    "nvidia-container-runtime-hook": "legacy",
}
CTK_TITLE = "NVIDIA Container Toolkit CLI"
CDI_RUNTIME = "nvidia-container-runtime.cdi"


class Failure(Exception):
    """The program logs this and exits with 1."""


class Release:
    """The release being played. It is 1.17 or 1.20, or 1.19, which differs from 1.20 only in its search."""

    def __init__(self, version):
        self.version = version
        self.old = version.startswith("1.17.")

    def announce(self, title):
        print(f"{title} version {self.version}\ncommit: {'0' * 40}", flush=True)


class Log:
    quiet = False

    def __call__(self, level, message):
        if level == "error" or not self.quiet:
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            text = str(message).replace('"', '\\"').replace("\n", "\\n")
            print(f'time="{stamp}" level={level} msg="{text}"', file=sys.stderr)


log = Log()


def main(program, version, build):
    cache.use_compiled_copy(sys.modules[__name__], build)
    if program == "nvidia-ctk" and sys.argv[1:] == ["--version"]:
        sys.exit(Release(version).announce(CTK_TITLE))
    module = importlib.import_module(f".{PROGRAMS[program.removesuffix('.cdi')]}", __name__)
    options = {"mode": "cdi"} if program == CDI_RUNTIME else {}
    try:
        sys.exit(module.main(Release(version), sys.argv[1:], **options))
    except (Failure, OSError) as failure:
        log("error", failure)
        sys.exit(1)
