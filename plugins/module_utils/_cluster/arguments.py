"""The arguments that doc_fragments/_cluster.py describes."""

from __future__ import annotations

from typing import Any

from .._node.runtimes import plugin_settings
from .nodes import labels, sharing

CONNECTION: dict[str, Any] = {
    "kubeconfig": {"type": "path"},
    "context": {"type": "str"},
    "kubectl": {"type": "str", "default": "kubectl"},
    "image_mirrors": {"type": "dict"},
}
NODES: dict[str, Any] = {
    "nodes": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "host": {"type": "str", "required": True},
            "info": {"type": "dict", "required": True},
            "name": {"type": "str"},
            "labels": {"type": "dict"},
            "taints": {"type": "list", "elements": "raw"},
            "planned": {"type": "dict"},
        },
    }
}
WORKLOADS = ["auto", labels.CONTAINER, *labels.FOR_MACHINES]
CONSUMERS: dict[str, Any] = {
    "nodes": {
        "type": "list",
        "elements": "dict",
        "required": True,
        "options": {
            **{key: NODES["nodes"]["options"][key] for key in ("host", "info", "name")},
            "gpus": {"type": "dict", "required": True},
            "workload": {"type": "str", "choices": WORKLOADS, "default": "auto"},
            "slurm_name": {"type": "str"},
        },
    },
    "device_plugin": {"type": "str", "choices": ["auto", "operator", "kubevirt"]},
}
CONSUMER_FILES: dict[str, Any] = {
    "output_dir": {"type": "path", "required": True},
    "resource_names": {"type": "dict"},
}
HELM: dict[str, Any] = {
    "install": {"type": "bool", "default": False},
    "helm": {"type": "str", "default": "helm"},
    "chart": {"type": "str"},
    "chart_version": {"type": "str"},
    "release": {"type": "str"},
    "namespace": {"type": "str"},
    "helm_values": {"type": "dict"},
    "take_over": {"type": "bool"},
}
STRATEGY: dict[str, Any] = {
    "strategy": {"type": "str", "choices": list(plugin_settings.STRATEGIES), "default": "auto"},
    "strict_allocation": {"type": "bool"},
    "mig_strategy": {"type": "str", "choices": list(sharing.MIG_STRATEGIES), "default": "auto"},
    "sharing": {"type": "str", "choices": list(sharing.METHODS)},
    "replicas": {"type": "int"},
    "rename_shared": {"type": "bool"},
}
