---
# Private. One call of the module. Leaves _nvidia_mig_result on each host.
- name: Make the MIG layout, now and at every boot
  gpunode.provision.mig:
  module_defaults:
    gpunode.provision.mig: "{{ _nvidia_mig_arguments }}"
  register: _nvidia_mig_call

- name: Keep the result that tells what changed
  ansible.builtin.set_fact:
    _nvidia_mig_result: "{{ _nvidia_mig_call }}"
  when: not _common_rebooted
