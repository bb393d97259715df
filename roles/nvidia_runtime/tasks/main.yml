---
- name: Give the node's runtimes the NVIDIA handlers
  gpunode.provision._gpu_runtimes:
  module_defaults:
    gpunode.provision._gpu_runtimes: "{{ _nvidia_runtime_arguments }}"
  register: nvidia_runtime_result

- name: Hand over the snippet for the owner of the runtime's config
  ansible.builtin.include_tasks: snippet.yml
  vars:
    _nvidia_runtime_snippet: "{{ nvidia_runtime_result.snippet }}"
  when: nvidia_runtime_result.snippet.content is truthy
