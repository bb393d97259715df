/* What the stand-in libraries know of the simulated kernel. */
#pragma once

#define EXPORT __attribute__((visibility("default")))

enum { MAX_DEVICES = 256, MAX_PROCESSES = 32 };
enum health { HEALTHY, LOST, HUNG };
enum attachment { ATTACHED, NOT_LOADED, MISMATCH };

/* A GPU, or a MIG device when it has a parent. */
struct device {
    struct device *parent;
    char uuid[64], name[96];
    unsigned index, memory_mib;
    unsigned processes[MAX_PROCESSES], process_count;

    char bus_id[32];
    unsigned minor, pci_id;
    int capability_major, capability_minor;
    int mig_mode; /* -1 where unsupported */
    enum health health;

    unsigned gi, ci, gi_cap, ci_cap, gi_slices, ci_slices;
};

struct kernel {
    char module[32]; /* the loaded version, or empty */
    unsigned uvm_major, caps_major;
    unsigned forced_result; /* of nvmlInit */
    unsigned autoload, needs_fabric, persistent;
    struct device devices[MAX_DEVICES]; /* only those this process may use; MIG devices follow their GPU */
    unsigned device_count, gpu_count;
};

extern struct kernel kernel;

const char *library_version(void);
int cuda_version(void);

/* Read the kernel's state. With may_load, root on the host loads the module and makes the GPUs' nodes. */
enum attachment attach(int may_load);
int can_open(const char *path, unsigned major, unsigned minor);
int daemon_runs(const char *name);
void block_if_hung(const struct device *device);
void log_context(const struct device *device);
