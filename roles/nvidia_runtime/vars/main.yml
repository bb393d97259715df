---
_nvidia_runtime_handlers:
  - name: nvidia
  - name: nvidia-cdi
    container_annotations: "{{ ['cdi.k8s.io/*'] if gpu_device_list_strategy | default('auto') == 'cdi-annotations' else omit }}"

# The task file for each name in containerd_runtime's `runtimes`.
_nvidia_runtime_files:
  k3s: k3s.yml
  rke2: k3s.yml
  k0s: snippet.yml
  microk8s: snippet.yml
  eks: snippet.yml
  kubespray: snippet.yml
  openshift: snippet.yml
  crio: crio.yml
  docker: docker.yml
  podman: podman.yml

# A program that owns containerd's config counts wherever containerd does.
_nvidia_runtime_chosen: >-
  {{ _nvidia_runtime_settings.manage + _nvidia_runtime_of_containerd.runtimes | default([])
     | reject('in', ['crio', 'docker', 'k3s', 'podman', 'rke2'] if _nvidia_runtime_settings.manage else []) | list }}
