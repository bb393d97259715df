---
- name: Check that there are nodes to examine
  ansible.builtin.import_playbook: _require_hosts.yml

- name: Examine the nodes
  hosts: "{{ gpu_hosts | default('gpu_nodes') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Examine the node
      block:
        - name: Run the doctor
          ansible.builtin.import_role:
            name: gpunode.provision.nvidia_doctor
      rescue:
        - name: Hold back the failure
          ansible.builtin.import_tasks: tasks/hold_failure.yml

- name: Sum up
  ansible.builtin.import_playbook: _summary.yml
  vars:
    _gpu_playbook: doctor
