---
# Private. Never in a rollback: tasks that always fail must not keep a node that was rolled back out of service.
- name: Note the boot that was verified
  ansible.builtin.set_fact:
    _nvidia_upgrade_verified_boot: "{{ _nvidia_upgrade_answer.boot_id }}"

- name: Run the verify tasks
  ansible.builtin.include_tasks: "{{ lookup('gpunode.provision._file_path', nvidia_upgrade_verify_tasks) }}"

- name: Check whether they rebooted the node
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: await

- name: Verify the node again after a reboot
  ansible.builtin.include_tasks: start.yml
  when: _nvidia_upgrade_answer.boot_id != _nvidia_upgrade_verified_boot
