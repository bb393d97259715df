---
argument_specs:
  main:
    short_description: Verify that a container gets each GPU
    description: >-
      Tries every GPU and MIG device in a container, which must see just the devices that it asked for, load NVML and
      initialise CUDA. Each GPU is proved, busy or failed. The variable C(nvidia_verify_result) has what the module
      gpu_verify returns.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_verify_handlers:
        description: Every GPU goes through the first handler, and one GPU through each of the others.
        type: list
        elements: str
        default: [nvidia-cdi, nvidia]
      nvidia_verify_timeout:
        description: >-
          Seconds that a container may take for its first device, and then for each next one. Once one device has
          answered, a silent one is given a quarter of this.
        type: int
        default: 120
      nvidia_verify_cluster:
        description: Whether to run a pod on every GPU node as well, where a cluster is named.
        type: bool
        default: true
      nvidia_verify_node_selector:
        description: >-
          A label selector for those nodes. Empty means the play's hosts and, without --limit, every other GPU node.
        type: str
        default: ""
      nvidia_verify_namespace:
        description: Where the pods run.
        type: str
        default: default
      nvidia_verify_image:
        description: An image with Python and glibc. Empty means a pinned python image from Docker Hub.
        type: str
        default: ""
      nvidia_verify_runtime_class:
        description: The pods' class. Empty means the one that the running plugin's strategy calls for.
        type: str
        default: ""
      nvidia_verify_cluster_timeout:
        description: Seconds to wait for the device plugin or the DRA driver, and then again for the pods.
        type: int
        default: 300
