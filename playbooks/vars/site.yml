---
# Private. What every play of site that reaches a node has.
_gpu_summary_follows: true
_nvidia_toolkit_strict_after: "{{ ['docker', 'plugin'] if _gpu_changes_cluster else ['docker'] }}"
_nvidia_verify_require_vgpus: false
# A run that began after the plan has none, and then no task has anything to do.
_gpu_tags: "{{ _gpu_plan.tags | default([]) }}"
