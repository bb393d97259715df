"""`make demo`: provision a simulated 8-GPU node, use a GPU, reboot, use it again, and clean up."""

import subprocess
import sys
import time

from lab import LabError, Node

from . import plays

PLATFORM = "debian13"
INTRODUCTION = """\
This demo needs no GPU and uses none.
  Real:       the collection, Ansible, SSH, sudo, systemd, apt, containerd and runc, in a Debian 13 container.
  Simulated:  8 A100s and 6 NVSwitches, the kernel module, NVML, CUDA, and NVIDIA's packages and toolkit.
  Installed:  the packages named in step 1, if missing. No role runs against this machine."""
STEPS = 7


def step(number, title):
    print(f"\n==> [{number}/{STEPS}] {title}", flush=True)


def show_versions(node):
    facts = plays.module(node, "gpu_facts")["ansible_facts"]["gpu"]
    driver, toolkit = facts["driver"], facts["toolkit"]
    print(f"    With no variable set: {driver['flavour']} driver {driver['version']}, toolkit {toolkit['version']}")


def run_gpu_containers(node):
    result = plays.module(node, "gpu_verify")
    for gpu in result.get("gpus", []):
        print(f"    GPU {gpu['index']}  {gpu['name']}  {gpu['uuid']}  {gpu['status']}")
    print(f"    {result['msg']}", flush=True)
    if result["failed"]:
        sys.exit("The demo failed: a container did not get its GPU.")


def provision(node, **options):
    run = plays.play(node, check=False, **options)
    if run.code:
        sys.exit(f"The demo failed.\n{run.output}")
    return run


def show(node):
    step(2, "Provision it: ansible-playbook -i hosts gpunode.provision.site")
    provision(node, show=True)
    show_versions(node)
    step(3, "Run a container on each GPU")
    run_gpu_containers(node)
    step(4, "Reboot, which takes away the driver, the device nodes and the CDI spec")
    node.reboot()
    print(node.run("journalctl -b -o cat -u gpu-node -u containerd -t systemd | sed 's/^/    /'").stdout, end="")
    step(5, "Run the containers again, with no play in between")
    run_gpu_containers(node)
    step(6, "Run the playbook a second time")
    changed = provision(node).changed
    print(f"    {changed} changes")
    if changed:
        sys.exit("The demo failed: the second run changed something.")


def main():
    started = time.monotonic()
    print(INTRODUCTION)
    step(1, "Build and boot a bare node (a few minutes the first time)")
    try:
        if subprocess.run([sys.executable, "-m", "lab", "prepare", "--platform", PLATFORM], check=False).returncode:
            sys.exit(1)
        with Node.create("demo", PLATFORM, "8xa100") as node:
            show(node)
    except LabError as error:
        sys.exit(f"lab: {error}")
    finally:
        step(7, "Clean up")
        if not Node.all():
            subprocess.run([sys.executable, "-m", "lab", "down"], check=False)
    print(f"\nDone in {time.monotonic() - started:.0f} s. docs/contributing/lab.md says how to remove the images.")


if __name__ == "__main__":
    main()
