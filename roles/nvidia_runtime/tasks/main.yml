---
- name: Give containerd the NVIDIA handlers
  gpunode.provision.containerd_runtime:
    config_path: "{{ nvidia_runtime_containerd_config_path or omit }}"
    executable: "{{ nvidia_runtime_containerd_executable or omit }}"
    enable_cdi: "{{ nvidia_runtime_enable_cdi }}"
    spec_dirs: "{{ gpu_cdi_spec_dirs or omit }}"
    default_handler: "{{ nvidia_runtime_default_handler or omit }}"
    restart: "{{ nvidia_runtime_restart }}"
    enable_cri: "{{ nvidia_runtime_enable_cri }}"
    convert_version_1: "{{ nvidia_runtime_convert_version_1 }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    required: false
  register: _nvidia_runtime_result
  changed_when: _nvidia_runtime_result is changed and not _gpu_looking | default(false)
