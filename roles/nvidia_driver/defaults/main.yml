---
nvidia_driver_flavour: auto
nvidia_driver_branch: ""
nvidia_driver_package_version: ""
nvidia_driver_packages: []
nvidia_driver_add_repos: true
nvidia_driver_repo_url: https://developer.download.nvidia.com/compute/cuda/repos
nvidia_driver_repo_key_fingerprint: ""
nvidia_driver_pin: true
nvidia_driver_persistence_mode_on: true
nvidia_driver_reboot_timeout: 1800
