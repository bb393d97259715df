---
# The roles that these belong to are not loaded, so their defaults are absent.
_nvidia_upgrade_sources:
  - name: driver
    src: "{{ nvidia_driver_runfile_src | default('') }}"
    checksum: "{{ nvidia_driver_runfile_checksum | default('') }}"
    remote: "{{ nvidia_driver_runfile_remote_src | default(false) }}"
  - name: vgpu-manager
    src: "{{ nvidia_vgpu_manager_src | default('') }}"
    checksum: "{{ nvidia_vgpu_manager_checksum | default('') }}"
    remote: "{{ nvidia_vgpu_manager_remote_src | default(false) }}"
  - name: vgpu-guest
    src: "{{ nvidia_vgpu_guest_src | default('') }}"
    checksum: "{{ nvidia_vgpu_guest_checksum | default('') }}"
    remote: "{{ nvidia_vgpu_guest_remote_src | default(false) }}"
  - name: rollback
    src: "{{ nvidia_upgrade_rollback_src }}"
    checksum: "{{ nvidia_upgrade_rollback_checksum }}"
    remote: "{{ nvidia_upgrade_rollback_remote_src }}"
_nvidia_upgrade_hooks: >-
  {{ [nvidia_upgrade_drain_tasks, nvidia_upgrade_patch_tasks, nvidia_upgrade_verify_tasks, nvidia_upgrade_return_tasks] }}
_nvidia_upgrade_names_settings: >-
  {{ nvidia_driver_module_params | default(none) not in [none, ''] or _gpu_wants_mig or _nvidia_upgrade_names_vgpus }}
_nvidia_upgrade_names_vgpus: "{{ [nvidia_vgpu_layout | default(''), nvidia_vgpu_config_file | default('')] is any }}"
_nvidia_upgrade_wants_layout: >-
  {{ _nvidia_upgrade_seen.workload != 'vm-passthrough' and (_gpu_wants_mig or _nvidia_upgrade_wants_vgpus) }}
_nvidia_upgrade_wants_vgpus: "{{ _nvidia_upgrade_seen.workload == 'vm-vgpu' and _nvidia_upgrade_names_vgpus }}"
_nvidia_upgrade_divided: "{{ _nvidia_mig_result.repartitioned | default(false) or _nvidia_vgpu_result.repartitioned | default(false) }}"
_nvidia_upgrade_pending: >-
  {{ _nvidia_upgrade_seen | gpunode.provision._pending(_nvidia_upgrade_versions, _nvidia_upgrade_reconfiguring, _nvidia_upgrade_repartitions) }}
_nvidia_upgrade_error: >-
  {{ ansible_failed_task.name | default('A task') }}:
  {{ 'it failed under no_log.' if ansible_failed_task.no_log | default(false) else ansible_failed_result.msg | default('it failed.') }}
