"""Turn a lab node into a K3s or RKE2 node, with the stand-in."""

import json
from pathlib import Path

from integration.containerd.rig import BY_HAND, Rig

UNIT = """[Service]
Type=notify
EnvironmentFile=-/etc/default/%N
EnvironmentFile=-/etc/sysconfig/%N
KillMode=process
Delegate=yes
Restart=always
RestartSec=5s
ExecStart=/usr/local/bin/{program} {role} {flags}

[Install]
WantedBy=multi-user.target
"""
# As on a real node, containerd, ctr and runc are on no PATH but the service's.
MOVE_PROGRAMS = """set -e; test -d /opt/rancher-payload && exit
systemctl disable --now containerd; rm -f /usr/lib/systemd/system/containerd.service; mkdir /opt/rancher-payload
for name in containerd containerd-shim-runc-v2 ctr runc; do
    path=$(command -v $name); cp $path /opt/rancher-payload; rm $path
done"""


class Rancher(Rig):
    by_hand = BY_HAND.replace("containerd_runtime", "k3s_runtime")
    unit = None

    def become(self, program, role, flags="", imports=False, detects=("nvidia", "nvidia-cdi"), files=None):
        """Start afresh as that program. `files` are written first."""
        if self.unit:
            self.node.run(f"systemctl disable --now {self.unit}; rm /etc/systemd/system/{self.unit}")
        self.node.run("rm -rf /var/lib/rancher /srv/data /etc/rancher /etc/gpu-node/{k3s,rke2}.json /etc/default/rke2*")
        self.unit = "k3s.service" if (program, role) == ("k3s", "server") else f"{program}-{role}.service"
        install(self.node, program, role, self.unit, flags, imports, detects, files)

    def release_has(self, **release):
        self.node.write("/etc/rancher-standin.json", json.dumps(release))

    def daemon_log(self):
        """What the running containerd logged about its CRI config as it started."""
        script = (
            "journalctl --sync && journalctl --output=cat --all "
            f"_SYSTEMD_INVOCATION_ID=$(systemctl show --value --property=InvocationID {self.unit})"
            "| grep -iE 'start(ing)? cri plugin'"
        )
        return self.node.run(script).stdout

    def files(self):
        """All but the generated config."""
        folders = "/var/lib/rancher/*/agent/etc /srv/data/agent/etc /etc/gpu-node"
        return self.node.run(
            f"find {folders} -type f ! -name config.toml | sort | xargs -r tail -vn+1", check=False
        ).stdout

    snapshot = files

    def pid(self):
        return int(self.node.run(f"systemctl show --value --property=MainPID {self.unit}").stdout)


def install(node, program, role, unit, flags="", imports=False, detects=("nvidia", "nvidia-cdi"), files=None):
    node.run(MOVE_PROGRAMS)
    script = (Path(__file__).parent / "standins/rancher.py").read_text()
    node.write(f"/usr/local/bin/{program}", f"#!/usr/bin/python3\n{script}", 0o755)
    node.write("/etc/rancher-standin.json", json.dumps({"imports": imports, "detects": detects}))
    node.write(f"/etc/systemd/system/{unit}", UNIT.format(program=program, role=role, flags=flags))
    for path, content in (files or {}).items():
        node.write(path, content)
    node.run(f"systemctl daemon-reload; systemctl reset-failed; systemctl enable --now {unit}")
