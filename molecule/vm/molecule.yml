---
# One node on a real kernel, with cgroup v2 and udev, under QEMU's emulation. See docs/contributing/lab-vm.md.
platforms:
  - {name: vm, hardware: 2xt4}
provisioner:
  playbooks:
    create: create.yml
scenario:
  # Plays are slow here, so the run of `site` after the tests' reboot is the check of idempotence.
  test_sequence: [create, converge, verify, destroy]
