---
argument_specs:
  main:
    short_description: Set up a vGPU host and its vGPUs, or license a guest
    description: >-
      On a host it sets up the IOMMU, the vGPU manager, the virtual functions and the vGPUs. Where a guest variable is
      set and the workload is not vm-vgpu, it installs and licenses the guest driver instead. The variable
      C(nvidia_vgpu_result) has what the modules vgpu_manager and vgpu return, or vgpu_guest. The role notifies the
      handler topic C(nvidia_driver_changed) when it has installed, rebuilt or newly loaded a driver.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_vgpu_layout:
        description: >-
          A list of entries with C(gpus) and C(types), as the vgpu module takes it. Empty leaves the GPUs as they are.
        type: raw
        default: []
      nvidia_vgpu_config_file:
        description: A vgpu-device-manager config file on the controller, in place of the layout.
        type: str
        default: ""
      nvidia_vgpu_config_name:
        description: Which config of that file to use. Empty means the only one, or the one named C(default).
        type: str
        default: ""
      nvidia_vgpu_take_over:
        description: Whether to replace mdevctl or mig-parted where it would undo the layout.
        type: bool
        default: false
      nvidia_vgpu_kubevirt_has_gate:
        description: >-
          Whether the KubeVirt that runs on the node has the feature gate DisableMDEVConfiguration, without which it
          deletes mdevs. It counts only where no cluster is named, or its KubeVirt may not be read.
        type: bool
        default: false
      nvidia_vgpu_manager_src:
        description: >-
          The vGPU manager's C(.run), C(.deb) or C(.rpm). It is a file on the controller, beside your playbook or in the
          working folder, or an HTTP or HTTPS URL that the node fetches. Unset adopts the installed one.
        type: str
        default: ""
        no_log: true
      nvidia_vgpu_manager_remote_src:
        description: >-
          Whether O(nvidia_vgpu_manager_src) is an absolute path on the node.
        type: bool
        default: false
      nvidia_vgpu_manager_checksum:
        description: >-
          The file's SHA-256 checksum, with or without C(sha256:), in upper or lower case. It is required with
          O(nvidia_vgpu_manager_src).
        type: str
        default: ""
      nvidia_vgpu_guest_src:
        description: >-
          The guest driver's C(.run), C(.deb) or C(.rpm). It is a file on the controller, beside your playbook or in the
          working folder, or an HTTP or HTTPS URL that the node fetches. Unset adopts the installed one.
        type: str
        default: ""
        no_log: true
      nvidia_vgpu_guest_remote_src:
        description: >-
          Whether O(nvidia_vgpu_guest_src) is an absolute path on the node.
        type: bool
        default: false
      nvidia_vgpu_guest_checksum:
        description: >-
          The file's SHA-256 checksum, with or without C(sha256:), in upper or lower case. It is required with
          O(nvidia_vgpu_guest_src).
        type: str
        default: ""
      nvidia_vgpu_guest_token:
        description: >-
          The text of the client configuration token, at most 64 KiB. It is a secret, so keep it in Vault.
        type: str
        no_log: true
        default: ""
      nvidia_vgpu_guest_token_file:
        description: The token as a file on the controller, which Vault may have encrypted.
        type: str
        default: ""
      nvidia_vgpu_guest_feature_type:
        description: >-
          C(FeatureType) in C(gridd.conf). V(0) is unlicensed, V(1) vGPU, V(2) RTX Virtual Workstation and V(4) Virtual
          Compute Server. Unset keeps the node's, but with a token a missing one becomes V(1), and so does V(0) with the
          first token.
        type: raw
        default: null
      nvidia_vgpu_guest_gridd:
        description: >-
          Further settings of C(/etc/nvidia/gridd.conf). V(null) removes one. Other lines and comments are kept.
        type: dict
        default: {}
      nvidia_vgpu_guest_license_timeout:
        description: How many seconds to wait for the licence. V(0) does not wait.
        type: int
        default: 300
