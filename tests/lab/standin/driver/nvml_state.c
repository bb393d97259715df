/* NVML's calls for the state of a sound, idle data center GPU. */
#include <string.h>

#include "nvml.h"

enum { TESLA = 2, NVIDIA = 14 };
enum { FABRIC_IN_PROGRESS = 2, FABRIC_COMPLETED = 3 };

struct fabric {
    unsigned char cluster[16];
    unsigned status, clique;
    unsigned char state;
};
/* Version 2 ends before `summary`. */
struct versioned_fabric {
    unsigned version;
    struct fabric fabric;
    unsigned health;
    unsigned char summary;
};
enum { FABRIC_V2 = 2 << 24 | 36, FABRIC_V3 = 3 << 24 | 40 };

EXPORT int nvmlDeviceGetBrand(handle gpu, unsigned *brand)
{
    REQUIRE_GPU(gpu);
    *brand = strncmp(gpu->name, "Tesla", 5) ? NVIDIA : TESLA;
    return SUCCESS;
}

static int is_off(handle gpu, unsigned *mode)
{
    REQUIRE_GPU(gpu);
    *mode = 0;
    return SUCCESS;
}
ALIAS(nvmlDeviceGetComputeMode, is_off);
ALIAS(nvmlDeviceGetAccountingMode, is_off);

/* The board is cooled by its chassis, and its memory is no NUMA node. */
static int has_none(handle gpu, unsigned *value)
{
    REQUIRE_GPU(gpu);
    return NOT_SUPPORTED;
}
ALIAS(nvmlDeviceGetFanSpeed, has_none);
ALIAS(nvmlDeviceGetNumaNodeId, has_none);

/* From Hopper on, a GPU behind NVSwitches registers with the fabric manager. Any other answers with zeros. */
EXPORT int nvmlDeviceGetGpuFabricInfo(handle gpu, struct fabric *info)
{
    REQUIRE_GPU(gpu);
    memset(info, 0, sizeof *info);
    if (kernel.needs_fabric && gpu->capability_major >= 9)
        info->state = daemon_runs("nvidia-fabricmanager") ? FABRIC_COMPLETED : FABRIC_IN_PROGRESS;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetGpuFabricInfoV(handle gpu, struct versioned_fabric *info)
{
    REQUIRE_GPU(gpu);
    REQUIRE(info->version == FABRIC_V2 || info->version == FABRIC_V3, ARGUMENT_VERSION_MISMATCH);
    info->health = 0;
    if (info->version == FABRIC_V3)
        info->summary = 0;
    return nvmlDeviceGetGpuFabricInfo(gpu, &info->fabric);
}
