---
# Private. Only on the way forwards: tasks that always fail must not keep a node that was rolled back out of service.
- name: Note the boot that was proved
  ansible.builtin.set_fact:
    _nvidia_upgrade_proved_boot: "{{ _nvidia_upgrade_result.boot_id }}"

- name: Run the verify tasks
  ansible.builtin.include_tasks: "{{ lookup('gpunode.provision._located', nvidia_upgrade_verify_tasks) }}"

- name: See whether they rebooted the node
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: await

- name: Prove the node again after a reboot
  ansible.builtin.include_tasks: start.yml
  when: _nvidia_upgrade_result.boot_id != _nvidia_upgrade_proved_boot
