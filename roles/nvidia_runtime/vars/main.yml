---
_nvidia_runtime_handlers:
  - name: nvidia
  - name: nvidia-cdi
    container_annotations: "{{ ['cdi.k8s.io/*'] if gpu_device_list_strategy == 'cdi-annotations' else omit }}"

# The result of each task file that has run.
_nvidia_runtime_results:
  - "{{ _nvidia_runtime_of_containerd }}"
  - "{{ _nvidia_runtime_of_crio | default({}) }}"
  # Only its changes count. A Docker that awaits its restart gives GPUs through its runtimes, so the node can still be verified.
  - changes: "{{ _nvidia_runtime_of_docker.changes | default([]) }}"
  - "{{ _nvidia_runtime_of_k3s | default({}) }}"
  - "{{ _nvidia_runtime_of_owner | default({}) }}"
  - "{{ _nvidia_runtime_of_podman | default({}) }}"
  - "{{ _nvidia_runtime_of_settings }}"
