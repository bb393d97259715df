---
# Groups outlast a play, so each report of a run has one of its own.
_nvidia_report_play: "{{ ansible_play_hosts_all | sort | join(' ') | hash('sha256') }}"
_nvidia_report_group: "_gpu_report_{{ _nvidia_report_play }}_{{ _nvidia_report_plays.count(_nvidia_report_play) }}"
_nvidia_report_done: "{{ groups[_nvidia_report_group] }}"
