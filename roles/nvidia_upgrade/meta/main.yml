---
galaxy_info:
  author: The gpunode.provision maintainers
  description: Change the driver or the layout of a node in service, with a rollback
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies:
  - role: gpunode.provision.gpu
