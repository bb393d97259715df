---
# Private. Comes after preflight.yml.
- name: Fetch the new driver, and the old one for a rollback
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: prepare

- name: Note this run's turn
  ansible.builtin.set_fact:
    _nvidia_upgrade_begun: "{{ _nvidia_upgrade_result }}"
    _nvidia_upgrade_failure: "{{ _nvidia_upgrade_result.failure or '' }}"
    _nvidia_upgrade_stage: "{{ _nvidia_upgrade_result.stage or '' }}"
    _nvidia_upgrade_unstarted: []

- name: Upgrade
  when: _nvidia_upgrade_begun.stage not in [none, 'closing'] and _nvidia_upgrade_begun.failure is falsy
  block:
    - name: Take the node out of service
      ansible.builtin.include_tasks: drain.yml

    - name: Change the node
      ansible.builtin.include_tasks: change.yml
      when: _nvidia_upgrade_deferred is falsy

    - name: Put the change to the user's test
      ansible.builtin.include_tasks: verify.yml
      when: nvidia_upgrade_verify_tasks is truthy and _nvidia_upgrade_deferred is falsy
  rescue:
    - name: Begin the rollback
      ansible.builtin.import_tasks: call.yml
      vars:
        _nvidia_upgrade_phase: revert

    - name: Note the failure
      ansible.builtin.set_fact:
        _nvidia_upgrade_failure: "{{ _nvidia_upgrade_result.failure }}"
        _nvidia_upgrade_stage: "{{ _nvidia_upgrade_result.stage }}"

- name: Roll back
  ansible.builtin.include_tasks: rollback.yml
  when: _nvidia_upgrade_failure is truthy and _nvidia_upgrade_stage in ['stopped', 'switched']

- name: Put the node back into service
  ansible.builtin.include_tasks: return.yml
  when: _nvidia_upgrade_stage is truthy

- name: Say that the upgrade failed
  ansible.builtin.fail:
    msg: >-
      The upgrade failed, and the node is back in service with
      {{ 'what it had: ' if _nvidia_upgrade_result.installed == _nvidia_upgrade_seen.version else '' }}driver
      {{ _nvidia_upgrade_result.installed or 'none' }}. {{ _nvidia_upgrade_failure }} {{ _nvidia_upgrade_unstarted | join(' ') }}
  when: _nvidia_upgrade_failure is truthy

- name: Say that virtual machines did not start
  ansible.builtin.fail:
    msg: >-
      {{ _nvidia_upgrade_unstarted | join(' ') }} The node is back in service with driver
      {{ _nvidia_upgrade_result.installed or 'none' }}. Start each with `virsh start` once the cause is fixed.
  when: _nvidia_upgrade_unstarted is truthy
