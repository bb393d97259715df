"""The virtual machine's disk: what a debian13 node has, with udev, for the release of the real kernel."""

import uuid

from .. import archives, bootstrap, images, keys, machine, platforms
from ..archives import Program
from ..docker import docker, has_image
from ..packages import toolkit
from ..standin.guest import real_modules

PLATFORM = "debian13"
SIZE = "4G"
HARDWARE_UNIT = """[Unit]
Description=Simulated GPUs
DefaultDependencies=no
After=systemd-remount-fs.service
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/lib/lab/hardware

[Install]
WantedBy=sysinit.target
"""
# On a busy host, an emulated service can need more than systemd's usual 90 seconds.
PATIENCE = "[Manager]\nDefaultTimeoutStartSec=900\nDefaultDeviceTimeoutSec=900\n"
# systemd would take a machine with /.dockerenv for a container.
FORMAT = f"""
folder=$1 disk=$2
trap 'rm -rf "$folder/root"' EXIT
mkdir -m 0755 "$folder/root"
for archive in root.tar own.tar; do
    tar --extract --numeric-owner --file "$folder/$archive" --directory "$folder/root"
done
rm -f "$folder/root/.dockerenv"
PATH=$PATH:/usr/sbin:/sbin mke2fs -q -F -t ext4 -E lazy_itable_init=0 -d "$folder/root" "$disk" {SIZE}
"""


def write(path, kernel_folder, files):
    """Write a disk image to `path`. `files` is a tree of what this one machine has beyond the image."""
    folder, container = path.parent, f"gpunode-build-{uuid.uuid4().hex[:12]}"
    docker("create", f"--name={container}", "--network=none", image(kernel_folder))
    try:
        docker("export", f"--output={folder}/root.tar", container)
        (folder / "own.tar").write_bytes(archives.tar(files, parents=False))
        path.touch()
        machine.run(*machine.as_root("make a disk image"), "sh", "-ec", FORMAT, "sh", folder, path)
    finally:
        docker("rm", "--force", container)
        for archive in folder.glob("*.tar"):
            archive.unlink()


def image(kernel_folder):
    """Return the tag of the root file system, which is built if need be."""
    platform = platforms.find(PLATFORM)
    base, public_key = bootstrap.base_image(platform.suite, ("udev",)), keys.ssh_key().with_suffix(".pub")
    signers = [keys.signing_key(name).fingerprint for name in ("distribution", "driver", "toolkit")]
    inputs = machine.digest(base, machine.LAB, public_key, signers, kernel_folder.name, toolkit.real_folder())
    tag = f"gpunode-lab:vm-{inputs}"
    with machine.lock("vm-image"):
        if not has_image(tag):
            machine.say("building the stand-ins and repositories of the virtual machine")
            release = (kernel_folder / "release").read_text().strip()
            tree = {**images.layer(platform, public_key.read_text(), release), **_own_tree(kernel_folder)}
            images._build(tag, base, tree, ("/usr/lib/lab/setup-vm", images.USER, release))
    return tag


def _own_tree(kernel_folder):
    scripts = (machine.LAB / "vm/scripts").iterdir()
    return {
        **{f"/usr/lib/lab/{file.name}": Program(file.read_bytes()) for file in scripts},
        **{f"{real_modules.FOLDER}/{file.name}": file.read_bytes() for file in kernel_folder.glob("*.ko")},
        "/etc/systemd/system/lab-hardware.service": HARDWARE_UNIT,
        "/etc/systemd/system.conf.d/lab.conf": PATIENCE,
    }
