---
# Every way of dividing a GPU or handing it over, in one run of `site`.
platforms:
  - {name: report, system: debian12, hardware: a100}
  - {name: vendor-vfio, system: ubuntu2404, hardware: l40s}
  - {name: turing, system: ubuntu2204, hardware: t4}
  - {name: mig-backed, system: debian13, hardware: a100-h100}
  - {name: mig-containers, system: ubuntu2404, hardware: a100-h100}
  - {name: passthrough, system: debian13, hardware: passthrough}
provisioner:
  playbooks:
    prepare: prepare.yml
    converge: converge.yml
  inventory:
    group_vars:
      gpu_nodes:
        gpu_serial: 100%
        nvidia_consumers_output_dir: ${MOLECULE_EPHEMERAL_DIRECTORY}/consumers
    host_vars:
      # Only the layout: the manager is there already.
      report:
        nvidia_vgpu_layout:
          - types: {A100X-4C: 10}
      vendor-vfio:
        lab_manager: NVIDIA-Linux-x86_64-580.95.02-vgpu-kvm.run
        nvidia_vgpu_manager_src: ${MOLECULE_EPHEMERAL_DIRECTORY}/manager.run
        nvidia_vgpu_layout:
          - types: {L40S-12Q: 2, L40S-24Q: 1}
      turing:
        gpu_workload: vm-vgpu
        lab_manager: nvidia-vgpu-ubuntu-580_580.95.02_amd64.deb
        nvidia_vgpu_manager_src: /srv/lab/vgpu/{{ lab_manager }}
        nvidia_vgpu_manager_remote_src: true
        nvidia_vgpu_config_file: ${MOLECULE_SCENARIO_DIRECTORY}/files/vgpu-device-manager.yaml
        nvidia_vgpu_config_name: small
      mig-backed:
        lab_manager: nvidia-vgpu-ubuntu-580_580.95.02_amd64.deb
        nvidia_vgpu_manager_src: /srv/lab/vgpu/{{ lab_manager }}
        nvidia_vgpu_manager_remote_src: true
        nvidia_vgpu_layout:
          - gpus: [0]
            types: {A100X-1-5C: 2, A100X-2-10C: 1, A100X-3-20C: 1}
          - gpus: ["0000:0f:00.0"]
            types: {H100XM-3-40C: 2}
      mig-containers:
        nvidia_mig_layout:
          - gpus: [0]
            profiles: {1g.5gb: 2, 2g.10gb: 1, 3g.20gb: 1}
          - device_filter: "0x233010DE"
            profiles: {3g.40gb: 2}
      passthrough:
        gpu_workload: vm-passthrough
        nvidia_vfio_gpus: ["0000:07:00.0", "0000:0f:00.0"]
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
