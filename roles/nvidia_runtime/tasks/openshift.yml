---
# An entry point that needs no node: run it on localhost.
- name: Render a MachineConfig
  gpunode.provision.runtime_snippet:
    owner: openshift
    handlers:
      - name: nvidia
      - name: nvidia-cdi
        container_annotations: "{{ ['cdi.k8s.io/*'] if _nvidia_runtime_arguments.cdi_annotations else omit }}"
    spec_dirs: "{{ gpu_cdi_spec_dirs | default([], true) }}"
    default_handler: "{{ omit if nvidia_runtime_default_handler is none else nvidia_runtime_default_handler }}"
    take_over: "{{ nvidia_runtime_take_over }}"
    machine_config_pool: "{{ nvidia_runtime_machine_config_pool }}"
    strict_allocation: "{{ omit if gpu_strict_allocation is none else gpu_strict_allocation }}"
  register: _nvidia_runtime_rendered

- name: Hand over the MachineConfig
  ansible.builtin.import_tasks: snippet.yml
  vars:
    _nvidia_runtime_snippet: "{{ _nvidia_runtime_rendered }}"
