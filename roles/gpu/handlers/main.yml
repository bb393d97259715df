---
# Ansible fails a task that notifies a topic to which nobody listens.
- name: Note that the driver changed
  ansible.builtin.assert:
    that: true
    quiet: true
  listen: nvidia_driver_changed
