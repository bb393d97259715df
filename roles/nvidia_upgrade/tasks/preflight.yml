---
# Private. Leaves _nvidia_upgrade_seen, _nvidia_upgrade_target, _nvidia_upgrade_reasons and _nvidia_upgrade_place on each host.
- name: Find the hooks, and begin afresh  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    _nvidia_upgrade_hook_files: "{{ query('gpunode.provision._file_path', *(_nvidia_upgrade_hooks | select)) }}"
    _nvidia_upgrade_repartitions: false
    _nvidia_upgrade_moves_from: ""
    _nvidia_upgrade_moving: []
    _nvidia_upgrade_place: {}
    _nvidia_upgrade_waits: false
    _gpu_deferred: ""
    _gpu_jobs: []
    # This stands for a host that drops out before its preflight.
    _nvidia_upgrade_reconfigures: "{{ _nvidia_upgrade_names_settings or _gpu_allocator == 'dra' }}"

- name: Inspect the node
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: preflight

- name: Note what was seen
  ansible.builtin.set_fact:
    _nvidia_upgrade_seen: "{{ _nvidia_upgrade_answer }}"

- name: Check the partitions
  ansible.builtin.include_tasks:
    file: partition.yml
    apply:
      check_mode: true
  vars:
    _gpu_preflight: true
    _gpu_drain: planned
  when:
    - _nvidia_upgrade_wants_layout
    - _nvidia_upgrade_seen.shows_layout

- name: Check the move to another allocator
  ansible.builtin.include_tasks:
    file: survey.yml
    apply:
      check_mode: true
  vars:
    _gpu_preflight: true
  when: _gpu_allocator is truthy and 'kubernetes' in _nvidia_upgrade_seen.drains and _nvidia_upgrade_seen.workload == 'container'

- name: Note whether there are module parameters, a layout or a move to apply
  ansible.builtin.set_fact:
    _nvidia_upgrade_repartitions: "{{ _gpu_repartitioned }}"
    _nvidia_upgrade_reconfigures: "{{ _nvidia_upgrade_seen.reconfigures or _gpu_repartitioned or _nvidia_upgrade_unread or _nvidia_upgrade_moves }}"
  vars:
    _nvidia_upgrade_unread: "{{ _nvidia_upgrade_wants_layout and _nvidia_upgrade_seen.skewed and _nvidia_upgrade_seen.stage is none }}"

# A host whose failure has been rescued still counts as in the play.
- name: Join the nodes that were inspected
  ansible.builtin.group_by:
    key: _nvidia_upgrade_inspected
  changed_when: false

# One such host decides for all, or the run that finishes a rollout would give a new driver to the nodes that are done.
- name: Choose one version for each system  # noqa: run-once[task]
  ansible.builtin.set_fact:
    _nvidia_upgrade_reconfiguring: "{{ _nvidia_upgrade_such_hosts[:1] }}"
    _nvidia_upgrade_versions: "{{ _nvidia_upgrade_hosts | gpunode.provision._fleet_versions(_nvidia_upgrade_fleet, _nvidia_upgrade_such_hosts is truthy) }}"
  vars:
    _nvidia_upgrade_hosts: "{{ ansible_play_batch | select('in', groups._nvidia_upgrade_inspected) | list }}"
    _nvidia_upgrade_fleet: "{{ _nvidia_upgrade_hosts | map('extract', hostvars, '_nvidia_upgrade_seen') | list }}"
    _nvidia_upgrade_such_hosts: "{{ ansible_play_hosts_all | gpunode.provision._hosts_with(hostvars, '_nvidia_upgrade_reconfigures') }}"
  run_once: true

- name: Sum up what is pending
  ansible.builtin.set_fact:
    _nvidia_upgrade_target: "{{ _nvidia_upgrade_plan.target | string }}"
    _nvidia_upgrade_reasons: "{{ _nvidia_upgrade_plan.reasons }}"
    _nvidia_upgrade_place: >-
      {{ _nvidia_upgrade_seen | gpunode.provision._rollout_place(
           pending=_nvidia_upgrade_plan.reasons is truthy, new_version=_nvidia_upgrade_plan.new_version,
           batch_by=nvidia_upgrade_batch_by, batch=_nvidia_upgrade_batch,
           limit=nvidia_upgrade_max_draining, force=nvidia_upgrade_force | bool) }}
    nvidia_upgrade_result:
      changed: false
      changes: []
      driver_changed: false
      figures: []
      jobs: []
      pending: "{{ _nvidia_upgrade_plan.reasons }}"
      previous_version: "{{ _nvidia_upgrade_seen.version }}"
      state: "{{ 'draining' if _nvidia_upgrade_seen.draining else '' }}"
      version: "{{ _nvidia_upgrade_seen.version }}"

- name: Say what is pending
  ansible.builtin.debug:
    msg: "{{ _nvidia_upgrade_plan.message }}"

# By the end of a long roll, a repair or another upgrade could be at work under this drain.
- name: Resume a node that was left draining and has nothing pending any more
  ansible.builtin.include_tasks: resume.yml
  when: _nvidia_upgrade_seen.draining and _nvidia_upgrade_reasons is falsy and not _nvidia_upgrade_seen.left_out

- name: Refuse what is sure to fail
  when: _nvidia_upgrade_reasons is truthy
  check_mode: true
  vars:
    _gpu_preflight: "{{ not ansible_check_mode }}"
  block:
    - name: Check the node
      ansible.builtin.import_tasks: call.yml
      vars:
        _nvidia_upgrade_phase: prepare

    - name: Ask Slurm about the node
      ansible.builtin.include_tasks: wait.yml
      when: "'slurm' in _nvidia_upgrade_seen.drains and _nvidia_upgrade_seen.stage is none"

    # A real run checks this at the node's turn, by when other pods are there.
    - name: Check the drain
      ansible.builtin.include_role:
        name: gpunode.provision._common
        tasks_from: kubernetes
      vars:
        _common_outage: "{{ _nvidia_upgrade_outage }}"
        _common_state: drained
      when: ansible_check_mode and 'kubernetes' in _nvidia_upgrade_seen.drains
