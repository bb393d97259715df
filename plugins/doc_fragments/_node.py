"""Options of the modules that make a CDI spec or a layout. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    CDI = r"""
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

    LAYOUT = r"""
options:
  config_name:
    description: Which config of O(config) to use. By default the only one, or the one named V(default).
    type: str
  persist:
    description:
      - Whether the layout is recorded in C(/etc/gpu-node), and C(gpu-node) is installed to make it again at each boot.
      - V(false) also takes these GPUs off the record.
    type: bool
    default: true
  take_over:
    description: Whether mig-parted's unit is disabled and mdevctl's definitions are set aside, or else refused.
    type: bool
    default: false
  allow_reboot:
    description:
      - Whether a change of MIG mode that no reset can finish may wait for a reboot. Otherwise it is undone.
      - The module reports that need, and does not reboot.
    type: bool
    default: false
  allow_disruption:
    description: Whether an idle container may lose its device, or jobs the fabric manager. No process is ever stopped.
    type: bool
    default: false
  allow_transient:
    description: Whether to go on where a boot wipes the set-up, as under Container-Optimized OS or without systemd.
    type: bool
    default: false
  after_drain:
    description: In check mode, plan as if nobody used the GPUs.
    type: bool
    default: false
  after_switch:
    description: In check mode, make only the checks that will still hold once the node has changed its workload.
    type: bool
    default: false
"""
