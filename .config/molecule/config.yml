---
# Shared by every scenario. A platform's `system` and `hardware` are names from docs/contributing/lab.md.
prerun: false
dependency:
  name: galaxy
  enabled: false
driver:
  name: default
  options:
    managed: true
provisioner:
  name: ansible
  # Scenarios run Ansible and Python as users have them, whatever the caller has exported.
  env:
    LAB_SHORTCUTS: "no"
  playbooks:
    create: ${MOLECULE_PROJECT_DIRECTORY}/molecule/_shared/create.yml
    converge: ${MOLECULE_PROJECT_DIRECTORY}/molecule/_shared/converge.yml
    destroy: ${MOLECULE_PROJECT_DIRECTORY}/molecule/_shared/destroy.yml
verifier:
  name: testinfra
  env:
    LAB_SHORTCUTS: "no"
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
