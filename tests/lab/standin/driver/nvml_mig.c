/* NVML's MIG calls. A MIG device's handle also serves as the handle of its compute instance. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "nvml.h"

enum { MAX_MIG_DEVICES = 7, GI_PROFILES = 17 };

typedef const struct instance *gi_handle;

struct placement {
    unsigned start, size;
};
struct attributes {
    unsigned multiprocessors, engines[5], gi_slices, ci_slices;
    unsigned long long memory_mib;
};
struct gi_info {
    handle gpu;
    unsigned id, profile_id;
    struct placement placement;
};
struct ci_info {
    handle gpu;
    gi_handle instance;
    unsigned id, profile_id;
    struct placement placement;
};
struct gi_profile {
    unsigned id, peer_to_peer, slices, count, multiprocessors, engines[5];
    unsigned long long memory_mib;
};
struct gi_profile_v2 {
    unsigned version, id, peer_to_peer, slices, count, multiprocessors, engines[5];
    unsigned long long memory_mib;
    char name[96];
};
struct ci_profile {
    unsigned id, slices, count, multiprocessors, engines[5];
};
struct ci_profile_v2 {
    unsigned version;
    struct ci_profile plain;
    char name[96];
};

#define EACH_INSTANCE(each, owner)                                                                   \
    for (gi_handle each = kernel.instances; each < kernel.instances + kernel.instance_count; each++) \
        if (each->present && each->gpu == owner)
#define EACH_COMPUTE(each, instance) \
    EACH(each)                       \
        if (each->parent == instance->gpu && each->gi == instance->id)
#define REQUIRE_ROOT() REQUIRE(geteuid() == 0, NO_PERMISSION)
#define REQUIRE_MODE(gpu)     \
    REQUIRE_CURRENT_GPU(gpu); \
    REQUIRE(gpu->mig_mode == 1, NOT_SUPPORTED)
#define REQUIRE_PROFILES(gpu) \
    REQUIRE_CURRENT_GPU(gpu); \
    REQUIRE(gpu->mig_mode == 1 || (gpu->mig_mode == 0 && !kernel.profiles_need_mode), NOT_SUPPORTED)
#define REQUIRE_INSTANCE(instance) \
    ENTER();                       \
    refresh();                     \
    REQUIRE(instance && instance->present, INVALID_ARGUMENT)

/* The mode */

EXPORT int nvmlDeviceGetMigMode(handle gpu, unsigned *current, unsigned *pending)
{
    REQUIRE_CURRENT_GPU(gpu);
    REQUIRE(gpu->mig_mode >= 0, NOT_SUPPORTED);
    *current = gpu->mig_mode;
    *pending = gpu->mig_pending;
    return SUCCESS;
}

EXPORT int nvmlDeviceSetMigMode(handle gpu, unsigned mode, unsigned *activation)
{
    REQUIRE_GPU(gpu);
    REQUIRE(gpu->mig_mode >= 0, NOT_SUPPORTED);
    REQUIRE(mode <= 1 && activation, INVALID_ARGUMENT);
    return request(activation, "set_mode %s %u", gpu->uuid, mode);
}

/* MIG devices */

