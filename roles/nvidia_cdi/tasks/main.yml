---
- name: Keep the CDI spec right, now and at every boot
  gpunode.provision.gpu_node:
    path: "{{ nvidia_cdi_spec_path or omit }}"
    generator: "{{ nvidia_cdi_generator }}"
    driver_root: "{{ nvidia_cdi_driver_root or omit }}"
    dev_root: "{{ nvidia_cdi_dev_root or omit }}"
    hook_path: "{{ nvidia_cdi_hook_path or omit }}"
    name_strategies: "{{ (nvidia_cdi_name_strategies | gpunode.provision._listed + _nvidia_cdi_needed_names) | unique }}"
    cdi_version: "{{ nvidia_cdi_version }}"
    spec_dirs: "{{ gpu_cdi_spec_dirs or omit }}"
    boot_wait: "{{ nvidia_cdi_boot_wait }}"
    forget_gpus: "{{ nvidia_cdi_forget_gpus }}"
    machine_image: "{{ gpu_machine_image }}"
    allow_transient: "{{ gpu_allow_transient }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  vars:
    # With these strategies a device plugin names the GPUs of this spec.
    _nvidia_cdi_needed_names: "{{ ['uuid'] if gpu_device_list_strategy in ['envvar', 'volume-mounts'] else [] }}"
  register: _nvidia_cdi_result
  changed_when: _nvidia_cdi_result is changed and not _gpu_looking | default(false)
