---
# Private. For a rescue. Later plays leave the host out, and summary.yml fails it.
- name: Keep the failure for the summary
  ansible.builtin.set_fact:
    _gpu_failure: "{{ ansible_failed_result | default({}) | gpunode.provision._failure(ansible_failed_task | default({})) }}"
