---
gpu_workload: container
gpu_allow_reboot: false
gpu_allow_disruption: false
gpu_serial: 1
gpu_cdi_spec_dirs: []
