---
- name: Create the virtual machine
  hosts: localhost
  gather_facts: false
  vars:
    machine: "{{ molecule_yml.platforms | first }}"
  tasks:
    - name: Build its disk and boot it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -mlab, vm, "{{ machine.name }}", "--hardware={{ machine.hardware }}"]
      changed_when: true

    - name: Tell Ansible how to reach it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -mlab, inventory, "{{ molecule_ephemeral_directory }}/inventory/lab.yml", "{{ machine.name }}"]
      changed_when: true
