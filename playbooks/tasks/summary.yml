---
# Private. Ansible ends a playbook once a whole batch has failed, so each failure is held back until here.
- name: Summary  # noqa: run-once[task]
  gpunode.provision._say:
    lines: >-
      {{ ansible_play_hosts_all | gpunode.provision._summary(hostvars, _gpu_playbook, ansible_play_hosts,
         check=ansible_check_mode, whole=ansible_verbosity > 0, name=_gpu_subject | default('')) }}
  run_once: true

# Unlike a skipped task, this prints no line for each node that passes.
- name: End the run for each node that has passed
  ansible.builtin.meta: end_host
  when: not _gpu_verdict.fails
  vars: &verdict
    _gpu_verdict: "{{ hostvars[inventory_hostname] | gpunode.provision._verdict(_gpu_playbook, ansible_check_mode) }}"

- name: Fail the others, and end the run for all after a roll that was stopped
  gpunode.provision._give_up: &give_up
    msg: "{{ _gpu_verdict.msg }}"
    lost: "{{ _gpu_verdict.lost }}"
  vars: *verdict
  any_errors_fatal: true
  when: "'_gpu_halted' in groups"

- name: Fail the others
  gpunode.provision._give_up: *give_up
  vars: *verdict
