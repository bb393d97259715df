---
nvidia_verify_handlers: [nvidia-cdi, nvidia]
nvidia_verify_timeout: 120
nvidia_verify_cluster: true
nvidia_verify_node_selector: ""
nvidia_verify_namespace: default
nvidia_verify_image: ""
nvidia_verify_runtime_class: ""
nvidia_verify_cluster_timeout: 300

# Private. Whether the caller verifies the cluster later.
_nvidia_verify_node_only: false
# Private. A run that provisions turns this off, since a first run without a layout is how a user gets to see the types on offer.
_nvidia_verify_require_vgpus: true
