---
argument_specs:
  main:
    short_description: Prove that a container gets each GPU
    description: >-
      Starts a container for each GPU, which must see that GPU and no other, load NVML and initialise CUDA. Each GPU
      is proved, busy or failed.
    author: The gpunode.provision maintainers (@gpunode)
    options:
      nvidia_verify_handlers:
        description: Every GPU goes through the first handler, and one GPU through each of the others.
        type: list
        elements: str
        default: [nvidia-cdi, nvidia]
      nvidia_verify_timeout:
        description: Seconds that one container may take.
        type: int
        default: 120
