"""The names and paths that both a node's code and a cluster's use. Here they cost neither an import of the other."""

from . import system

OWNER = "gpunode.provision"
OPERATOR_DRIVER_ROOT = "/run/nvidia/driver"
KUBELET_ROOT = "/var/lib/kubelet"
CDI_WRAPPER_NAME = "nvidia-container-runtime.cdi"
COS_HOOK = f"{system.COS_BIN}/nvidia-cdi-hook"

DEFAULT_TOOLKIT_VERSION = "1.20.2"
TOOLKIT_IMAGE = "nvcr.io/nvidia/k8s/container-toolkit"
TOOLKIT_IMAGE_FOLDER = "/artifacts/deb/usr/bin"
TOOLKIT_PROGRAMS = ("nvidia-cdi-hook", "nvidia-container-runtime", "nvidia-ctk")

# This is in the pod's own file system, which starts empty each time.
POD_READY_FILE = "/tmp/gpu-node-ready"
# This comes from a ConfigMap that exists only during a run with gpu_allow_disruption. It says when that consent ends.
POD_CONSENT_FILE = "/consent/until"

KUBEVIRT_MDEV_GATE = "DisableMDEVConfiguration"
ANY_MDEV_TYPE = "*"
