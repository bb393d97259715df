---
# Private. The summary does without this where it fails.
- name: Describe the node for the summary
  gpunode.provision._gpu_overview:
  register: _gpu_described
  failed_when: false
  ignore_unreachable: true
  when: not _gpu_failure.lost | default(false)
