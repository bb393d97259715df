// A stand-in for NVIDIA's module. It registers the driver's character devices, which can only be opened.
#include <linux/fs.h>
#include <linux/module.h>

enum { NVIDIA_MAJOR = 195 };

static const struct file_operations operations = {.owner = THIS_MODULE};

static struct {
    const char *name;
    unsigned int major, first_minor, count;
} ranges[] = {
    {"nvidia", NVIDIA_MAJOR, 0, 248},
    {"nvidiactl", NVIDIA_MAJOR, 255, 1},
    {"nvidia-caps", 0, 0, 8192},
};
module_param_named(major, ranges[2].major, uint, 0);

// nvidia-uvm calls this, so the kernel counts it among the holders of this module.
void nvidia_attach(void);
void nvidia_attach(void) {}
EXPORT_SYMBOL(nvidia_attach);

static void unregister_first(int count)
{
    while (count--)
        __unregister_chrdev(ranges[count].major, ranges[count].first_minor, ranges[count].count, ranges[count].name);
}

static int __init load(void)
{
    for (int i = 0; i < ARRAY_SIZE(ranges); i++) {
        int error = __register_chrdev(ranges[i].major, ranges[i].first_minor, ranges[i].count, ranges[i].name, &operations);

        if (error < 0) {
            unregister_first(i);
            return error;
        }
    }
    return 0;
}

static void __exit unload(void) { unregister_first(ARRAY_SIZE(ranges)); }

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("Stand-in for the NVIDIA driver");
MODULE_LICENSE("Dual MIT/GPL");
// guest/real_modules.py fills this in at each load.
MODULE_VERSION("@version@@@@@@@@");
