---
_gpu_dry_run: "{{ ansible_check_mode or _gpu_preflight }}"
_gpu_expected_count: "{{ omit if gpu_expected_count is none else gpu_expected_count or 0 }}"
_gpu_is_container: "{{ _gpu_workload | default('container') == 'container' }}"

# A cluster is touched only when one was named: whatever context kubectl happens to have may be another one.
_gpu_has_cluster: "{{ (gpu_kubeconfig ~ gpu_kube_context ~ gpu_kube_host) | length > 0 }}"
_gpu_kube_host: "{{ gpu_kube_host or 'localhost' }}"
_gpu_kubeconfig: "{{ gpu_kubeconfig if _gpu_kube_host != 'localhost' else gpu_kubeconfig | gpunode.provision._controller_path(playbook_dir) }}"
# The hosts of one cluster form a group, and the first of them in the play acts for all. Each such step sets _gpu_kube_step
# and makes a group of its own just before it acts, since a host whose failure has been rescued still counts as in the play.
_gpu_kube_group: "_gpu_cluster_{{ [gpu_kubeconfig, gpu_kube_context, gpu_kube_host, _gpu_kube_step | default('')] | to_json | hash('sha256') }}"
_gpu_kube_peers: "{{ ansible_play_batch | select('in', groups[_gpu_kube_group] | default([])) | list }}"
_gpu_kube_leads: "{{ _gpu_kube_peers[:1] == [inventory_hostname] }}"

# The arguments of the steps that belong to no one role.
_gpu_workload_arguments:
  workload: "{{ gpu_workload }}"
  implied: "{{ 'vm-vgpu' if _gpu_wants_vgpu_host and not _gpu_wants_vgpu_guest else omit }}"
  keep_passed_through: "{{ _gpu_passthrough_gpus }}"
  forget_gpus: "{{ _gpu_forget_gpus }}"
  expected_count: "{{ _gpu_expected_count }}"
  allow_disruption: "{{ gpu_allow_disruption }}"
_gpu_iommu_arguments:
  kernel_args: "{{ omit if gpu_iommu_kernel_args is none else gpu_iommu_kernel_args }}"
  allow_reboot: "{{ _gpu_may_reboot }}"
  allow_disruption: "{{ gpu_allow_disruption }}"

# The rest of this file is the one place where a variable or a result of one role reaches another.
# The role that it belongs to may not be loaded, so its default may be absent.

# Which roles have something to do.
_gpu_wants_kubernetes: >-
  {{ _gpu_has_cluster or nvidia_kubernetes_output_dir | default('') | length > 0 or nvidia_kubernetes_install | default(false) | bool }}
_gpu_changes_cluster: "{{ _gpu_has_cluster and nvidia_kubernetes_apply | default(true) | bool }}"
_gpu_wants_mig: "{{ [nvidia_mig_layout | default(''), nvidia_mig_config_file | default(''), nvidia_mig_config_name | default('')] is any }}"
_gpu_wants_vgpu_host: >-
  {{ [nvidia_vgpu_manager_src | default(''), nvidia_vgpu_layout | default(''), nvidia_vgpu_config_file | default('')] is any }}
_gpu_wants_vgpu_guest: >-
  {{ [nvidia_vgpu_guest_src | default(''), nvidia_vgpu_guest_token | default(''), nvidia_vgpu_guest_token_file | default(''),
      nvidia_vgpu_guest_gridd | default(''), nvidia_vgpu_guest_feature_type | default(none) is not none] is any }}
_gpu_wants_gres: "{{ not (nvidia_consumers_slurm_install | default(none) is none) }}"
_gpu_wants_consumers: >-
  {{ nvidia_consumers_output_dir | default('') | length > 0 or _gpu_wants_gres
     or (_gpu_has_cluster and not _gpu_is_container and nvidia_consumers_apply | default(true) | bool) }}
