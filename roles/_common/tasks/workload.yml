---
# Leaves _gpu_workload_result, _gpu_workload and _gpu_switching on each host.
- name: Take down what another workload left
  gpunode.provision._gpu_workload:
  module_defaults:
    gpunode.provision._gpu_workload: "{{ _gpu_workload_arguments }}"
  register: _gpu_workload_result

- name: Note the workload
  ansible.builtin.set_fact:
    _gpu_workload: "{{ _gpu_workload_result.workload }}"
    _gpu_switching: "{{ _gpu_workload_result.switching }}"
