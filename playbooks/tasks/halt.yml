---
# Private. For the rescue of a roll, whose next batch does not begin once this group exists.
- name: Hold back the failure
  ansible.builtin.import_tasks: hold_failure.yml

- name: End the roll
  ansible.builtin.group_by:
    key: _gpu_halted
  changed_when: false
