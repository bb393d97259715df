---
nvidia_vgpu_layout: []
nvidia_vgpu_config_file: ""
nvidia_vgpu_config_name: ""
nvidia_vgpu_take_over: false
nvidia_vgpu_kubevirt_has_gate: false
nvidia_vgpu_manager_src: ""
nvidia_vgpu_manager_remote_src: false
nvidia_vgpu_manager_checksum: ""
nvidia_vgpu_guest_src: ""
nvidia_vgpu_guest_remote_src: false
nvidia_vgpu_guest_checksum: ""
nvidia_vgpu_guest_token: ""
nvidia_vgpu_guest_token_file: ""
nvidia_vgpu_guest_feature_type: null
nvidia_vgpu_guest_gridd: {}
nvidia_vgpu_guest_license_timeout: 300
