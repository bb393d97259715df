---
- name: Give K3s or RKE2 the NVIDIA handlers
  gpunode.provision.k3s_runtime:
    handlers: "{{ _nvidia_runtime_handlers }}"
    enable_cdi: "{{ _nvidia_runtime_settings.enable_cdi | default(omit) }}"
    spec_dirs: "{{ _nvidia_runtime_settings.spec_dirs | default(omit) }}"
    default_handler: "{{ omit if nvidia_runtime_default_handler is none else nvidia_runtime_default_handler }}"
    restart: "{{ nvidia_runtime_restart }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    copy_cri_table: "{{ omit if nvidia_runtime_k3s_copy_cri_table is none else nvidia_runtime_k3s_copy_cri_table }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    required: "{{ _gpu_has_cluster or _nvidia_runtime_settings.manage | intersect(['k3s', 'rke2']) | length > 0 }}"
  register: _nvidia_runtime_of_k3s
