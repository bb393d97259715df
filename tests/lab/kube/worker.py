"""The files that make a node a worker."""

import json

from ..archives import Link, script
from . import pki, programs
from .pod_images import PAUSE_IMAGE

FOLDER = "/var/lib/kubelet"
CNI_FOLDERS = ("/opt/cni/bin", "/usr/lib/cni")  # containerd's default, and Debian's
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": f"{FOLDER}/ca.crt"}},
    "clusterDNS": ["127.0.0.1"],
    "cgroupDriver": "systemd",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    # The disk is the machine's, however full, and an image that was collected could not be pulled again.
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    # Tests wait for these.
    "nodeStatusUpdateFrequency": "2s",
    "featureGates": {"KubeletCrashLoopBackOffMax": True},
    "crashLoopBackOff": {"maxContainerRestartPeriod": "5s"},
}
UNIT = """\
[Unit]
After=containerd.service
Wants=containerd.service stop-pods.service
StartLimitIntervalSec=0

[Service]
ExecStartPre=/bin/sh -e {folder}/prepare
ExecStart={command}
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
"""
# Pods outlive containerd, and the last step of a shutdown would give them 90 seconds.
STOP_PODS = """\
[Unit]
Before=containerd.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStop=-systemctl kill --signal=KILL kubepods.slice containerd.service
"""
# kubelet insists on these kernel settings. They are the machine's, so it is shown files that already hold them.
PREPARE = script(
    # This is the null device. As a link it would not reach privileged pods, as it does on a real host.
    "[ -e /dev/kmsg ] || mknod /dev/kmsg c 1 3",
    "for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \\",
    "    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do",
    "    file=/run/lab/sysctl/${setting%=*}",
    '    [ ! -e "$file" ] && [ -e "/proc/sys/${setting%=*}" ] || continue',
    '    mkdir -p "${file%/*}"',
    '    echo "${setting#*=}" > "$file"',
    '    mount --bind -o ro "$file" "/proc/sys/${setting%=*}"',
    "done",
)
CONTAINERD_1 = f"""\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{PAUSE_IMAGE}"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
"""
CONTAINERD_2 = f"""\
version = 3

[plugins."io.containerd.cri.v1.images".pinned_images]
  sandbox = "{PAUSE_IMAGE}"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
  SystemdCgroup = true
"""


def tree(addresses, number, node_name, labels, taints, cni_folders):
    folder = programs.folder()
    command = (
        f"{folder}/kubelet --config={FOLDER}/config.json --kubeconfig={FOLDER}/kubeconfig "
        f"--hostname-override={node_name} --node-ip={addresses.node(number)}"
    )
    command += "".join(f" --node-labels={key}={value}" for key, value in labels.items() if value is not None)
    command += f" --register-with-taints={','.join(taints)}" if taints else ""
    ipam = {
        "type": "host-local",
        "subnet": addresses.pods(number),
        "routes": [{"dst": "0.0.0.0/0"}],
        "dataDir": "/run/cni",
    }
    return {
        f"{FOLDER}/ca.crt": pki.authority(),
        f"{FOLDER}/config.json": json.dumps(KUBELET),
        f"{FOLDER}/kubeconfig": pki.kubeconfig(addresses.control_plane, f"system:node:{node_name}", "system:nodes"),
        f"{FOLDER}/prepare": PREPARE,
        "/etc/systemd/system/kubelet.service": UNIT.format(folder=FOLDER, command=command),
        "/etc/systemd/system/stop-pods.service": STOP_PODS,
        "/etc/systemd/system/multi-user.target.wants/kubelet.service": Link("../kubelet.service"),
        "/etc/cni/net.d/10-lab.conflist": json.dumps(
            {"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": ipam}]}
        ),
        **{f"{place}/{name}": Link(f"{folder}/{name}") for place in cni_folders for name in programs.CNI_PLUGINS},
    }


def containerd_config(version_output):
    return CONTAINERD_2 if version_output.split()[2].lstrip("v").startswith("2.") else CONTAINERD_1
