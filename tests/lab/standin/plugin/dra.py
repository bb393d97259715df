"""`gpu-kubelet-plugin` of NVIDIA's DRA driver 0.5."""

import contextlib
import glob
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from toolkit import Failure, Release, generate, specs

from . import api, dra_kubelet, kubelet
from .dra_devices import Inventory
from .kubelet import Refused

RELEASE = Release("1.19.1")
NAME = "gpu.nvidia.com"
VENDOR = f"k8s.{NAME}"
GROUP = "apis/resource.k8s.io/v1"
DRIVER_ROOT = "/driver-root"
LIBRARY_FOLDERS = ("", "usr/lib64", "usr/lib/x86_64-linux-gnu", "lib64", "lib/x86_64-linux-gnu")
GATES_THAT_HOLD_NVML = {"DynamicMIG=true", "NVMLDeviceHealthCheck=true"}
SETTINGS = Path(DRIVER_ROOT, "var/lib/lab/settings.json")


def fault():
    """What a test has set with `node.configure(dra_fault=...)`."""
    return json.loads(SETTINGS.read_text()).get("dra_fault") if SETTINGS.exists() else None


class Plugin:
    def __init__(self):
        self.node = os.environ["NODE_NAME"]
        self.folder = dra_kubelet.plugin_folder(NAME)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.hook = os.environ.get("NVIDIA_CDI_HOOK_PATH") or self._install_hook()
        # The real NVML makes the device nodes that it lacks.
        if nodes := glob.glob(f"{DRIVER_ROOT}/dev/nvidia*"):
            subprocess.run(["cp", "-an", *nodes, "/dev"], check=False)
        self.library = _nvml_path()
        with self._nvml() as inventory:
            self.devices = inventory.devices()
        self.uuids = {device["name"]: device["attributes"]["uuid"]["string"] for device in self.devices}
        self.checkpoint = self.folder / "checkpoint.json"
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        saved = json.loads(self.checkpoint.read_text()) if self.checkpoint.exists() else {}
        # The UID of each prepared claim -> its allocation's results. A boot has taken their specs with it.
        self.prepared = saved["claims"] if saved.get("boot") == self.boot else {}
        self.published = None

    @contextlib.contextmanager
    def _nvml(self):
        """The library stays mapped between sessions, so it no longer fits once the kernel module has changed."""
        inventory = Inventory(self.library)
        try:
            yield inventory
        finally:
            if not GATES_THAT_HOLD_NVML & set(os.environ.get("FEATURE_GATES", "").split(",")):
                inventory.shut_down()

    def _install_hook(self):
        target = self.folder / "nvidia-cdi-hook"
        shutil.copyfile("/usr/bin/nvidia-cdi-hook", target)
        target.chmod(0o755)
        return str(target)

    def publish(self):
        """Keep the node's one slice in place. kubelet deletes it when it starts, and after the driver has gone."""
        found = api.call(f"resourceslices?fieldSelector=spec.nodeName={self.node},spec.driver={NAME}", group=GROUP)
        old = next(iter(found["items"]), None)
        if old and old["metadata"]["uid"] == self.published:
            return
        owner = {"apiVersion": "v1", "kind": "Node", "name": self.node, "controller": True}
        owner["uid"] = api.call(f"nodes/{self.node}")["metadata"]["uid"]
        pool = {"name": self.node, "generation": old["spec"]["pool"]["generation"] if old else 1}
        body = {
            "metadata": old["metadata"] if old else {"generateName": f"00000-{NAME}-{self.node}-"},
            "spec": {
                "driver": NAME,
                "nodeName": self.node,
                "pool": {**pool, "resourceSliceCount": 1},
                "devices": self.devices,
            },
        }
        body["metadata"]["ownerReferences"] = [owner]
        path, method = (f"resourceslices/{old['metadata']['name']}", "PUT") if old else ("resourceslices", "POST")
        self.published = api.call(path, method, body, GROUP)["metadata"]["uid"]

    def prepare(self, claim):
        if claim.uid not in self.prepared:
            try:
                results = self._allocation(claim)
                self._check(results)
                with self._nvml():
                    self._write_spec(claim, [result["device"] for result in results])
            except (Failure, OSError) as failure:
                raise Refused(f"error preparing devices for claim {claim.uid}: {failure}") from failure
            self.prepared[claim.uid] = results
            self._save()
        return [
            (each["request"], each["pool"], each["device"], f"{VENDOR}/claim={claim.uid}-{each['device']}")
            for each in self.prepared[claim.uid]
        ]

    def unprepare(self, claim):
        _spec_path(claim).unlink(missing_ok=True)
        self.prepared.pop(claim.uid, None)
        self._save()

    def _save(self):
        _replace(self.checkpoint, json.dumps({"boot": self.boot, "claims": self.prepared}))

    def _allocation(self, claim):
        found = api.call(f"namespaces/{claim.namespace}/resourceclaims/{claim.name}", group=GROUP)
        if found["metadata"]["uid"] != claim.uid or "allocation" not in found["status"]:
            raise Failure(f"claim {claim.namespace}/{claim.name} got replaced or is not allocated")
        return [each for each in found["status"]["allocation"]["devices"]["results"] if each["driver"] == NAME]

    def _check(self, results):
        if fault() == "no-prepare":
            raise Failure("the lab was told to fail")
        owners = {
            each["device"]: uid for uid, held in self.prepared.items() for each in held if not each.get("adminAccess")
        }
        for result in results:
            name = result["device"]
            if name not in self.uuids:
                raise Failure(f"requested device is not allocatable: {name}")
            if name in owners and not result.get("adminAccess"):
                raise Failure(f"requested device {name} is already allocated to different claim {owners[name]}")

    def _given(self, name):
        """The UUIDs that a claim on this device gets."""
        every = list(self.uuids.values())
        faulty = {"every-gpu": every, "wrong-gpu": [every[every.index(self.uuids[name]) - 1]]}
        return faulty.get(fault(), [self.uuids[name]])

    def _write_spec(self, claim, names):
        given = {name: self._given(name) for name in names}
        options = generate.Options(
            vendor=VENDOR,
            device_class="claim",
            driver_root=DRIVER_ROOT,
            dev_root=DRIVER_ROOT if Path(DRIVER_ROOT, "dev").is_dir() else "/",
            hook_path=self.hook,
            strategies=("uuid",),
            device_ids=tuple(uuid for uuids in given.values() for uuid in uuids),
            no_all_device=True,
        )
        spec = generate.Generator(RELEASE, options).spec()
        edits = {device["name"]: device["containerEdits"] for device in spec["devices"]}
        for each in (spec["containerEdits"], *edits.values()):
            for item in (*each.get("mounts", []), *each.get("deviceNodes", [])):
                if item.get("hostPath", "").startswith(DRIVER_ROOT):
                    host_root = os.environ.get("NVIDIA_DRIVER_ROOT", "/").rstrip("/")
                    item["hostPath"] = host_root + item["hostPath"].removeprefix(DRIVER_ROOT)
        spec["devices"] = [
            {"name": f"{claim.uid}-{name}", "containerEdits": generate.merge(edits[uuid] for uuid in uuids)}
            for name, uuids in given.items()
        ]
        _replace(_spec_path(claim), specs.render(RELEASE, {**spec, "cdiVersion": specs.required_version(spec)}, "yaml"))


def _nvml_path():
    """Links are followed inside the container, where the absolute ones of Debian's alternatives lead nowhere."""
    for folder in LIBRARY_FOLDERS:
        if (path := Path(DRIVER_ROOT, folder, "libnvidia-ml.so.1")).is_file():
            return str(path.resolve())
    raise Failure('failed to locate driver libraries: error locating "libnvidia-ml.so.1"')


def _spec_path(claim):
    return Path(os.environ.get("CDI_ROOT", "/etc/cdi"), f"{VENDOR}-claim_{claim.uid}.yaml")


def _replace(path, text):
    partial = path.with_suffix(".tmp")
    partial.write_text(text)
    partial.rename(path)


def main():
    kubelet.exit_on_sigterm()
    if fault() == "no-start":
        sys.exit("Error: error creating driver: the lab was told to fail")
    try:
        plugin = Plugin()
    except Failure as failure:
        sys.exit(f"Error: error creating driver: {failure}")
    _servers = dra_kubelet.serve(NAME, plugin.prepare, plugin.unprepare)
    while True:
        try:
            plugin.publish()
        except OSError as error:
            print(f"Could not publish the ResourceSlice: {error}", file=sys.stderr, flush=True)
        time.sleep(2)
