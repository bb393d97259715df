---
# Calls a module. If that asks for a reboot, this reboots the node and calls the module again. Enter it with include_role, and give:
#   _common_call     a task file of the calling role, which calls the module and registers its result
#   _common_result   an expression for that register
#   _common_purpose  as for reboot.yml
# A templated `action` would do without the task file, but ansible-core 2.18 warns of one in a collection.
- name: Call the module
  ansible.builtin.include_tasks: &common_call "{{ ansible_parent_role_paths[0] }}/tasks/{{ _common_call }}"

# Ansible tests this condition again for each task, so the last one runs only if the second call asks for a reboot too.
- name: Finish across a reboot
  when: _common_result.reboot_required and not _gpu_dry_run
  block:
    - name: Reboot the node
      ansible.builtin.import_tasks: reboot.yml

    - name: Call the module again
      ansible.builtin.include_tasks: *common_call
      vars:
        _common_rebooted: true

    - name: Require that the reboot helped
      ansible.builtin.fail:
        msg: "{{ _common_failure }}"
