/* Every other driver library. The real toolkit calls this in libnvidia-sandboxutils, and uses NVML when it declines. */
__attribute__((visibility("default"))) int nvSandboxUtilsInit(void *input) { return 2; }
