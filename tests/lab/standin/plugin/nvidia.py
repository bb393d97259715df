"""NVIDIA's device plugin 0.20."""

import json
import os
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import yaml
from toolkit import Failure, Release, generate
from toolkit.driver import Driver
from toolkit.nvml import Nvml

from . import kubelet
from .kubelet import Grant, Refused

RELEASE = Release("1.20.0")
RESOURCE = "nvidia.com/gpu"
VENDOR = "k8s.device-plugin.nvidia.com"
DRIVER_ROOT = "/driver-root"
MARKERS = "/var/run/nvidia-container-devices"
CDI_STRATEGIES = {"cdi-annotations", "cdi-cri"}
# The key in the config file -> the environment variable, which outranks it, and the default.
FLAGS = {
    "migStrategy": ("MIG_STRATEGY", "none"),
    "failOnInitError": ("FAIL_ON_INIT_ERROR", "true"),
    "nvidiaDriverRoot": ("NVIDIA_DRIVER_ROOT", "/"),
    "nvidiaDevRoot": ("NVIDIA_DEV_ROOT", ""),
    "passDeviceSpecs": ("PASS_DEVICE_SPECS", "false"),
    "deviceListStrategy": ("DEVICE_LIST_STRATEGY", "envvar"),
    "deviceIDStrategy": ("DEVICE_ID_STRATEGY", "uuid"),
    "cdiAnnotationPrefix": ("CDI_ANNOTATION_PREFIX", "cdi.k8s.io/"),
    "nvidiaCTKPath": ("NVIDIA_CDI_HOOK_PATH", "/usr/bin/nvidia-ctk"),
}


class Device(NamedTuple):
    resource: str
    name: str  # under the ID strategy
    minor: int


class Plugin:
    def __init__(self):
        path = os.environ.get("CONFIG_FILE")
        config = (path and yaml.safe_load(Path(path).read_text())) or {}
        if config.get("version", "v1") != "v1":
            raise Failure(f"unable to load config: unknown version: {config['version']}")
        given = {**config.get("flags", {}), **config.get("flags", {}).get("plugin", {})}
        self.flags = {key: os.environ.get(name) or given.get(key, default) for key, (name, default) in FLAGS.items()}
        self.flags["nvidiaDevRoot"] = self.flags["nvidiaDevRoot"] or self.flags["nvidiaDriverRoot"]
        strategies = self.flags["deviceListStrategy"]
        self.strategies = set(strategies.split(",") if isinstance(strategies, str) else strategies)
        sharing = config.get("sharing", {})
        self.sharing = sharing.get("mps") or sharing.get("timeSlicing") or {}
        self.devices = {}
        self._validate(mps="mps" in sharing)

    def _validate(self, mps):
        for option, values, allowed in (
            ("device-list-strategy", self.strategies, {"envvar", "volume-mounts", *CDI_STRATEGIES}),
            ("device-id-strategy", {self.flags["deviceIDStrategy"]}, {"uuid", "index"}),
            ("mig-strategy", {self.flags["migStrategy"]}, {"none", "single"} if mps else {"none", "single", "mixed"}),
        ):
            if values - allowed:
                raise Failure(f"unable to validate flags: invalid --{option} option: {', '.join(values - allowed)}")
        if any(entry["replicas"] < 2 for entry in self.sharing.get("resources", [])):
            raise Failure("unable to load config: number of replicas must be >= 2")

    def enabled(self, flag):
        return str(self.flags[flag]).lower() == "true"

    def discover(self):
        strategy, namer = self.flags["migStrategy"], generate.NAMERS[self.flags["deviceIDStrategy"]]
        replicas = {_qualified(entry["name"]): entry["replicas"] for entry in self.sharing.get("resources", [])}
        gpus = Nvml(Driver(RELEASE, DRIVER_ROOT).nvml_path()).gpus()
        _check_instances(strategy, gpus)
        for gpu in gpus:
            for mig in gpu.migs if gpu.mig_enabled and strategy != "none" else [None]:
                resource = (
                    f"nvidia.com/mig-{mig.profile}".replace("+", ".") if mig and strategy == "mixed" else RESOURCE
                )
                identity = (mig or gpu).uuid
                ids = [f"{identity}::{number}" for number in range(replicas.get(resource, 0))]
                resource += ".shared" if ids and self.sharing.get("renameByDefault") else ""
                self.devices.update(dict.fromkeys(ids or [identity], Device(resource, namer(gpu, mig), gpu.minor)))

    def write_spec(self):
        """The spec is made from the driver root's mount, and its paths are then turned into the host's."""
        dev_root = DRIVER_ROOT if Path(DRIVER_ROOT, "dev").is_dir() else "/"
        options = generate.Options(
            vendor=VENDOR,
            driver_root=DRIVER_ROOT,
            dev_root=dev_root,
            hook_path=self.flags["nvidiaCTKPath"],
            strategies=(self.flags["deviceIDStrategy"],),
            features=tuple(os.environ.get("CDI_FEATURE_FLAGS", "").split(",")),
            no_all_device=True,
        )
        spec = generate.Generator(RELEASE, options).spec()
        host_dev_root = self.flags["nvidiaDriverRoot" if dev_root == DRIVER_ROOT else "nvidiaDevRoot"]
        for edits in (spec["containerEdits"], *(device["containerEdits"] for device in spec["devices"])):
            for mount in edits.get("mounts", []):
                mount["hostPath"] = _below(self.flags["nvidiaDriverRoot"], mount["hostPath"].removeprefix(DRIVER_ROOT))
            for node in edits.get("deviceNodes", []):
                node["hostPath"] = _below(host_dev_root, node["path"])
        partial = Path(f"/var/run/cdi/{VENDOR}-gpu.tmp")
        partial.write_text(json.dumps({**spec, "cdiVersion": max(spec["cdiVersion"], "0.5.0")}))
        partial.rename(partial.with_suffix(".json"))

    def allocate(self, ids):
        if len(ids) > 1 and "::" in ids[0] and self.sharing.get("failRequestsGreaterThanOne"):
            raise Refused(f"maximum request size for shared resources is 1; found {len(ids)}")
        names = list(dict.fromkeys(self.devices[name].name for name in ids))
        qualified, grant = [f"{VENDOR}/gpu={name}" for name in names], Grant()
        if "cdi-annotations" in self.strategies:
            key = f"{self.flags['cdiAnnotationPrefix']}nvidia-device-plugin_{uuid.uuid4()}"
            grant.annotations[key] = ",".join(qualified)
        if "cdi-cri" in self.strategies:
            grant.cdi_devices = qualified
        if "envvar" in self.strategies:
            grant.env["NVIDIA_VISIBLE_DEVICES"] = ",".join(names)
        if "volume-mounts" in self.strategies:
            grant.env["NVIDIA_VISIBLE_DEVICES"] = MARKERS
            grant.mounts = {f"{MARKERS}/{name}": "/dev/null" for name in names}
        if self.enabled("passDeviceSpecs") and self.strategies - CDI_STRATEGIES:
            paths = [*filter(os.path.exists, generate.CONTROL_NODES)]
            paths += [f"/dev/nvidia{self.devices[name].minor}" for name in ids]
            grant.devices = {path: _below(self.flags["nvidiaDevRoot"], path) for path in paths}
        return grant


