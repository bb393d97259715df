"""Compare this collection's facts and CDI spec with nvidia-smi and nvidia-ctk: `python3 tools/compare_gpu.py`.

It needs no root and no Ansible, and writes only into a temporary folder. It exits with 1 if anything differs.
"""

from __future__ import annotations

import hashlib
import html
import importlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CORE = Path(__file__).resolve().parents[1] / "plugins"
WHEEL = "nvidia_ml_py-13.620.70-py3-none-any.whl"
WHEEL_SHA256 = "fc0f62c93a180e6b19ab3f95942aca08d6139ed4208968c95863af499605d201"
QUERY = "index,uuid,pci.bus_id,memory.total,driver_version,name"
SECONDS = 60

Pair = tuple[str, set[str], set[str]]
"""A subject, what we say of it, and what NVIDIA's tool says."""


def core(name: str) -> Any:
    return importlib.import_module(f"module_utils.{name}")


def fetch_binding(folder: str) -> str:
    """Without pip, which a server's Python often lacks. A wheel can be imported as it is."""
    index = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/") + "/nvidia-ml-py/"
    with urllib.request.urlopen(index, timeout=SECONDS) as page:
        link = re.search(rf'href="([^"]*{re.escape(WHEEL)})', page.read().decode())
    if not link:
        raise OSError(f"the package index does not offer {WHEEL}")
    with urllib.request.urlopen(urllib.parse.urljoin(index, html.unescape(link[1])), timeout=SECONDS) as response:
        content = response.read()
    if hashlib.sha256(content).hexdigest() != WHEEL_SHA256:
        raise OSError(f"{WHEEL} has another SHA-256 than {WHEEL_SHA256}")
    Path(folder, WHEEL).write_bytes(content)
    return str(Path(folder, WHEEL))


def output(*argv: str) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, timeout=SECONDS, check=False)
    if done.returncode:
        raise OSError(f"`{' '.join(argv)}` failed: {(done.stderr or done.stdout).strip()[-500:]}")
    return done.stdout


def against_smi(facts: dict[str, Any], smi: str) -> Iterator[Pair]:
    gpus = [gpu for gpu in facts["devices"] if gpu["index"] is not None]
    ours = (
        (gpu["index"], gpu["uuid"], gpu["pci_address"], gpu["memory_mib"], facts["driver"]["version"], gpu["name"])
        for gpu in gpus
    )
    theirs = [
        line.split(", ", 5)
        for line in output(smi, f"--query-gpu={QUERY}", "--format=csv,noheader,nounits").splitlines()
    ]
    for row in theirs:
        row[2] = core("_node.gpu.pci").normalise(row[2])
    yield "GPUs", {", ".join(map(str, row)) for row in ours}, {", ".join(row) for row in theirs}
    listed = re.findall(r"MIG (\S+) +Device +\d+: \(UUID: (\S+)\)", output(smi, "-L"))
    instances = {f"{each['profile']} {each['uuid']}" for gpu in gpus for each in gpu["mig"]["devices"]}
    yield "MIG devices", instances, set(map(" ".join, listed))


def against_ctk(ours: dict[str, Any], ctk: str, root: Any) -> Iterator[Pair]:
    options = (f"--driver-root={root.path}", f"--dev-root={root.dev_root}")
    theirs = json.loads(output(ctk, "cdi", "generate", "--format=json", "--mode=nvml", *options))

    def nodes(spec: dict[str, Any]) -> set[str]:
        edits = {
            "(every device)": spec["containerEdits"],
            **{each["name"]: each["containerEdits"] for each in spec["devices"]},
        }
        return {f"{name}: {node['path']}" for name, given in edits.items() for node in given.get("deviceNodes", [])}

    def mounts(spec: dict[str, Any]) -> set[str]:
        return {os.path.realpath(mount["hostPath"]) for mount in spec["containerEdits"].get("mounts", [])}

    yield "Device nodes in the spec", nodes(ours), nodes(theirs)
    yield "Files in the spec", mounts(ours), mounts(theirs)


def comparisons() -> Iterator[Pair]:
    facts, root = core("_node.info.facts").gather(), core("_node.gpu.roots").find(None)
    driver, toolkit = facts["driver"], facts["toolkit"]
    print(
        f"System:  {core('_core.system').os_release().get('PRETTY_NAME')}, {os.uname().release}, {os.uname().machine}"
    )
    print(f"Driver:  {driver['version']}, {driver['flavour']}, in {driver['root']}\nToolkit: {toolkit['version']}")
    # nvidia-smi would load a module that is not loaded.
    if not facts["nvml"]["available"]:
        raise OSError(facts["nvml"]["error"] or "this machine has no NVIDIA GPU")
    print("GPUs:    " + ", ".join(gpu["name"] or gpu["pci_address"] for gpu in facts["devices"]))
    yield from against_smi(facts, shutil.which("nvidia-smi") or root.host("/usr/bin/nvidia-smi"))
    settings = core("_node.cdi.settings").Settings(generator="native")
    spec = core("_node.cdi.generate").generate(settings, core("_node.gpu.nvml").snapshot(root)).spec
    if toolkit["path"]:
        yield from against_ctk(spec, toolkit["path"], root)
    else:
        print(f"skipped  Our spec has {len(spec['devices'])} devices; there is no nvidia-ctk to compare it with")


def main() -> int:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(CORE))
    differs = False
    with tempfile.TemporaryDirectory() as folder:
        try:
            if importlib.util.find_spec("pynvml") is None:
                sys.path.append(fetch_binding(folder))
        except OSError as error:
            print(f"Cannot fetch NVML's binding: {error}. Set PIP_INDEX_URL, or put {WHEEL} on PYTHONPATH.")
            return 2
        try:
            for subject, ours, theirs in comparisons():
                differs = differs or ours != theirs
                print(f"{'same   ' if ours == theirs else 'DIFFERS'}  {subject}: {len(ours & theirs)} agree")
                for side, lines in (("only ours:    ", ours - theirs), ("only NVIDIA's:", theirs - ours)):
                    print("".join(f"  {side} {line}\n" for line in sorted(lines)), end="")
        except (OSError, subprocess.TimeoutExpired, core("_core.errors").GpuError) as error:
            print(f"Cannot compare: {error}")
            return 2
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
