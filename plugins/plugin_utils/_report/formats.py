"""Render a fleet as a table, JSON, CSV, HTML and JUnit results."""

from __future__ import annotations

import csv
import io
import json
import time
from collections.abc import Callable, Collection
from pathlib import Path
from xml.etree import ElementTree

import jinja2

from ...module_utils._core.finding import NOTE
from . import records
from .fleet import UNREACHABLE, VERSIONS, Fleet, Node, counted

TABLE_VERSIONS = ("driver", "toolkit", "runtime")
MAX_CELL = 70


def table(fleet: Fleet) -> str:
    rows = [["NODE", "STATUS", "GPUS", "PARTITIONS", *(part.upper() for part in TABLE_VERSIONS), "FINDINGS"]]
    for node in fleet.nodes:
        versions = (node.versions.get(part, "") + ("*" if fleet.differs(node, part) else "") for part in TABLE_VERSIONS)
        cells = (node.status, node.models, node.partitions, *versions, node.headline)
        rows.append([node.host, *(cell if len(cell) <= MAX_CELL else cell[: MAX_CELL - 3] + "..." for cell in cells)])
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join((cell or "-").ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
    drift = [
        f"* {VERSIONS[part]} differs: {', '.join(f'{version} on {count}' for version, count in counts.items())}"
        for part, counts in fleet.versions.items()
        if len(counts) > 1
    ]
    return "\n".join([*lines, "", *drift, fleet.summary]) + "\n"


def as_json(fleet: Fleet) -> str:
    nodes = [
        {**node.entry, "status": node.status, "stale": bool(node.stale), "versions": node.versions}
        for node in fleet.nodes
    ]
    report = {"format": records.FORMAT, "counts": fleet.counts, "versions": fleet.versions, "nodes": nodes}
    return json.dumps(report) + "\n"


def as_csv(fleet: Fleet) -> str:
    """Return a row for each GPU, and one for a node with none."""
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    of_gpu = ("pci_address", "gpu", "uuid", "memory_mib", "partitions")
    writer.writerow(["node", "status", *of_gpu, *VERSIONS, "findings", "examined"])
    for node in fleet.nodes:
        gpus = [(gpu.pci_address, gpu.name, gpu.uuid, gpu.memory_mib, counted(gpu.partitions)) for gpu in node.gpus]
        for gpu in gpus or [("",) * 5]:
            versions = (node.versions.get(part, "") for part in VERSIONS)
            cells = (node.host, node.status, *gpu, *versions, node.headline, node.examined)
            # A spreadsheet would take these for formulas.
            writer.writerow(f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell for cell in cells)
    return stream.getvalue()


def as_html(fleet: Fleet) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    made = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    return environment.get_template("page.html").render(fleet=fleet, parts=VERSIONS, made=made, counted=counted)


def as_junit(fleet: Fleet, failing: Collection[str]) -> str:
    """Return a test case for each node."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="gpu-nodes", tests=str(len(fleet.nodes)))
    for node in fleet.nodes:
        case = ElementTree.SubElement(suite, "testcase", classname="gpu_doctor", name=node.host)
        if node.status in failing:
            kind = "error" if node.status == UNREACHABLE else "failure"
            ElementTree.SubElement(case, kind, message=node.headline, type=node.status).text = _details(node)
        elif details := _details(node):
            ElementTree.SubElement(case, "system-out").text = details
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _details(node: Node) -> str:
    lines = [node.unreachable] if node.unreachable else [f"Not checked: {each}" for each in node.unchecked]
    if node.stale:
        lines.insert(0, f"This result is {node.stale}: the node was examined at {node.examined}.")
    for each in (each for each in node.findings if each.severity != NOTE):
        lines += [f"{each.id}: {each.message}", *(f"  - {line}" for line in each.evidence), f"  Fix: {each.fix}"]
    return "\n".join(lines)


def renderers(failing: Collection[str]) -> dict[str, tuple[str, Callable[[Fleet], str]]]:
    """Return each format's file name and what makes its text."""
    return {
        "table": ("report.txt", table),
        "json": ("report.json", as_json),
        "csv": ("report.csv", as_csv),
        "html": ("report.html", as_html),
        "junit": ("report.xml", lambda fleet: as_junit(fleet, failing)),
    }
