---
gke_cos_pool: ""
gke_cos_state: present
gke_cos_plugin: null
gke_cos_install: false
gke_cos_chart: null
gke_cos_chart_version: null
gke_cos_release: null
gke_cos_namespace: null
gke_cos_values: null
gke_cos_take_over: null
gke_cos_output_dir: ""
gke_cos_driver: null
gke_cos_driver_version: null
gke_cos_images: null
gke_cos_mig_strategy: auto
gke_cos_sharing: null
gke_cos_replicas: null
gke_cos_rename_shared: null
gke_cos_allow_empty: false
gke_cos_timeout: 900
gke_cos_verify: auto

# Private. The playbook uninstall sets this.
_gke_cos_uninstall: false
