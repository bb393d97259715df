---
- name: Provision the nodes
  ansible.builtin.import_playbook: gpunode.provision.site
