"""The files of a control plane node."""

import json

from .. import archives, machine
from ..archives import Link
from . import pki, programs

FOLDER = "/etc/kubernetes"
KUBECONFIG = f"{FOLDER}/admin.conf"
CHARTS = "/srv/lab/charts"
ROUTES = "/var/lib/lab/routes"
UNITS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "pod-routes")
CA, CERTIFICATE, KEY = (f"{FOLDER}/{name}" for name in ("ca.crt", "server.crt", "server.key"))
CONTROLLERS = (
    "daemonset",
    "deployment",
    "replicaset",
    "job",
    "ttl-after-finished",
    "garbagecollector",
    "namespace",
    "nodelifecycle",
    "taint-eviction-controller",
    "podgc",
    "resourcequota",
    "resourceclaim-controller",
    "disruption",
    "serviceaccount",
    "root-ca-cert-publisher",
    "clusterrole-aggregation",
)
# HAMi's scheduler leaves these to its extender. Here they are merely ignored.
HAMI_RESOURCES = [f"nvidia.com/{name}" for name in ("gpumem", "gpumem-percentage", "gpucores", "priority")]
SCHEDULER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "clientConnection": {"kubeconfig": KUBECONFIG},
    "profiles": [
        {"schedulerName": "default-scheduler"},
        {
            "schedulerName": "hami-scheduler",
            "pluginConfig": [{"name": "NodeResourcesFit", "args": {"ignoredResources": HAMI_RESOURCES}}],
        },
    ],
}
UNIT = """\
[Unit]
After={after}
StartLimitIntervalSec=0

[Service]
Type={kind}
Environment=GOGC=200
ExecStart={command}
Restart=on-failure
RestartSec=1
TimeoutStopSec=2

[Install]
WantedBy=multi-user.target
"""


def tree(addresses):
    folder = programs.folder()
    names = (f"IP:{addresses.control_plane}", "IP:127.0.0.1", "DNS:kubernetes.default.svc")
    certificate, key = pki.issue("/CN=kube-apiserver/O=system:masters", names)
    client = (f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0")
    controllers = (f"--controllers={','.join(CONTROLLERS)}", f"--root-ca-file={CA}")
    return {
        CA: pki.authority(),
        CERTIFICATE: certificate,
        KEY: key,
        KUBECONFIG: pki.kubeconfig(addresses.control_plane, "admin", "system:masters"),
        ROUTES: "",
        f"{FOLDER}/scheduler.json": json.dumps(SCHEDULER),
        **{f"/usr/local/bin/{name}": Link(f"{folder}/{name}") for name in ("kubectl", "helm")},
        **archives.folder_tree(machine.LAB / "kube/charts", CHARTS),
        **_unit("etcd", "", "notify", f"{folder}/etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync"),
        **_unit("kube-apiserver", "etcd", "notify", f"{folder}/kube-apiserver", *_api_server(addresses)),
        **_unit(
            "kube-scheduler",
            "kube-apiserver",
            "exec",
            f"{folder}/kube-scheduler",
            *client,
            f"--config={FOLDER}/scheduler.json",
            # A pod that asks for a resource which the scheduler ignores is not retried when its node's GPUs return.
            "--pod-max-in-unschedulable-pods-duration=1s",
        ),
        **_unit(
            "kube-controller-manager",
            "kube-apiserver",
            "exec",
            f"{folder}/kube-controller-manager",
            *client,
            *controllers,
        ),
        **_unit("pod-routes", "", "oneshot", "/bin/sh", "-e", ROUTES),
    }


def _api_server(addresses):
    return (
        "--etcd-servers=http://127.0.0.1:2379",
        "--secure-port=443",
        f"--advertise-address={addresses.control_plane}",
        f"--service-cluster-ip-range={addresses.services}",
        f"--client-ca-file={CA}",
        f"--tls-cert-file={CERTIFICATE}",
        f"--tls-private-key-file={KEY}",
        f"--kubelet-client-certificate={CERTIFICATE}",
        f"--kubelet-client-key={KEY}",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={CERTIFICATE}",
        f"--service-account-signing-key-file={KEY}",
        "--authorization-mode=Node,RBAC",
        "--allow-privileged",
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        "--enable-priority-and-fairness=false",
        "--profiling=false",
        # This etcd is too old to tell the watch cache how far it has got.
        "--watch-cache=false",
    )


def _unit(name, after, kind, *command):
    text = UNIT.format(after=after and f"{after}.service", kind=kind, command=" ".join(command))
    return {f"/etc/systemd/system/{name}.service": text}
