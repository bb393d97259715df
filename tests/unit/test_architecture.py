"""The page that a new maintainer reads first names only what exists, and has the layers that are enforced."""

import re

import tomllib
from harness import ROOT

PAGE = (ROOT / "docs/contributing/architecture.md").read_text()


def test_every_path_exists():
    paths = re.findall(r"`((?:_core|_node|_cluster|roles|plugins|tests|docs)/[\w./-]*)`", PAGE)
    assert len(paths) > 20
    assert [
        path for path in paths if not (ROOT / path).exists() and not (ROOT / "plugins/module_utils" / path).exists()
    ] == []


def test_the_layers_are_in_the_order_of_the_contracts():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    for package in ("_node", "_cluster"):
        (layers,) = (each["layers"] for each in contracts if each.get("containers", [""])[0].endswith(package))
        rows = PAGE.partition(f"| `{package}/` | Job |\n|---|---|\n")[2].partition("\n\n")[0].splitlines()
        shown = [set(re.findall(r"`(\w+)", row.split("|")[1])) for row in rows]
        assert shown == [set(layer.split(" | ")) for layer in reversed(layers)]
