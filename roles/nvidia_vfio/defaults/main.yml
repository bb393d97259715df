---
nvidia_vfio_gpus: null
nvidia_vfio_leave_nvswitches: null
