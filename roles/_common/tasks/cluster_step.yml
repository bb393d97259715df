---
# Gives _gpu_kube_group a new name, so that the group has only the hosts that join it from here on.
- name: Name this step of the cluster  # noqa: run-once[task]
  ansible.builtin.set_fact:
    _gpu_kube_step: "{{ now().isoformat() }}"
  run_once: true
