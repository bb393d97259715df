---
- name: Install and pin the container toolkit
  gpunode.provision.gpu_toolkit:
  module_defaults:
    gpunode.provision.gpu_toolkit: "{{ _nvidia_toolkit_arguments }}"
  register: _nvidia_toolkit_result

- name: Say what a device plugin will need
  ansible.builtin.debug:
    msg: "{{ _nvidia_toolkit_result.advice }}"
  when: _nvidia_toolkit_result.advice is truthy and not _gpu_preflight
