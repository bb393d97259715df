---
galaxy_info:
  author: The gpunode.provision maintainers
  description: Settings that all roles share
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
dependencies: []
