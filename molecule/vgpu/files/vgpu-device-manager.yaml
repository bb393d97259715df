---
version: v1
vgpu-configs:
  default:
    - devices: all
      vgpu-devices:
        T4-16Q: 1
  small:
    - device-filter: "0x20B010DE"
      devices: all
      vgpu-devices:
        A100X-4C: 10
    - device-filter: "0x1EB810DE"
      devices: all
      vgpu-devices:
        T4-4Q: 4
