---
# Private.
- name: Restore what the node had
  block:
    - name: Start what was stopped
      ansible.builtin.include_tasks: call.yml
      vars:
        _nvidia_upgrade_phase: start
      when: _nvidia_upgrade_stage == 'stopped'

    - name: Keep the node out of service, and roll it back
      ansible.builtin.include_tasks: "{{ _nvidia_upgrade_step }}"
      loop: [drain.yml, "{{ 'move.yml' if _nvidia_upgrade_stage == 'moving' else 'change.yml' }}"]
      loop_control:
        loop_var: _nvidia_upgrade_step
      when: _nvidia_upgrade_stage in ['switched', 'moving']
  rescue:
    - name: Say that the rollback failed too
      ansible.builtin.fail:
        msg: >-
          The upgrade failed, and so did the rollback, so the node stays out of service. Fix it and run again,
          or ask for another version. The rollback: {{ _nvidia_upgrade_error }} The upgrade: {{ _nvidia_upgrade_failure }}
