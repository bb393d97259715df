"""Documentation that the mig and vgpu modules share. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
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
