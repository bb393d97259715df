---
# Private. One call of the module. Leaves _nvidia_runtime_of_settings on each host.
- name: Keep the settings for later runs
  gpunode.provision._runtime_settings:
    manage: "{{ omit if nvidia_runtime_manage is none else nvidia_runtime_manage | gpunode.provision._as_list }}"
    config_path: "{{ omit if nvidia_runtime_containerd_config_path is none else nvidia_runtime_containerd_config_path }}"
    executable: "{{ omit if nvidia_runtime_containerd_executable is none else nvidia_runtime_containerd_executable }}"
    enable_cdi: "{{ omit if nvidia_runtime_enable_cdi is none else nvidia_runtime_enable_cdi }}"
    spec_dirs: "{{ omit if gpu_cdi_spec_dirs is none else gpu_cdi_spec_dirs | gpunode.provision._as_list }}"
  register: _nvidia_runtime_of_settings
