---
# Private. Leaves this host's part of _nvidia_doctor_answer in _nvidia_doctor_cluster. A failure is an answer too.
- name: Note what the cluster said of the node
  ansible.builtin.set_fact:
    _nvidia_doctor_cluster: "{{ _nvidia_doctor_answer.hosts[inventory_hostname] | default(_nvidia_doctor_unanswered) }}"
    _nvidia_doctor_answered: "{{ _nvidia_doctor_answer.hosts[inventory_hostname] is defined or _nvidia_doctor_answer.msg is defined }}"
  vars:
    _nvidia_doctor_unanswered:
      unchecked:
        - check: cluster
          reason: "{{ _nvidia_doctor_answer.msg | default('There was no answer.') }}"