def _check_instances(strategy, gpus):
    """These end the plugin whatever failOnInitError says."""
    divided = [gpu for gpu in gpus if gpu.mig_enabled]
    profiles = {mig.profile for gpu in divided for mig in gpu.migs}
    if strategy == "mixed" and (parts := sorted(name for name in profiles if "c." in name)):
        sys.exit(f"error building MIG device map: MIG profile '{parts[0]}' does not match any resource patterns")
    if strategy == "single" and (len(profiles) > 1 or not all(gpu.migs for gpu in divided)):
        sys.exit("invalid MIG configuration: a GPU has no MIG devices, or the node has more than one type")
    if strategy == "single" and 0 < len(divided) < len(gpus):
        sys.exit("all devices on the node must be configured with the same migEnabled value")


def _qualified(resource):
    return resource if "/" in resource else f"nvidia.com/{resource}"


def _below(root, path):
    return root.rstrip("/") + path


def start():
    plugin = Plugin()
    try:
        plugin.discover()
    except Failure as failure:
        if plugin.strategies & CDI_STRATEGIES or plugin.enabled("failOnInitError"):
            raise Failure(f"nvml init failed: {failure}. Has this pod an NVIDIA runtime class?") from failure
    if plugin.strategies & CDI_STRATEGIES:
        try:
            plugin.write_spec()
        except Failure as failure:
            raise Failure(f"unable to create cdi spec file: {failure}") from failure
    return plugin


def main():
    kubelet.exit_on_sigterm()
    try:
        plugin = start()
    except Failure as failure:
        sys.exit(f"error starting plugins: {failure}")
    resources = {}
    for name, device in plugin.devices.items():
        resources.setdefault(device.resource, []).append(name)
    if not resources:
        print("No devices found. Waiting indefinitely.", flush=True)
    kubelet.serve(resources, plugin.allocate)
