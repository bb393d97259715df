---
- name: Edit the runtime's config, and nothing else
  hosts: gpu_nodes
  become: true
  gather_facts: false
  roles:
    - gpunode.provision.nvidia_runtime
