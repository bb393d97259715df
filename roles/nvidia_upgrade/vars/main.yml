---
_nvidia_upgrade_rollback_source:
  name: rollback
  src: "{{ nvidia_upgrade_rollback_src }}"
  checksum: "{{ nvidia_upgrade_rollback_checksum }}"
  remote_src: "{{ nvidia_upgrade_rollback_remote_src }}"
_nvidia_upgrade_sources: "{{ _gpu_driver_files + [_nvidia_upgrade_rollback_source] }}"
_nvidia_upgrade_hooks: >-
  {{ [nvidia_upgrade_drain_tasks, nvidia_upgrade_patch_tasks, nvidia_upgrade_verify_tasks, nvidia_upgrade_return_tasks] }}
_nvidia_upgrade_names_settings: "{{ _gpu_wants_module_params or _gpu_wants_mig or _gpu_wants_vgpu_layout }}"
_nvidia_upgrade_wants_layout: >-
  {{ _nvidia_upgrade_seen.workload != 'vm-passthrough' and (_gpu_wants_mig or _nvidia_upgrade_wants_vgpus) }}
_nvidia_upgrade_wants_vgpus: "{{ _nvidia_upgrade_seen.workload == 'vm-vgpu' and _gpu_wants_vgpu_layout }}"
_nvidia_upgrade_plan: >-
  {{ _nvidia_upgrade_seen | gpunode.provision._upgrade_plan(
       _nvidia_upgrade_versions, _nvidia_upgrade_reconfiguring, _nvidia_upgrade_repartitions, _nvidia_upgrade_moves_from) }}
_nvidia_upgrade_moves: "{{ _nvidia_upgrade_moves_from is truthy or (_gpu_allocator is truthy and _nvidia_upgrade_seen.stage == 'moving') }}"
_nvidia_upgrade_move_group: "{{ _gpu_kube_group }}_{{ _gpu_allocator | hash('sha256') }}"
_nvidia_upgrade_move_peers: "{{ ansible_play_batch | select('in', groups[_nvidia_upgrade_move_group]) | list }}"
_nvidia_upgrade_found: "{{ hostvars[_nvidia_upgrade_surveyor]._nvidia_upgrade_survey | default({}) }}"
_nvidia_upgrade_goes_to: "{{ _nvidia_upgrade_begun.move.origin if _nvidia_upgrade_failure else _nvidia_upgrade_begun.move.target }}"
_nvidia_upgrade_error: >-
  The task '{{ ansible_failed_task.name | default('') }}' failed.
  {{ 'no_log hides why.' if ansible_failed_task.no_log | default(false) else ansible_failed_result.msg | default('') }}
_nvidia_upgrade_batch: "{{ lookup('ansible.builtin.vars', nvidia_upgrade_batch_by, default='') if nvidia_upgrade_batch_by else '' }}"
_nvidia_upgrade_choice: "{{ _nvidia_upgrade_chosen[inventory_hostname] | default({'drains': false, 'refusal': ''}) }}"
_nvidia_upgrade_outage:
  purpose: upgrade
  job_timeout: "{{ 0 if _nvidia_upgrade_place.may_wait else nvidia_upgrade_drain_timeout }}"
  turn: "{{ _nvidia_upgrade_begun.turn | default('', true) }}"
  drains: "{{ _nvidia_upgrade_begun.drains | default([]) }}"
  hostname: "{{ _nvidia_upgrade_seen.hostname }}"
  workload: "{{ _nvidia_upgrade_seen.workload }}"
  pods: "{{ _nvidia_upgrade_answer.pods | default([]) }}"
  same_layout: >-
    {{ _nvidia_upgrade_failure | default('') is truthy
       or not (_nvidia_upgrade_begun.repartitions | default(false) or _nvidia_upgrade_begun.move | default(none) or _gpu_repartitioned) }}
