---
# Debian's real driver packages, compiled by the real DKMS for a packaged kernel. See docs/contributing/lab.md.
platforms:
  - {name: dkms-debian12, system: debian12, hardware: v100}
  - {name: dkms-debian13, system: debian13, hardware: t4}
provisioner:
  playbooks:
    create: create.yml
    converge: converge.yml
  inventory:
    host_vars:
      # DKMS strips the debugging information anyway.
      dkms-debian12: {lab_build_environment: {KCFLAGS: -g0}}
      dkms-debian13: {lab_may_fail: true}
