---
# Private.
- name: Ask the cluster about KubeVirt
  ansible.builtin.include_role:
    name: gpunode.provision.nvidia_vgpu
    tasks_from: kubevirt

- name: Plan the node again
  ansible.builtin.import_tasks: plan.yml
