---
# Reboots the node. _common_purpose completes the sentence "Rebooting to".
- name: Reboot the node
  ansible.builtin.reboot:
    msg: Rebooting to {{ _common_purpose }}
    reboot_timeout: "{{ _gpu_reboot_timeout }}"
  register: _common_reboot
  ignore_unreachable: true

# A roll has to learn of this, and no rescue catches an unreachable host.
- name: Give up on a node that cannot be reached
  gpunode.provision._give_up:
    msg: "{{ _common_reboot.msg }}"
    lost: true
  when: _common_reboot is unreachable
