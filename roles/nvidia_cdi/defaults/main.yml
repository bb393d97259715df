---
nvidia_cdi_spec_path: null
nvidia_cdi_generator: null
nvidia_cdi_driver_root: null
nvidia_cdi_dev_root: null
nvidia_cdi_hook_path: null
nvidia_cdi_name_strategies: null
nvidia_cdi_version: null
nvidia_cdi_boot_wait: null
nvidia_cdi_forget_gpus: []
