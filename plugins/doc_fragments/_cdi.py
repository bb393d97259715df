"""The options that cdi_spec and gpu_node share. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  path:
    description:
      - The spec file. A name that ends in C(.json) gets JSON, and one that ends in C(.yaml) gets YAML.
      - By default it is in the last of O(spec_dirs) and named after the kind, as C(/var/run/cdi/nvidia.yaml) is.
    type: path
  generator:
    description: V(nvidia-ctk) runs that tool, checks its output, and strips recorded device numbers. V(native) needs no
      toolkit and writes no hooks. V(auto), the default, is V(nvidia-ctk) where it is installed and every GPU answers,
      and V(native) otherwise.
    type: str
    choices: [auto, nvidia-ctk, native]
  driver_root:
    description:
      - Where the driver's files are.
      - By default the first of C(/), C(/run/nvidia/driver) and C(/home/kubernetes/bin/nvidia) that holds NVML.
    type: path
  dev_root:
    description: The folder that holds C(dev/). By default the driver root if it has device nodes, else C(/).
    type: path
  hook_path:
    description: The path of C(nvidia-cdi-hook), for specs from C(nvidia-ctk). By default that tool's own choice.
    type: path
  name_strategies:
    description: How devices are named; V(index) gives C(0) and C(0:1), V(type-index) gives C(gpu0) and C(mig0:1). By
      default V(index) and V(uuid).
    type: list
    elements: str
    choices: [index, type-index, uuid]
  cdi_version:
    description: The spec's format. Every runtime with CDI reads 0.5.0, the default. From 0.7.0, C(additionalGids) are
      kept.
    type: str
    choices: [0.5.0, 0.6.0, 0.7.0, 0.8.0, 1.0.0, 1.1.0]
  spec_dirs:
    description:
      - The folders that runtimes read, lowest priority first. By default C(/etc/cdi) and C(/var/run/cdi).
      - When the spec is in one of them, other specs of its kind there get the suffix C(.set-aside-by-gpu-node).
    type: list
    elements: path
"""
