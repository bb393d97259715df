---
nvidia_cdi_spec_path: ""
nvidia_cdi_generator: auto
nvidia_cdi_driver_root: ""
nvidia_cdi_dev_root: ""
nvidia_cdi_hook_path: ""
nvidia_cdi_name_strategies: [index, uuid]
nvidia_cdi_version: 0.5.0
nvidia_cdi_boot_wait: 60
nvidia_cdi_forget_gpus: []
