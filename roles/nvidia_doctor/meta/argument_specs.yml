---
argument_specs:
  main:
    short_description: Find the root cause of a GPU fault
    description: >-
      Examines a node from the PCI bus to the container runtime and, where a cluster is named, compares it with the
      RuntimeClasses and the device plugin or DRA driver. It changes nothing. The variable C(nvidia_doctor_result) has
      status, summary and lines.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_doctor_timeout:
        description: Seconds that NVML or the CDI specs may take. A node's examination ends after three times as long.
        type: int
        default: 15
      nvidia_doctor_driver_root:
        description: Where the driver's files are. Empty means that it is found.
        type: str
        default: ""
      nvidia_doctor_fail_on:
        description: What fails a host. V(error) includes one that is unreachable or not fully checked.
        type: str
        choices: [error, warning, never]
        default: error
      nvidia_doctor_bundle_dir:
        description: A folder on the controller that gets a support bundle from each node. Empty means none.
        type: str
        default: ""
