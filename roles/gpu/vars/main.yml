---
# A cluster is touched only when one was named: whatever context kubectl happens to have may be another one.
_gpu_has_cluster: "{{ (gpu_kubeconfig ~ gpu_kube_context ~ gpu_kube_host) | length > 0 }}"
_gpu_wants_kubernetes: >-
  {{ _gpu_has_cluster or nvidia_kubernetes_output_dir | default('') | length > 0 or nvidia_kubernetes_install | default(false) | bool }}
_gpu_changes_cluster: "{{ _gpu_has_cluster and nvidia_kubernetes_apply | default(true) | bool }}"
_gpu_strict_after: "{{ ['docker', 'plugin'] if _gpu_changes_cluster else ['docker'] }}"
_gpu_kube_host: "{{ gpu_kube_host or 'localhost' }}"
_gpu_kubeconfig: "{{ gpu_kubeconfig if _gpu_kube_host != 'localhost' else gpu_kubeconfig | gpunode.provision._anchored(playbook_dir) }}"
# The hosts of one cluster form a group, and the first of them in the play acts for all.
_gpu_kube_group: "_gpu_cluster_{{ [gpu_kubeconfig, gpu_kube_context, gpu_kube_host] | to_json | hash('sha256') }}"
_gpu_kube_peers: "{{ ansible_play_batch | select('in', groups[_gpu_kube_group] | default([])) | list }}"
_gpu_kube_leads: "{{ _gpu_kube_peers[:1] == [inventory_hostname] }}"
# The roles that these belong to are included only where they have something to do, so their defaults may be absent.
_gpu_is_container: "{{ _gpu_workload | default('container') == 'container' }}"
_gpu_wants_mig: "{{ [nvidia_mig_layout | default(''), nvidia_mig_config_file | default(''), nvidia_mig_config_name | default('')] is any }}"
_gpu_wants_vfio: "{{ _gpu_workload | default('') == 'vm-passthrough' or nvidia_vfio_gpus | default(none) is not none }}"
_gpu_wants_vgpu_host: >-
  {{ [nvidia_vgpu_manager_src | default(''), nvidia_vgpu_layout | default(''), nvidia_vgpu_config_file | default('')] is any }}
_gpu_wants_vgpu_guest: >-
  {{ [nvidia_vgpu_guest_src | default(''), nvidia_vgpu_guest_token | default(''), nvidia_vgpu_guest_token_file | default(''),
      nvidia_vgpu_guest_gridd | default(''), nvidia_vgpu_guest_feature_type | default(none) is not none] is any }}
_gpu_wants_vgpu: "{{ _gpu_workload | default('') == 'vm-vgpu' or (_gpu_is_container and _gpu_wants_vgpu_guest) }}"
_gpu_wants_consumers: >-
  {{ nvidia_consumers_output_dir | default('') | length > 0
     or (_gpu_has_cluster and not _gpu_is_container and nvidia_consumers_apply | default(true) | bool) }}
# These are for those who come from NVIDIA's own driver role.
_gpu_may_reboot: "{{ gpu_allow_reboot | bool and not nvidia_driver_skip_reboot | default(false) | bool }}"
_gpu_nvidia_role_names: >-
  {{ query('ansible.builtin.varnames', '^((old_)?nvidia_driver_(ubuntu_.*|rhel_.*|package_state)|epel_package|epel_repo_key)$') }}
# Those for another system may refer to facts that nobody gathered. The module refuses the marker where it matters.
_gpu_nvidia_role_values: >-
  {{ query('ansible.builtin.vars', *_gpu_nvidia_role_names, default='<undefined>')
     | map('to_json') | map('default', '"<undefined>"') | map('from_json') | list }}
_gpu_nvidia_role_variables: "{{ dict(_gpu_nvidia_role_names | zip(_gpu_nvidia_role_values)) }}"
_gpu_proxy_given: "{{ {} if gpu_proxy else proxy_env | default({}, true) }}"
_gpu_proxy_env: "{{ dict(_gpu_proxy_given.keys() | map('lower') | zip(_gpu_proxy_given.values())) }}"
_gpu_proxy: "{{ gpu_proxy or _gpu_proxy_env.https_proxy | default('') or _gpu_proxy_env.http_proxy | default('') }}"
_gpu_no_proxy: "{{ gpu_no_proxy or _gpu_proxy_env.no_proxy | default([], true) }}"