_gpu_wants_vgpu_layout: "{{ [nvidia_vgpu_layout | default(''), nvidia_vgpu_config_file | default('')] is any }}"
_gpu_wants_module_params: "{{ nvidia_driver_module_params | default(none) not in [none, ''] }}"
_gpu_wants_pod_verification: "{{ nvidia_verify_cluster | default(true) | bool and nvidia_kubernetes_apply | default(true) | bool }}"

# Reboots.
_gpu_may_reboot: "{{ gpu_allow_reboot | bool and not nvidia_driver_skip_reboot | default(false) | bool and not _gpu_before_roll }}"
_gpu_reboot_timeout: "{{ gpu_reboot_timeout if nvidia_driver_reboot_timeout | default(none) is none else nvidia_driver_reboot_timeout }}"

# Arguments for the modules of other roles.
_gpu_driver_root: "{{ omit if nvidia_cdi_driver_root | default(none) is none else nvidia_cdi_driver_root }}"
_gpu_spec_path: "{{ omit if nvidia_cdi_spec_path | default(none) is none else nvidia_cdi_spec_path }}"
_gpu_forget_gpus: "{{ nvidia_cdi_forget_gpus | default([]) }}"
_gpu_passthrough_gpus: "{{ nvidia_vfio_gpus | default([], true) }}"
_gpu_runtimes: "{{ omit if nvidia_runtime_manage | default(none) is none else nvidia_runtime_manage | gpunode.provision._as_list }}"
_gpu_verify_handlers: "{{ nvidia_verify_handlers | default(omit) }}"
_gpu_containerd:
  config_path: "{{ omit if nvidia_runtime_containerd_config_path | default(none) is none else nvidia_runtime_containerd_config_path }}"
  executable: "{{ omit if nvidia_runtime_containerd_executable | default(none) is none else nvidia_runtime_containerd_executable }}"
_gpu_plugin:
  name: "{{ nvidia_kubernetes_plugin | default('') or omit }}"
  release: "{{ nvidia_kubernetes_release | default('') or omit }}"
  namespace: "{{ nvidia_kubernetes_namespace | default('') or omit }}"
_gpu_allocator: "{{ '' if nvidia_kubernetes_plugin | default(none) is none else 'dra' if nvidia_kubernetes_plugin == 'dra' else 'device-plugin' }}"
_gpu_layouts:
  vgpu_layout: "{{ nvidia_vgpu_layout | default(omit) }}"
  vgpu_config_name: "{{ nvidia_vgpu_config_name | default(omit) }}"
  mig_layout: "{{ nvidia_mig_layout | default(omit) }}"
  mig_config_name: "{{ nvidia_mig_config_name | default(omit) }}"
  vfio_gpus: "{{ nvidia_vfio_gpus | default(omit) }}"
  vgpu_file: "{{ nvidia_vgpu_config_file | default('', true) }}"
  mig_file: "{{ nvidia_mig_config_file | default('', true) }}"
_gpu_driver:
  flavour: "{{ nvidia_driver_flavour | default(omit) }}"
  branch: "{{ nvidia_driver_branch | default(omit) }}"
  version: "{{ nvidia_driver_version | default('') or nvidia_driver_package_version | default(omit) }}"
  source: "{{ omit if nvidia_driver_source | default(none) is none else nvidia_driver_source or 'auto' }}"
  packages: "{{ omit if nvidia_driver_packages | default(none) is none else nvidia_driver_packages | gpunode.provision._as_list }}"
  companion_packages: "{{ omit if nvidia_driver_companion_packages | default(none) is none else nvidia_driver_companion_packages }}"
  add_repository: "{{ omit if nvidia_driver_add_repos | default(none) is none else nvidia_driver_add_repos }}"
  repo_url: "{{ omit if nvidia_driver_repo_url | default(none) is none else nvidia_driver_repo_url }}"
  repo_key: "{{ omit if nvidia_driver_repo_key | default(none) is none else nvidia_driver_repo_key }}"
  repo_key_fingerprint: "{{ omit if nvidia_driver_repo_key_fingerprint | default(none) is none else nvidia_driver_repo_key_fingerprint }}"
  epel_package: "{{ omit if nvidia_driver_epel_package | default(none) is none else nvidia_driver_epel_package }}"
  pin: "{{ omit if nvidia_driver_pin | default(none) is none else nvidia_driver_pin }}"
  module_params: "{{ nvidia_driver_module_params | default(omit) }}"
  module_file: "{{ omit if nvidia_driver_module_file | default(none) is none else nvidia_driver_module_file }}"
