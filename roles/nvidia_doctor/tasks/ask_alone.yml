---
# Private.
- name: Ask the cluster about this node
  ansible.builtin.import_tasks: ask.yml
  vars:
    _nvidia_doctor_about: ["{{ inventory_hostname }}"]

- name: Take the answer
  ansible.builtin.import_tasks: answer.yml
  vars:
    _nvidia_doctor_answer: "{{ _nvidia_doctor_asked }}"
