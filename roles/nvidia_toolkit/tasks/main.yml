---
- name: Install and pin the container toolkit
  gpunode.provision.gpu_toolkit:
  module_defaults:
    gpunode.provision.gpu_toolkit: "{{ _nvidia_toolkit_arguments }}"
  register: nvidia_toolkit_result

- name: Say what a device plugin will need
  ansible.builtin.debug:
    msg: "{{ nvidia_toolkit_result.advice }}"
  when: nvidia_toolkit_result.advice is truthy
