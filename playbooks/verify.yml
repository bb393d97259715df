---
- name: Check that there are nodes to verify
  ansible.builtin.import_playbook: _require_hosts.yml

- name: Verify the GPUs
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  strategy: linear
  become: true
  gather_facts: false
  roles:
    - gpunode.provision.nvidia_verify
