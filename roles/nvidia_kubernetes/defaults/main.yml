---
nvidia_kubernetes_apply: true
nvidia_kubernetes_output_dir: ""
nvidia_kubernetes_plugin: null
nvidia_kubernetes_install: false
nvidia_kubernetes_chart: null
nvidia_kubernetes_chart_version: null
nvidia_kubernetes_release: null
nvidia_kubernetes_namespace: null
nvidia_kubernetes_values: null
nvidia_kubernetes_take_over: false
nvidia_kubernetes_mig_strategy: auto
nvidia_kubernetes_sharing: null
nvidia_kubernetes_replicas: null
nvidia_kubernetes_rename_shared: null
nvidia_kubernetes_discover_labels: null
nvidia_kubernetes_labels: null
nvidia_kubernetes_taints: null

# Private. Whether the caller makes the nodes strict afterwards.
_nvidia_kubernetes_strict_planned: false
# Private. Whether the caller goes on to move the nodes to nvidia_kubernetes_plugin.
_nvidia_kubernetes_moving: false
