"""The native generator against the output of the real nvidia-ctk."""

import json
import os
import shlex
from pathlib import Path

import pytest
import yaml
from harness import ROOT
from harness.simulation import Simulation

GOLDEN = Path(os.environ.get("GOLDEN_DIR", ROOT.parent / "shared/golden"))
CASES = sorted(path.parent.name for path in GOLDEN.glob("*/cmd.txt"))
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"no reference output in {GOLDEN}; set GOLDEN_DIR"))

# Every intended difference. In all cases:
#   - there are no hooks, so libraries are mounted under their SONAME, and their container paths are not compared;
#   - device nodes are path-only, with no majors, modes or additionalGids;
#   - cdiVersion is always 0.5.0, and the only variable is NVIDIA_VISIBLE_DEVICES=void;
#   - except in a management spec, there is a device `none` without nodes, which the tool makes only on request.
# In single cases, where the tool falls short: what we add, what we drop, and what we refuse.
COS_FIRMWARE = {"gsp_ga10x.bin", "gsp_tu10x.bin"}
DEBIAN_PRIVATE = ("gpucomp", "pkcs11-openssl3", "eglcore", "glcore", "glsi", "glvkspirv", "tls", "rtcore")
DIFFERENCES = {
    "cos-gke-l4": {"adds": COS_FIRMWARE},
    "cos-gke-l4-v1.17.8": {"adds": COS_FIRMWARE},
    "debian-a10-v1.17.8": {"adds": {"nvidia.icd", *(f"libnvidia-{name}.so.550.163.01" for name in DEBIAN_PRIVATE)}},
    "drm-2xa6000-v1.17.8": {"adds": {"nvidia.icd"}},
    "management-v1.17.8": {"adds": {"libnvidia-nvvm70.so.4"}},
    "mig-mixed-v1.17.8": {"adds": {"nvidia.icd"}, "drops_gpus_in_mig_mode": True},
    "ubuntu-t4-v1.17.8": {"adds": {"nvidia.icd"}},
    "uvm-missing": {"refuses": "lacks /dev/nvidia-uvm"},
}
REASONS = {
    "error-driver-not-loaded": "not loaded",
    "error-nvml-missing": "libnvidia-ml.so.1|not loaded",
    "error-version-mismatch": "version mismatch",
    "zero-gpus": "no GPU",
}


def arguments_of(command):
    flags = dict(word[2:].split("=") for word in shlex.split(command) if word.startswith("--"))
    arguments = {"path": f"/run/out/spec.{flags.get('format', 'yaml')}"}
    arguments["kind"] = f"{flags.get('vendor', 'nvidia.com')}/gpu"
    arguments.update({name.replace("-", "_"): flags[name] for name in ("driver-root", "dev-root") if name in flags})
    if "device-name-strategy" in flags:
        arguments["name_strategies"] = [flags["device-name-strategy"]]
    return arguments


def nodes_of(edits):
    return {(node["path"], node.get("hostPath", node["path"])) for node in edits.get("deviceNodes", [])}


def summary(text):
    spec = yaml.load(text, yaml.BaseLoader)
    mounts = spec["containerEdits"]["mounts"]
    return {
        "kind": spec["kind"],
        "devices": {device["name"]: nodes_of(device["containerEdits"]) for device in spec["devices"]},
        "common": nodes_of(spec["containerEdits"]),
        "files": {mount["hostPath"] for mount in mounts},
        "placed": {mount["hostPath"]: mount["containerPath"] for mount in mounts if ".so." not in mount["hostPath"]},
    }


def without_gpus_in_mig_mode(devices, node):
    split = [gpu for gpu in node["gpus"] if gpu["mig_mode"] == "enabled"]
    names = {name for gpu in split for name in (str(gpu["index"]), gpu["uuid"])}
    kept = {name: nodes for name, nodes in devices.items() if name not in {*names, "all"}}
    return {**kept, "all": set().union(*kept.values())}


@pytest.mark.parametrize("case", CASES or [ABSENT])
def test_native_agrees_with_the_real_tool(case):
    folder, difference = GOLDEN / case, DIFFERENCES.get(case, {})
    facts = dict(line.split(": ", 1) for line in (folder / "cmd.txt").read_text().splitlines())
    node, arguments = json.loads((folder / "node.json").read_text()), arguments_of(facts["command"])
    with Simulation(node) as simulation:
        result = simulation.module("cdi_spec", generator="native", **arguments)
        written = simulation.run(f"cat {arguments['path']}", check=False).stdout

    if facts["exit"] != "0" or "refuses" in difference:
        reasons = difference.get("refuses") or REASONS[case.removesuffix("-v1.17.8")]
        assert result["failed"] and not written
        assert any(reason in result["msg"] for reason in reasons.split("|")), result["msg"]
        return
    assert not result["failed"], result["msg"]
    ours, theirs = summary(written), summary(next(folder.glob("spec.*")).read_text())
    if not ours["kind"].startswith("management."):
        assert ours["devices"].pop("none") == set()
    if difference.get("drops_gpus_in_mig_mode"):
        theirs["devices"] = without_gpus_in_mig_mode(theirs["devices"], node)
    assert [ours[key] for key in ("kind", "devices", "common")] == [
        theirs[key] for key in ("kind", "devices", "common")
    ]
    assert theirs["files"] - ours["files"] == set()
    assert {os.path.basename(path) for path in ours["files"] - theirs["files"]} == difference.get("adds", set())
    assert theirs["placed"].items() <= ours["placed"].items()
    assert yaml.safe_load(written)["cdiVersion"] == "0.5.0"
    assert not any(word in written for word in ("hooks", "major", "additionalGids"))
