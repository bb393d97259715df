---
_nvidia_vfio_arguments:
  gpus: "{{ omit if nvidia_vfio_gpus is none else nvidia_vfio_gpus }}"
  default_all: "{{ gpu_workload == 'vm-passthrough' }}"
  leave_nvswitches: "{{ omit if nvidia_vfio_leave_nvswitches is none else nvidia_vfio_leave_nvswitches }}"
  exclusive: true
  allow_transient: "{{ gpu_allow_transient }}"
  allow_disruption: "{{ gpu_allow_disruption }}"
