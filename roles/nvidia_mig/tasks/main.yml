---
- name: Make the MIG layout, with a reboot if it takes one
  ansible.builtin.import_tasks: layout.yml
  when: _gpu_wants_mig
