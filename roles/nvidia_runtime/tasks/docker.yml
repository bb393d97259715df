---
- name: Give Docker the NVIDIA runtimes
  gpunode.provision.docker_runtime:
    enable_cdi: "{{ _nvidia_runtime_settings.enable_cdi | default(omit) }}"
    spec_dirs: "{{ _nvidia_runtime_settings.spec_dirs | default(omit) }}"
    spec_path: "{{ _gpu_spec_path }}"
    default_runtime: "{{ omit if nvidia_runtime_docker_default_runtime is none else nvidia_runtime_docker_default_runtime }}"
    restart: "{{ nvidia_runtime_restart }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
    required: "{{ 'docker' in _nvidia_runtime_settings.manage }}"
  register: _nvidia_runtime_of_docker
