---
# Leaves _gpu_workload_result, _gpu_workload and _gpu_switching on each host.
- name: Take down what another workload left
  gpunode.provision._gpu_workload:
    workload: "{{ gpu_workload }}"
    implied: "{{ 'vm-vgpu' if _gpu_wants_vgpu_host and not _gpu_wants_vgpu_guest else omit }}"
    keep_passed_through: "{{ _gpu_passthrough_gpus }}"
    forget_gpus: "{{ _gpu_forget_gpus }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  register: _gpu_workload_result

- name: Note the workload
  ansible.builtin.set_fact:
    _gpu_workload: "{{ _gpu_workload_result.workload }}"
    _gpu_switching: "{{ _gpu_workload_result.switching }}"
