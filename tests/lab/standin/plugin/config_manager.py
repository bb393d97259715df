"""Picks one of the device plugin's configs for this node, once."""

import os
import sys
from pathlib import Path

from . import api


def main():
    available = {path.name: path for path in Path(os.environ["CONFIG_FILE_SRCDIR"]).glob("[!.]*")}
    labels = api.call(f"nodes/{os.environ['NODE_NAME']}")["metadata"]["labels"]
    name = labels.get(os.environ["NODE_LABEL"]) or os.environ.get("DEFAULT_CONFIG")
    if name and name not in available:
        sys.exit(f"specified config {name} does not exist")
    fallbacks = {
        "named": available.get("default"),
        "single": len(available) == 1 and next(iter(available.values())),
        "empty": Path(os.devnull),
    }
    choices = [available.get(name), *map(fallbacks.get, os.environ["FALLBACK_STRATEGIES"].split(","))]
    source = next(filter(None, choices), None)
    if not source:
        sys.exit("no config was set, no default was provided")
    Path(os.environ["CONFIG_FILE_DST"]).write_text(source.read_text())
