---
# Private.
- name: Undo the changes to containerd
  gpunode.provision.containerd_runtime:
    state: absent
    config_path: "{{ _gpu_containerd.config_path }}"
    executable: "{{ _gpu_containerd.executable }}"
    allow_disruption: "{{ gpu_allow_disruption }}"
  register: _nvidia_uninstall_of_containerd

- name: Undo the changes to K3s or RKE2
  gpunode.provision.k3s_runtime: &nvidia_uninstall_absent
    state: absent
    allow_disruption: "{{ gpu_allow_disruption }}"
  register: _nvidia_uninstall_of_k3s
  when: _nvidia_uninstall_seen.runtimes | intersect(['k3s', 'rke2']) | length > 0

- name: Undo the changes to CRI-O
  gpunode.provision.crio_runtime: *nvidia_uninstall_absent
  register: _nvidia_uninstall_of_crio
  when: "'crio' in _nvidia_uninstall_seen.runtimes"

- name: Undo the changes to Docker
  gpunode.provision.docker_runtime: *nvidia_uninstall_absent
  register: _nvidia_uninstall_of_docker
  when: "'docker' in _nvidia_uninstall_seen.runtimes"
