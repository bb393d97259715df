---
# Private. Leaves _nvidia_upgrade_seen, _nvidia_upgrade_target and _nvidia_upgrade_reasons on each host.
- name: Find the hooks, and begin afresh
  ansible.builtin.set_fact:
    _nvidia_upgrade_hook_files: "{{ query('gpunode.provision._located', *(_nvidia_upgrade_hooks | select)) }}"
    _nvidia_upgrade_files: []
    _nvidia_upgrade_repartitions: false
    _nvidia_upgrade_deferred: ""
    # This stands for a host that drops out before it has been looked at.
    _nvidia_upgrade_reconfigures: "{{ _nvidia_upgrade_names_settings }}"

- name: Read the drivers that come as files
  ansible.builtin.set_fact:
    _nvidia_upgrade_files: "{{ _nvidia_upgrade_files + [{'name': item, 'checksum': _nvidia_upgrade_source.checksum} | combine(_nvidia_upgrade_where)] }}"
  vars:
    _nvidia_upgrade_source: "{{ _nvidia_upgrade_sources | selectattr('name', 'eq', item) | first }}"
    _nvidia_upgrade_where: >-
      {{ {'src': _nvidia_upgrade_source.src} if '://' in _nvidia_upgrade_source.src or _nvidia_upgrade_source.remote | bool
         else {'preview': lookup('gpunode.provision._preview', lookup('gpunode.provision._located', _nvidia_upgrade_source.src))} }}
  loop: "{{ _nvidia_upgrade_sources | selectattr('src') | map(attribute='name') | list }}"
  # A URL may hold a token.
  no_log: "{{ _nvidia_upgrade_sources | selectattr('src', 'search', '://') | list is truthy }}"

- name: Look at the node
  ansible.builtin.import_tasks: call.yml
  vars:
    _nvidia_upgrade_phase: look

- name: Note what was seen
  ansible.builtin.set_fact:
    _nvidia_upgrade_seen: "{{ _nvidia_upgrade_result }}"

- name: Look at how the GPUs are divided
  ansible.builtin.include_tasks:
    file: divide.yml
    apply:
      check_mode: true
  vars:
    _gpu_looking: true
    _gpu_drains_later: true
  when:
    - _nvidia_upgrade_wants_layout
    - _nvidia_upgrade_seen.shows_layout

- name: Note whether there are module parameters or a layout to apply
  ansible.builtin.set_fact:
    _nvidia_upgrade_repartitions: "{{ _nvidia_upgrade_divided }}"
    _nvidia_upgrade_reconfigures: "{{ _nvidia_upgrade_seen.reconfigures or _nvidia_upgrade_divided or _nvidia_upgrade_unread }}"
  vars:
    _nvidia_upgrade_unread: "{{ _nvidia_upgrade_wants_layout and _nvidia_upgrade_seen.skewed and _nvidia_upgrade_seen.stage is none }}"

# One such host decides for all, or the run that finishes a rollout would give a new driver to the nodes that are done.
- name: Choose one version for each system  # noqa: run-once[task]
  ansible.builtin.set_fact:
    _nvidia_upgrade_reconfiguring: "{{ _nvidia_upgrade_such_hosts[:1] }}"
    _nvidia_upgrade_versions: "{{ _nvidia_upgrade_fleet | gpunode.provision._agreed(_nvidia_upgrade_such_hosts is truthy) }}"
  vars:
    _nvidia_upgrade_fleet: "{{ dict(ansible_play_batch | zip(ansible_play_batch | map('extract', hostvars, '_nvidia_upgrade_seen'))) }}"
    _nvidia_upgrade_flags: "{{ ansible_play_hosts_all | map('extract', hostvars, '_nvidia_upgrade_reconfigures') | map('default', false) | list }}"
    _nvidia_upgrade_such_hosts: "{{ ansible_play_hosts_all | zip(_nvidia_upgrade_flags) | selectattr(1) | map('first') | list }}"
  run_once: true

- name: Sum up what is pending
  ansible.builtin.set_fact:
    _nvidia_upgrade_target: "{{ _nvidia_upgrade_pending.target | string }}"
    _nvidia_upgrade_reasons: "{{ _nvidia_upgrade_pending.reasons }}"

- name: Say what is pending
  ansible.builtin.debug:
    msg: "{{ _nvidia_upgrade_pending.message }}"

- name: Refuse what is sure to fail
  when: _nvidia_upgrade_reasons is truthy
  check_mode: true
  vars:
    _gpu_looking: "{{ not ansible_check_mode }}"
  block:
    - name: Check the node
      ansible.builtin.import_tasks: call.yml
      vars:
        _nvidia_upgrade_phase: prepare

    - name: Check that Slurm knows the node
      ansible.builtin.include_tasks: slurm.yml
      vars:
        _nvidia_upgrade_state: drained
      when: "'slurm' in _nvidia_upgrade_seen.drains and _nvidia_upgrade_seen.stage is none"

    # A real run checks this at the node's turn, by when other pods are there.
    - name: Check the drain
      ansible.builtin.include_tasks: kubernetes.yml
      vars:
        _nvidia_upgrade_state: drained
      when: ansible_check_mode and 'kubernetes' in _nvidia_upgrade_seen.drains
