"""Real Kubernetes on lab nodes. See docs/contributing/lab-kubernetes.md."""

from .cluster import Cluster, prepare, wait_until
from .pod_images import PAUSE_IMAGE, PYTHON_IMAGE

__all__ = ["PAUSE_IMAGE", "PYTHON_IMAGE", "Cluster", "prepare", "wait_until"]
