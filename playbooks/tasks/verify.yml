---
# Private. This import also gives its play the shared variables.
- name: Verify the GPUs
  ansible.builtin.import_role:
    name: gpunode.provision.nvidia_verify
    tasks_from: node
    public: true
  when: "'verify' in _gpu_tags"
  tags: verify
