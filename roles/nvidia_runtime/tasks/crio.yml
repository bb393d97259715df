---
- name: Give CRI-O the NVIDIA handlers
  gpunode.provision.crio_runtime:
    spec_dirs: "{{ _nvidia_runtime_settings.spec_dirs | default(omit) }}"
    default_handler: "{{ omit if nvidia_runtime_default_handler is none else nvidia_runtime_default_handler }}"
    restart: "{{ nvidia_runtime_restart }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    required: "{{ 'crio' in _nvidia_runtime_settings.manage }}"
  register: _nvidia_runtime_of_crio
