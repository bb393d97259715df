---
# Private. Comes after preflight.yml.
- name: Say what comes next
  gpunode.provision._say:
    lines: "{{ {inventory_hostname: {'upgrade': _nvidia_upgrade_reasons}} | gpunode.provision._plan_lines }}"

# Other workloads may have come since the preflight.
- name: Make the cluster ready for the move
  ansible.builtin.include_tasks: survey.yml
  when: _nvidia_upgrade_moves

- name: Fetch the new driver, and the old one for a rollback
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: prepare

- name: Note this run's turn
  ansible.builtin.set_fact:
    _nvidia_upgrade_begun: "{{ _nvidia_upgrade_answer }}"
    _nvidia_upgrade_failure: "{{ _nvidia_upgrade_answer.failure or '' }}"
    _nvidia_upgrade_stage: "{{ _nvidia_upgrade_answer.stage or '' }}"
    _nvidia_upgrade_unstarted: []
    _nvidia_upgrade_figures: []

- name: Upgrade
  when: _nvidia_upgrade_begun.stage not in [none, 'closing'] and _nvidia_upgrade_begun.failure is falsy
  block:
    - name: Take the node out of service
      ansible.builtin.include_tasks: drain.yml

    - name: Change the node
      ansible.builtin.include_tasks: change.yml
      when: _gpu_deferred is falsy and _nvidia_upgrade_begun.move is falsy

    - name: Move the node to another allocator
      when: _gpu_deferred is falsy and _nvidia_upgrade_begun.move is truthy
      block:
        - name: Record that the move begins
          ansible.builtin.include_tasks: call.yml
          vars:
            _nvidia_upgrade_phase: move

        - name: Move the node
          ansible.builtin.include_tasks: move.yml

    - name: Put the change to the user's test
      ansible.builtin.include_tasks: verify.yml
      when: nvidia_upgrade_verify_tasks is truthy and _gpu_deferred is falsy
  rescue:
    # The node may still be at work, and the next run goes on from where it got to.
    - name: Leave a node that cannot be reached as it is
      gpunode.provision._give_up:
        msg: "{{ ansible_failed_result.msg }}"
        lost: true
      when: ansible_failed_result.lost | default(false)

    - name: Begin the rollback
      ansible.builtin.import_tasks: call.yml
      vars:
        _nvidia_upgrade_phase: revert

    - name: Note the failure
      ansible.builtin.set_fact:
        _nvidia_upgrade_failure: "{{ _nvidia_upgrade_answer.failure }}"
        _nvidia_upgrade_stage: "{{ _nvidia_upgrade_answer.stage }}"

- name: Roll back
  ansible.builtin.include_tasks: rollback.yml
  when: _nvidia_upgrade_failure is truthy and _nvidia_upgrade_stage in ['stopped', 'switched', 'moving']

- name: Put the node back into service
  ansible.builtin.include_tasks: return.yml
  when: _nvidia_upgrade_stage is truthy

- name: Say that the upgrade failed
  ansible.builtin.fail:
    msg: >-
      The upgrade failed, and the node is back in service with
      {{ 'what it had: ' if _nvidia_upgrade_answer.installed == _nvidia_upgrade_seen.version else '' }}driver
      {{ _nvidia_upgrade_answer.installed or 'none' }}{{ ' and ' ~ _nvidia_upgrade_origin if _nvidia_upgrade_begun.move else '' }}.
      {{ _nvidia_upgrade_failure }} {{ _nvidia_upgrade_unstarted | join(' ') }}
  vars:
    _nvidia_upgrade_origin: "{{ 'DRA' if _nvidia_upgrade_begun.move.origin == 'dra' else 'the device plugin' }}"
  when: _nvidia_upgrade_failure is truthy

- name: Note the role's result
  ansible.builtin.set_fact:
    nvidia_upgrade_result:
      changed: true
      changes: "{{ _nvidia_upgrade_reasons }}"
      driver_changed: >-
        {{ _nvidia_upgrade_begun.move is falsy and (_nvidia_upgrade_target != _nvidia_upgrade_seen.version or _nvidia_upgrade_seen.reasons is truthy) }}
      figures: "{{ _nvidia_upgrade_figures }}"
      jobs: []
      pending: []
      previous_version: "{{ _nvidia_upgrade_seen.version }}"
      state: ""
      version: "{{ _nvidia_upgrade_answer.installed | default(_nvidia_upgrade_target) }}"
  when: _gpu_deferred is falsy

- name: Tell the handlers that the driver changed
  ansible.builtin.import_role:
    name: gpunode.provision._common
    tasks_from: driver_changed
  when: nvidia_upgrade_result.driver_changed

- name: Say that virtual machines did not start
  ansible.builtin.fail:
    msg: >-
      {{ _nvidia_upgrade_unstarted | join(' ') }} The node is back in service with driver
      {{ _nvidia_upgrade_answer.installed or 'none' }}. Start each with `virsh start` once the cause is fixed.
  when: _nvidia_upgrade_unstarted is truthy
