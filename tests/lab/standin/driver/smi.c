/* nvidia-smi, as far as listing the GPUs and the versions. It needs only libc and NVML, so it also runs in a container.
 * On the host, guest/smi.py answers the other options. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernel.h"

enum { BAD_ARGUMENT = 2, NOT_FOUND = 6, NO_LIBRARY = 12, MAX_MIG_DEVICES = 7 };

static void *nvml;
static char name[96], uuid[96];

#define CALL(function, parameters, ...) ((int(*) parameters)dlsym(nvml, "nvml" #function))(__VA_ARGS__)

static const char *explain(int result) { return ((const char *(*)(int))dlsym(nvml, "nvmlErrorString"))(result); }

static void identify(void *device)
{
    CALL(DeviceGetName, (void *, char *, unsigned), device, name, sizeof name);
    CALL(DeviceGetUUID, (void *, char *, unsigned), device, uuid, sizeof uuid);
}

static int list(unsigned index)
{
    void *gpu, *mig;
    int result = CALL(DeviceGetHandleByIndex_v2, (unsigned, void **), index, &gpu);
    if (result) {
        printf("Unable to determine the device handle for GPU%u: %s\n", index, explain(result));
        return result;
    }
    identify(gpu);
    printf("GPU %u: %s (UUID: %s)\n", index, name, uuid);
    for (unsigned slot = 0; slot < MAX_MIG_DEVICES; slot++) {
        if (CALL(DeviceGetMigDeviceHandleByIndex, (void *, unsigned, void **), gpu, slot, &mig))
            continue;
        identify(mig);
        printf("  MIG %-11s Device %2u: (UUID: %s)\n", strrchr(name, ' ') + 1, slot, uuid);
    }
    return 0;
}

static int show_versions(void)
{
    char driver[32];
    int cuda, branch, release;
    CALL(SystemGetDriverVersion, (char *, unsigned), driver, sizeof driver);
    CALL(SystemGetCudaDriverVersion_v2, (int *), &cuda);
    sscanf(driver, "%d.%d", &branch, &release);
    printf("NVIDIA-SMI version  : %s\n", driver);
    printf("NVML version        : %d.%02d\n", branch, release);
    printf("DRIVER version      : %s\n", driver);
    printf("CUDA Version        : %d.%d\n", cuda / 1000, cuda % 1000 / 10);
    return 0;
}

int main(int count, char **words)
{
    int versions = count == 2 && !strcmp(words[1], "--version");
    if (count > 2 || (count == 2 && !versions && strcmp(words[1], "-L") && strcmp(words[1], "--list-gpus"))) {
        char *command[count + 2];
        command[0] = GUEST;
        command[1] = "nvidia-smi";
        memcpy(command + 2, words + 1, count * sizeof *words);
        execv(GUEST, command);
        puts("In a container, the stand-in nvidia-smi knows only -L and --version.");
        return BAD_ARGUMENT;
    }
    nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!nvml) {
        printf("Cannot load NVML: %s\n", dlerror());
        return NO_LIBRARY;
    }
    int status = CALL(Init_v2, (void));
    if (status) {
        printf("Failed to initialize NVML: %s\n", explain(status));
        return status;
    }
    if (versions)
        return show_versions();
    unsigned gpus = 0;
    CALL(DeviceGetCount_v2, (unsigned *), &gpus);
    if (!gpus) {
        puts("No devices found.");
        return NOT_FOUND;
    }
    for (unsigned index = 0; index < gpus; index++)
        status = list(index) ?: status;
    return status;
}