_gpu_driver_files:
  - name: driver
    src: "{{ nvidia_driver_runfile_src | default('') }}"
    checksum: "{{ nvidia_driver_runfile_checksum | default('') }}"
    remote_src: "{{ nvidia_driver_runfile_remote_src | default(false) }}"
  - name: vgpu-manager
    src: "{{ nvidia_vgpu_manager_src | default('') }}"
    checksum: "{{ nvidia_vgpu_manager_checksum | default('') }}"
    remote_src: "{{ nvidia_vgpu_manager_remote_src | default(false) }}"
  - name: vgpu-guest
    src: "{{ nvidia_vgpu_guest_src | default('') }}"
    checksum: "{{ nvidia_vgpu_guest_checksum | default('') }}"
    remote_src: "{{ nvidia_vgpu_guest_remote_src | default(false) }}"

# What the roles that have run did, or would do.
_gpu_vgpus_change: "{{ _nvidia_vgpu_layout_result.changes | default([]) is truthy }}"
_gpu_repartitioned: "{{ nvidia_mig_result.repartitioned | default(false) or _nvidia_vgpu_layout_result.repartitioned | default(false) }}"
_gpu_restart_pending: "{{ nvidia_runtime_result.restart_required | default(false) and not nvidia_runtime_restart | default(true) | bool }}"
_gpu_planned_mig: "{{ (_gpu_planned_steps.mig | default({}) if _gpu_planned_steps is defined else nvidia_mig_result | default({})).gpus | default([]) }}"
_gpu_planned_imex: >-
  {{ none if 'imex' not in _gpu_planned_steps | default({}) or nvidia_imex_enabled | default(none) is none
     else nvidia_imex_enabled | bool }}
_gpu_planned_toolkit: >-
  {{ nvidia_toolkit_version | default('') | string
     if 'toolkit' in _gpu_planned_steps | default({}) or nvidia_toolkit_result | default({'skipped': true}) is not skipped else '' }}

_gpu_proxy_env: "{{ {} if gpu_proxy else proxy_env | default({}, true) | gpunode.provision._lowercase_keys }}"
_gpu_proxy: "{{ gpu_proxy or _gpu_proxy_env.https_proxy | default('') or _gpu_proxy_env.http_proxy | default('') }}"
_gpu_no_proxy: "{{ gpu_no_proxy or _gpu_proxy_env.no_proxy | default([], true) }}"

# The repair of a node drains it as an upgrade would, and tests it as the accept playbook would.
_gpu_drains:
  timeout: "{{ nvidia_upgrade_drain_timeout | default(600) }}"
  options: "{{ nvidia_upgrade_drain_options | default([]) }}"
  stop_vms: "{{ nvidia_upgrade_stop_vms | default(false) }}"
  slurm_host: "{{ nvidia_upgrade_slurm_host | default('') }}"
  slurm_node: "{{ nvidia_upgrade_slurm_node | default('') }}"
  drain_tasks: "{{ nvidia_upgrade_drain_tasks | default('') }}"
  return_tasks: "{{ nvidia_upgrade_return_tasks | default(none) }}"
_gpu_acceptance:
  seconds: "{{ nvidia_health_accept_seconds | default(60) }}"
  dcgm_level: "{{ nvidia_health_dcgm_level | default(0) }}"
