---
# Reboots the node. _common_purpose completes the sentence "Rebooting to".
- name: Reboot the node
  ansible.builtin.reboot:
    msg: Rebooting to {{ _common_purpose }}
    reboot_timeout: "{{ _gpu_reboot_timeout }}"
