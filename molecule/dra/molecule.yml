---
# Two workers of a real control plane start on the device plugin, and the tests move them to the DRA driver.
platforms:
  - {name: dra}
  - {name: dra1, system: debian13, hardware: 2xt4}
  - {name: dra2, system: ubuntu2404, hardware: 2xt4, node_name: second.example}
provisioner:
  playbooks:
    create: ${MOLECULE_PROJECT_DIRECTORY}/molecule/_shared/create_cluster.yml
    destroy: ${MOLECULE_PROJECT_DIRECTORY}/molecule/_shared/destroy_cluster.yml
  inventory:
    group_vars:
      gpu_nodes:
        gpu_kube_host: dra
        gpu_serial: 2
        nvidia_driver_package_version: "580.142"
        nvidia_kubernetes_install: true
        nvidia_kubernetes_chart: /srv/lab/charts/nvidia-device-plugin
        nvidia_verify_cluster: false
scenario:
  # The scenario `kubernetes` repeats `site`.
  test_sequence: [create, converge, verify, destroy]