EXPORT int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count)
{
    REQUIRE_CURRENT_GPU(device);
    *count = device->mig_mode == 1 ? MAX_MIG_DEVICES : 0;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetMigDeviceHandleByIndex(handle gpu, unsigned index, handle *result)
{
    REQUIRE_CURRENT_GPU(gpu);
    REQUIRE(gpu->mig_mode >= 0, NOT_SUPPORTED);
    REQUIRE(index < MAX_MIG_DEVICES, INVALID_ARGUMENT);
    EACH(device)
        if (device->parent == gpu && device->index == index)
            return give(device, result);
    return NOT_FOUND;
}

EXPORT int nvmlDeviceIsMigDeviceHandle(handle device, unsigned *answer)
{
    REQUIRE_DEVICE(device);
    *answer = device->parent != NULL;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle device, handle *result)
{
    REQUIRE_MIG(device);
    return give(device->parent, result);
}

EXPORT int nvmlDeviceGetGpuInstanceId(handle device, unsigned *id)
{
    REQUIRE_MIG(device);
    *id = device->gi;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetComputeInstanceId(handle device, unsigned *id)
{
    REQUIRE_MIG(device);
    *id = device->ci;
    return SUCCESS;
}

/* GPU instance profiles */

static const struct profile *profile_with(handle gpu, int by_id, unsigned number)
{
    for (const struct profile *each = kernel.profiles; each < kernel.profiles + kernel.profile_count; each++)
        if (each->gpu == gpu && (by_id ? each->id : each->index) == number)
            return each;
    return NULL;
}

static int describe(handle gpu, int by_id, unsigned number, struct gi_profile_v2 *info)
{
    REQUIRE_PROFILES(gpu);
    REQUIRE_VERSION(info, 2);
    const struct profile *found = profile_with(gpu, by_id, number);
    REQUIRE(found, by_id || number >= GI_PROFILES ? INVALID_ARGUMENT : NOT_SUPPORTED);
    *info = (struct gi_profile_v2){
        info->version, found->id, 0, found->slices, found->count, found->multiprocessors, {0}, found->memory_mib,
    };
    snprintf(info->name, sizeof info->name, "MIG %s", found->name);
    return SUCCESS;
}

EXPORT int nvmlDeviceGetGpuInstanceProfileInfoV(handle gpu, unsigned index, struct gi_profile_v2 *info)
{
    return describe(gpu, 0, index, info);
}

EXPORT int nvmlDeviceGetGpuInstanceProfileInfoByIdV(handle gpu, unsigned id, struct gi_profile_v2 *info)
{
    return describe(gpu, 1, id, info);
}

EXPORT int nvmlDeviceGetGpuInstanceProfileInfo(handle gpu, unsigned index, struct gi_profile *info)
{
    struct gi_profile_v2 full = {2 << 24 | sizeof full};
    int result = describe(gpu, 0, index, &full);
    *info = (struct gi_profile){full.id, 0, full.slices, full.count, full.multiprocessors, {0}, full.memory_mib};
    return result;
}

EXPORT int nvmlDeviceGetGpuInstancePossiblePlacements_v2(handle gpu, unsigned id, struct placement *list, unsigned *count)
{
    REQUIRE_PROFILES(gpu);
    const struct profile *profile = profile_with(gpu, 1, id);
    REQUIRE(profile && count, INVALID_ARGUMENT);
    *count = profile->start_count;
    for (unsigned i = 0; list && i < *count; i++)
        list[i] = (struct placement){profile->starts[i], profile->size};
    return SUCCESS;
}

EXPORT int nvmlDeviceGetGpuInstanceRemainingCapacity(handle gpu, unsigned id, unsigned *count)
{
    REQUIRE_MODE(gpu);
    REQUIRE_ROOT();
    const struct profile *profile = profile_with(gpu, 1, id);
    REQUIRE(profile, INVALID_ARGUMENT);
    *count = profile->remaining;
    return SUCCESS;
}

/* GPU instances */

EXPORT int nvmlDeviceGetGpuInstanceById(handle gpu, unsigned id, gi_handle *result)
{
    REQUIRE_MODE(gpu);
    EACH_INSTANCE(each, gpu)
        if (each->id == id) {
            *result = each;
            return SUCCESS;
        }
    return NOT_FOUND;
}

EXPORT int nvmlDeviceGetGpuInstances(handle gpu, unsigned profile_id, gi_handle *list, unsigned *count)
{
    REQUIRE_MODE(gpu);
    REQUIRE_ROOT();
    REQUIRE(profile_with(gpu, 1, profile_id) && list && count, INVALID_ARGUMENT);
    *count = 0;
    EACH_INSTANCE(each, gpu)
        if (each->profile_id == profile_id)
            list[(*count)++] = each;
    return SUCCESS;
}

EXPORT int nvmlDeviceCreateGpuInstance(handle gpu, unsigned profile_id, gi_handle *result)
{
    unsigned id;
    REQUIRE_GPU(gpu);
    return request(&id, "create_instance %s %u", gpu->uuid, profile_id) ?: nvmlDeviceGetGpuInstanceById(gpu, id, result);
}

EXPORT int nvmlDeviceCreateGpuInstanceWithPlacement(handle gpu, unsigned profile_id, const struct placement *where,
                                                    gi_handle *result)
{
    unsigned id;
    REQUIRE_GPU(gpu);
    REQUIRE(where, INVALID_ARGUMENT);
    return request(&id, "create_instance %s %u %u %u", gpu->uuid, profile_id, where->start, where->size)
               ?: nvmlDeviceGetGpuInstanceById(gpu, id, result);
}

EXPORT int nvmlGpuInstanceGetInfo(gi_handle instance, struct gi_info *info)
{
    REQUIRE_INSTANCE(instance);
    *info = (struct gi_info){instance->gpu, instance->id, instance->profile_id, {instance->start, instance->size}};
    return SUCCESS;
}

EXPORT int nvmlGpuInstanceDestroy(gi_handle instance)
{
    REQUIRE_INSTANCE(instance);
    return request(NULL, "destroy_instance %s %u", instance->gpu->uuid, instance->id);
}

/* Compute instances. Their profiles have the same number as index and as id. */

static const struct compute *compute_of(gi_handle instance, unsigned profile)
{
    return &profile_with(instance->gpu, 1, instance->profile_id)->computes[profile];
}

static int check_profile(gi_handle instance, unsigned profile)
{
    REQUIRE_INSTANCE(instance);
    REQUIRE(profile < MAX_COMPUTES, INVALID_ARGUMENT);
    return compute_of(instance, profile)->slices ? SUCCESS : NOT_SUPPORTED;
}

EXPORT int nvmlDeviceGetAttributes_v2(handle device, struct attributes *attributes)
{
    REQUIRE_MIG(device);
    *attributes = (struct attributes){0, {0}, device->gi_slices, device->ci_slices, device->memory_mib};
    EACH_INSTANCE(each, device->parent)
        if (each->id == device->gi)
            attributes->multiprocessors = compute_of(each, device->ci_profile_id)->multiprocessors;
    return SUCCESS;
}

EXPORT int nvmlGpuInstanceGetComputeInstanceProfileInfo(gi_handle instance, unsigned profile, unsigned engine,
                                                        struct ci_profile *info)
{
    ENTER();
    int result = engine ? INVALID_ARGUMENT : check_profile(instance, profile);
    REQUIRE(!result, result);
    const struct compute *found = compute_of(instance, profile);
    *info = (struct ci_profile){profile, found->slices, found->count, found->multiprocessors};
    return SUCCESS;
}

EXPORT int nvmlGpuInstanceGetComputeInstanceProfileInfoV(gi_handle instance, unsigned profile, unsigned engine,
                                                         struct ci_profile_v2 *info)
{
    REQUIRE_VERSION(info, 2);
    ENTER();
    int result = nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, profile, engine, &info->plain);
    REQUIRE(!result, result);
    if (info->plain.slices == instance->slices)
        snprintf(info->name, sizeof info->name, "MIG %s", instance->name);
    else
        snprintf(info->name, sizeof info->name, "MIG %uc.%s", info->plain.slices, instance->name);
    return SUCCESS;
}

EXPORT int nvmlGpuInstanceGetComputeInstanceById(gi_handle instance, unsigned id, handle *result)
{
    REQUIRE_INSTANCE(instance);
    EACH_COMPUTE(each, instance)
        if (each->ci == id)
            return give(each, result);
    return NOT_FOUND;
}

EXPORT int nvmlGpuInstanceGetComputeInstances(gi_handle instance, unsigned profile, handle *list, unsigned *count)
{
    ENTER();
    int result = check_profile(instance, profile);
    REQUIRE(!result, result);
    REQUIRE_ROOT();
    REQUIRE(list && count, INVALID_ARGUMENT);
    *count = 0;
    EACH_COMPUTE(each, instance)
        if (each->ci_profile_id == profile)
            list[(*count)++] = each;
    return SUCCESS;
}

EXPORT int nvmlGpuInstanceCreateComputeInstance(gi_handle instance, unsigned profile, handle *result)
{
    ENTER();
    unsigned id;
    return check_profile(instance, profile)
               ?: request(&id, "create_compute %s %u %u", instance->gpu->uuid, instance->id, profile)
               ?: nvmlGpuInstanceGetComputeInstanceById(instance, id, result);
}

EXPORT int nvmlComputeInstanceGetInfo_v2(handle device, struct ci_info *info)
{
    ENTER();
    refresh();
    REQUIRE_MIG(device);
    struct placement placement = {device->ci_start, device->ci_slices};
    *info = (struct ci_info){device->parent, NULL, device->ci, device->ci_profile_id, placement};
    return nvmlDeviceGetGpuInstanceById(device->parent, device->gi, &info->instance);
}
ALIAS(nvmlComputeInstanceGetInfo, nvmlComputeInstanceGetInfo_v2);

EXPORT int nvmlComputeInstanceDestroy(handle device)
{
    REQUIRE_MIG(device);
    return request(NULL, "destroy_compute %s %u %u", device->parent->uuid, device->gi, device->ci);
}
