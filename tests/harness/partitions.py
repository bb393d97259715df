"""How a lab node's GPUs are divided and bound, read from its sysfs without the collection."""

import json
from collections import Counter
from pathlib import Path

import pynvml

DEVICES = "/sys/bus/pci/devices"
LISTING = f"""
shopt -s nullglob
for mdev in /sys/bus/mdev/devices/*; do
    echo "$(basename "$(dirname "$(realpath $mdev)")") ${{mdev##*/}} $(awk '{{print $NF}}' $mdev/mdev_type/name)"
done
for file in {DEVICES}/*/nvidia/current_vgpu_type; do
    [ "$(cat $file)" = 0 ] || echo "$(echo $file | cut -d/ -f6) - $(cat $file)"
done
"""


def vgpus(node):
    """Each vGPU as parent, UUID and type. Vendor VFIO has `-` for the UUID, and tells only the type's id."""
    return {tuple(line.split()) for line in node.run(LISTING).stdout.splitlines()}


def counts(node):
    return Counter(kind for _parent, _uuid, kind in vgpus(node))


def drivers(node):
    """The driver of each physical function that has one."""
    script = f"cd {DEVICES}; for d in *; do [ -e $d/physfn -o ! -e $d/driver ] || echo $d $(readlink $d/driver); done"
    rows = map(str.split, node.run(script).stdout.splitlines())
    return {address: link.rpartition("/")[2] for address, link in rows}


def on_vfio(node):
    return {address for address, driver in drivers(node).items() if driver == "vfio-pci"}


def all_functions_are_up(node):
    """A card that is an mdev parent itself needs none, whatever it advertises."""
    script = f"""cd {DEVICES}; for d in *; do
        [ ! -e $d/sriov_totalvfs -o -d $d/mdev_supported_types ] || echo $(cat $d/sriov_totalvfs $d/sriov_numvfs)
    done"""
    return all(total == up for total, up in map(str.split, node.run(script).stdout.splitlines()))


def meets_the_validator(node):
    """What the GPU Operator's validator waits for: nvidia-smi runs, all functions are up, and an mdev exists."""
    has_mdev = any(uuid != "-" for _parent, uuid, _kind in vgpus(node))
    return node.run("nvidia-smi", check=False).returncode == 0 and all_functions_are_up(node) and has_mdev


def mig_devices(node):
    """The profile of each MIG device, by UUID."""
    rows = map(str.split, node.run("nvidia-smi -L", check=False).stdout.splitlines())
    return {row[-1].rstrip(")"): row[1] for row in rows if row[0] == "MIG"}


def by_hand(node, words, python="python3"):
    """Runs mig_by_hand.py."""
    for path in (Path(pynvml.__file__), Path(__file__).with_name("mig_by_hand.py")):
        node.write(f"/opt/by-hand/{path.name}", path.read_bytes())
    return node.run(f"{python} /opt/by-hand/mig_by_hand.py {words}").stdout


def compute_profiles(node, python="python3"):
    """The name, the compute profile's id and the multiprocessors of each MIG device, by UUID."""
    return {uuid: tuple(told) for uuid, told in json.loads(by_hand(node, "show", python)).items()}
