---
_nvidia_uninstall_layers: >-
  {{ nvidia_uninstall_layers | gpunode.provision._as_list }}
_nvidia_uninstall_cluster: >-
  {{ _gpu_changes_cluster and 'kubernetes' in _nvidia_uninstall_layers }}
