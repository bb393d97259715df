---
namespace: gpunode
name: provision
version: 0.4.0
readme: README.md
authors:
  - The gpunode.provision maintainers
description: Provision NVIDIA GPU nodes and prove that a container gets its GPU
license:
  - GPL-3.0-or-later
tags: [linux, infrastructure, nvidia, gpu, containerd, cdi]
dependencies: {}
# These three are placeholders until the project has a home. Galaxy refuses a collection without a repository.
repository: https://example.com/gpunode/provision
documentation: https://example.com/gpunode/provision/docs
issues: https://example.com/gpunode/provision/issues
build_ignore:
  - .ansible
  - .ansible-lint
  - .ansible-lint-ignore
  - .cache
  - .ci
  - .config
  - .gitattributes
  - .github
  - .gitignore
  - .venv
  - "*.tar.gz"
  - "*/.terraform*"
  - changelogs/.plugin-cache.yaml
  - gpu-report
  - Makefile
  - molecule
  - pyproject.toml
  - requirements-dev.txt
  - tests
