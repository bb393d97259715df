"""A stand-in for NVIDIA's vGPU guest driver, as a runfile and as a package, with a licensing daemon.

The daemon's "licence server" grants a lease for TOKEN alone. Like a careless daemon, it logs a token that it rejects.
It does not start with a setting named Unreadable.
"""

import hashlib

from lab.archives import Package, Program, script, tar
from lab.packages.driver import LIBDIR, LIBRARIES, Stack

VERSION = "580.65.06"
TOKEN = "eyJhbGciOiJSUzI1NiJ9.bGljZW5jZS1mb3ItdGhlLWxhYg.Z29vZC1zaWduYXR1cmU"
# While this file exists, the runfile stops halfway, and the package before it unpacks.
PAUSE = "/run/guest-driver-pause"
WAIT = f"if [ -e {PAUSE} ]; then echo $$ > {PAUSE}; while [ -e {PAUSE} ]; do sleep 0.1; done; exit 1; fi"

GRIDD = f"""\
sleep 0.3
token=$(cat /etc/nvidia/ClientConfigToken/*.tok)
if ! grep -q '^FeatureType=[124]' /etc/nvidia/gridd.conf; then echo "No feature is configured"
elif [ "$token" != {TOKEN} ]; then echo "Failed to decode signature from token received: $token"
else echo "License acquired successfully"; touch /run/nvidia-gridd/lease
fi
exec sleep infinity"""
UNIT = """\
[Service]
ExecStartPre=/bin/sh -c '! grep -qs ^Unreadable= /etc/nvidia/gridd.conf'
ExecStart=/usr/bin/nvidia-gridd
RuntimeDirectory=nvidia-gridd

[Install]
WantedBy=multi-user.target
"""
# It goes before the lab's nvidia-smi on the PATH, and adds what a guest reports.
SMI = """\
[ "$*" = -q ] || exec /usr/bin/nvidia-smi "$@"
[ -e /run/nvidia-gridd/lease ] && status="Licensed (Expiry: 2030-1-1 0:0:0 GMT)" || status="Unlicensed (Restricted)"
for gpu in $(ls /proc/driver/nvidia/gpus); do
    printf 'GPU 0000%s\\n    GPU Virtualization Mode\\n        Virtualization Mode : VGPU\\n' "$gpu"
    printf '    vGPU Software Licensed Product\\n        License Status      : %s\\n\\n' "$status"
done"""
RUNFILE = """\
#!/bin/sh
label="NVIDIA Accelerated Graphics Driver for Linux-x86_64 {version}"
targetdir=NVIDIA-Linux-x86_64-{version}{suffix}
set -e
[ "$*" = "--silent --dkms" ] || {{ echo "ERROR: unexpected options: $*" >&2; exit 1; }}
folder=${{TMPDIR:-/tmp}}/selfgz$$
mkdir "$folder"
sed '1,/^exit$/d' "$0" | tar -xz -C "$folder"
"$folder/nvidia-installer" "$folder"
rm -r "$folder"
exit
"""
INSTALLER = """\
set -e
fail() {{ echo "ERROR: $1" | tee /var/log/nvidia-installer.log >&2; exit 1; }}
[ ! -d /sys/module/nouveau ] || fail "The Nouveau kernel driver is currently in use by your system."
rmmod nvidia_uvm nvidia 2>/dev/null || [ ! -d /sys/module/nvidia ] || fail "An NVIDIA kernel module is loaded."
cp -a "$1/files/usr/src" "$1/files/usr/bin" /usr
{wait}
cp -a "$1/files/usr" /
ldconfig
dkms install nvidia/{version} || fail "An error occurred while performing the step: Building kernel modules."
systemctl daemon-reload"""


def files(version=VERSION):
    stack, source = Stack(version), f"/usr/src/nvidia-{version}"
    tree = {
        **stack.tools(),
        f"{source}/dkms.conf": f'PACKAGE_NAME="nvidia"\nPACKAGE_VERSION="{version}"\nAUTOINSTALL="yes"\n',
        f"{source}/LICENSE": "Dual MIT/GPL\n",
        "/usr/bin/nvidia-gridd": script(GRIDD),
        "/usr/local/bin/nvidia-smi": script(SMI),
        "/usr/lib/systemd/system/nvidia-gridd.service": UNIT,
    }
    for members in LIBRARIES.values():
        for stem, number in members.items():
            tree.update(stack.library_files(stem, number, LIBDIR))
    return tree


def runfile(version=VERSION, suffix="-grid"):
    tree = files(version)
    tree["/usr/bin/nvidia-uninstall"] = script(
        f"dkms remove nvidia/{version} --all", f"rm -f $0 {' '.join(tree)}", "ldconfig", "systemctl daemon-reload"
    )
    installer = Program("#!/bin/sh\n" + INSTALLER.format(version=version, wait=WAIT))
    archive = tar({"/nvidia-installer": installer, **{f"/files{path}": entry for path, entry in tree.items()}}, "w:gz")
    return RUNFILE.format(version=version, suffix=suffix).encode() + archive


def deb(version=VERSION):
    scripts = {
        "preinst": WAIT,
        "postinst": f"ldconfig; dkms install nvidia/{version} || true; systemctl daemon-reload",
        "prerm": f"dkms remove nvidia/{version} --all",
    }
    return Package(f"nvidia-linux-grid-{version[:3]}", version, files(version), scripts, depends=["dkms"]).content


def checksum(content):
    return hashlib.sha256(content).hexdigest()
