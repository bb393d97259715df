---
- name: Destroy the lab nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove each node
      ansible.builtin.command:
        argv: "{{ [ansible_playbook_python, '-mlab', 'remove'] + molecule_yml.platforms | map(attribute='name') }}"
      changed_when: true
