---
_nvidia_cdi_arguments:
  path: "{{ omit if nvidia_cdi_spec_path is none else nvidia_cdi_spec_path }}"
  generator: "{{ omit if nvidia_cdi_generator is none else nvidia_cdi_generator or 'auto' }}"
  driver_root: "{{ omit if nvidia_cdi_driver_root is none else nvidia_cdi_driver_root }}"
  dev_root: "{{ omit if nvidia_cdi_dev_root is none else nvidia_cdi_dev_root }}"
  hook_path: "{{ omit if nvidia_cdi_hook_path is none else nvidia_cdi_hook_path }}"
  name_strategies: "{{ omit if nvidia_cdi_name_strategies is none else nvidia_cdi_name_strategies | gpunode.provision._as_list }}"
  # With these strategies a device plugin names the GPUs of this spec.
  name_by_uuid: "{{ gpu_device_list_strategy in ['envvar', 'volume-mounts'] }}"
  cdi_version: "{{ omit if nvidia_cdi_version is none else nvidia_cdi_version or '0.5.0' }}"
  spec_dirs: "{{ omit if gpu_cdi_spec_dirs is none else gpu_cdi_spec_dirs | gpunode.provision._as_list }}"
  boot_wait: "{{ omit if nvidia_cdi_boot_wait is none else nvidia_cdi_boot_wait }}"
  forget_gpus: "{{ nvidia_cdi_forget_gpus }}"
  machine_image: "{{ gpu_machine_image }}"
  allow_transient: "{{ gpu_allow_transient }}"
  allow_disruption: "{{ gpu_allow_disruption }}"
