---
- name: Ask the cluster about KubeVirt
  ansible.builtin.import_tasks: kubevirt.yml

- name: Make the vGPUs
  ansible.builtin.import_tasks: layout_module.yml

- name: Finish across a reboot
  ansible.builtin.include_role:
    name: gpunode.provision._common
    tasks_from: reboot_and_repeat
  vars:
    _common_call: layout_module.yml
    _common_register: _nvidia_vgpu_layout_result
    _common_purpose: change the MIG mode
  when: _nvidia_vgpu_layout_result.reboot_required and not _gpu_dry_run

- name: Sum up the role
  ansible.builtin.import_tasks: result.yml
