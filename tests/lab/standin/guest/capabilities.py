"""How the driver numbers the capability devices of MIG instances."""

GPU_INSTANCES = 15
COMPUTE_INSTANCES = 8


def cap_minor(gpu_minor, gi, ci=None):
    first = 3 + (gpu_minor * GPU_INSTANCES + gi) * (COMPUTE_INSTANCES + 1)
    return first if ci is None else first + 1 + ci


def mig_minors(gpu_minors):
    """The lines of /proc/driver/nvidia-caps/mig-minors."""
    yield "config 1"
    yield "monitor 2"
    for minor in sorted(gpu_minors):
        for gi in range(GPU_INSTANCES):
            yield f"gpu{minor}/gi{gi}/access {cap_minor(minor, gi)}"
            for ci in range(COMPUTE_INSTANCES):
                yield f"gpu{minor}/gi{gi}/ci{ci}/access {cap_minor(minor, gi, ci)}"
