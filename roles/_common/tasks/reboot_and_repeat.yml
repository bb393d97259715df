---
# Reboots the node for a module that has asked for it, and calls that module again. Enter it with include_role, and give:
#   _common_call      a task file of the calling role, which calls the module
#   _common_register  the name under which that registers the result, which ends up with the changes of both calls
#   _common_purpose   as for reboot.yml
# A templated `action` would do without the task file, but ansible-core 2.18 warns of one in a collection.
- name: Keep the result of the first call
  ansible.builtin.set_fact:
    _common_first: "{{ lookup('ansible.builtin.vars', _common_register) }}"

- name: Reboot the node
  ansible.builtin.import_tasks: reboot.yml

- name: Call the module again
  ansible.builtin.include_tasks: "{{ ansible_parent_role_paths[0] }}/tasks/{{ _common_call }}"
  vars:
    _gpu_rebooted: true

- name: Join the results of both calls
  ansible.builtin.set_fact:
    "{{ _common_register }}": "{{ [_common_first, lookup('ansible.builtin.vars', _common_register)] | gpunode.provision._joined_results }}"

- name: Require that the reboot helped
  ansible.builtin.fail:
    msg: "{{ _common_failure }}"
  when: lookup('ansible.builtin.vars', _common_register).reboot_required
