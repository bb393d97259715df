"""Google's driver installer: copies the driver to the host, loads its modules and makes the device nodes."""

import os
import stat
import subprocess
import sys
from pathlib import Path

MODULES = ("nvidia", "nvidia-uvm", "nvidia-modeset")


def make_node(path, major, minor):
    if not os.path.exists(path):
        os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(major, minor))


def install(folder, host_folder, root):
    if not Path(root, "etc/os-release").exists():
        sys.exit(f"failed to create envReader: the host's root is not mounted at {root}")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", "--remove-destination", "/driver/.", folder], check=True)
    for name in MODULES:
        path = f"{host_folder}/drivers/{name}.ko"
        if subprocess.run(["chroot", root, "/usr/lib/lab/run", "insmod", path], check=False).returncode:
            sys.exit(f"failed to load GPU drivers: failed to load module {path}")
    os.umask(0)
    for information in Path("/proc/driver/nvidia/gpus").glob("*/information"):
        minor = int(information.read_text().partition("Device Minor:")[2].split()[0])
        make_node(f"/dev/nvidia{minor}", 195, minor)
    devices = Path("/proc/devices").read_text().split()
    uvm = int(devices[devices.index("nvidia-uvm") - 1])
    for name, major, minor in (("ctl", 195, 255), ("-modeset", 195, 254), ("-uvm", uvm, 0), ("-uvm-tools", uvm, 1)):
        make_node(f"/dev/nvidia{name}", major, minor)
    subprocess.run([folder / "bin/nvidia-smi", "-L"], env={"LD_LIBRARY_PATH": f"{folder}/lib64"}, check=True)
    print("Finished installing the drivers.")


if __name__ == "__main__":
    if sys.argv[1:2] != ["install"]:
        sys.exit("usage: cos-gpu-installer install")
    install(
        Path(os.environ.get("NVIDIA_INSTALL_DIR_CONTAINER", "/usr/local/nvidia")),
        os.environ.get("NVIDIA_INSTALL_DIR_HOST", "/var/lib/nvidia"),
        os.environ.get("ROOT_MOUNT_DIR", "/root"),
    )
