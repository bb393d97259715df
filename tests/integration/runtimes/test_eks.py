"""The handlers outlast a boot on EKS. nodeadm is a stand-in, after the units and templates of amazon-eks-ami."""

import os

import pytest
from harness.tiers import extended_except
from integration.containerd.rig import BINARIES, CONFIG, PLATFORMS, Rig
from lab import Node

UNITS = "/etc/systemd/system"
PLUGINS = {"1.7": (2, "io.containerd.grpc.v1.cri"), "2.1": (3, "io.containerd.cri.v1.runtime")}
# nodeadm makes NVIDIA's runtime the default, and the only handler, once it is installed.
GENERATED = """version = {0}
[plugins."{1}"]
enable_cdi = false
[plugins."{1}".containerd]
default_runtime_name = "{2}"
[plugins."{1}".containerd.runtimes.{2}]
runtime_type = "io.containerd.runc.v2"
[plugins."{1}".containerd.runtimes.{2}.options]
BinaryName = "{3}"
SystemdCgroup = true
"""
WRITE = f"ExecStart=/bin/cp /opt/generated.toml {CONFIG}\n"
AT_BOOT = "[Install]\nWantedBy=multi-user.target\n"
# The second unit writes the config again where /etc/eks/nodeadm.d adds to it.
NODEADM = {
    "nodeadm-config": f"[Service]\nType=oneshot\n{WRITE}{AT_BOOT}",
    "nodeadm-run": "[Unit]\nAfter=nodeadm-config.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\n"
    f"{WRITE}ExecStart=/bin/systemctl restart containerd\n{AT_BOOT}",
}


@pytest.mark.parametrize("release", extended_except("1.7", PLUGINS))
def test_the_handlers_come_back_at_each_boot_until_they_are_undone(release):
    with Node.create(f"eks-{os.getpid()}", platform=PLATFORMS[release], hardware="none") as node:
        rig = Rig(node, release)
        for name, text in NODEADM.items():
            node.write(f"{UNITS}/{name}.service", text)
        node.write("/opt/generated.toml", GENERATED.format(*PLUGINS[release], "runc", "/usr/sbin/runc"))
        node.run("systemctl disable containerd; systemctl enable --now nodeadm-config nodeadm-run")
        annotated = [{"name": "nvidia"}, {"name": "nvidia-cdi", "container_annotations": ["cdi.k8s.io/*"]}]
        assert (
            rig.succeeds(check_mode=True, handlers=annotated)["changes"] == rig.succeeds(handlers=annotated)["changes"]
        )
        assert rig.succeeds()["changes"] == []

        generated = GENERATED.format(*PLUGINS[release], "nvidia", BINARIES["nvidia"])
        node.write("/opt/generated.toml", generated)
        node.reboot()
        node.run("systemctl start nodeadm-run")
        for setting in (BINARIES["nvidia-cdi"], "cdi.k8s.io/*"):
            assert setting in rig.daemon_log(), node.run("journalctl -b -o cat -u containerd | head -20").stdout
        assert rig.succeeds()["changes"] == []

        assert rig.succeeds(state="absent")["restarted"]
        node.run("systemctl restart containerd")
        assert rig.text() == generated
        assert BINARIES["nvidia-cdi"] not in rig.daemon_log()
        assert node.run(f"ls {UNITS}/containerd.service.d; ls /etc/gpu-node", check=False).stdout == "log.conf\n"
