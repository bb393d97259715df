---
- name: Check that there are nodes to report on
  ansible.builtin.import_playbook: _require_hosts.yml
  when: nvidia_report_records | default([]) is falsy

- name: Report on the fleet
  hosts: "{{ 'localhost' if nvidia_report_records | default([]) else gpu_hosts | default('gpu_nodes') }}"
  strategy: linear  # The report waits for every host.
  become: true
  gather_facts: false
  roles:
    - gpunode.provision.nvidia_report
