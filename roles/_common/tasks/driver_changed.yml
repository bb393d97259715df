---
# Tells the play's handlers that the node has another driver, or has loaded it anew.
- name: Notify the handlers of nvidia_driver_changed
  ansible.builtin.assert:
    that: true
    quiet: true
  changed_when: true
  notify: nvidia_driver_changed
