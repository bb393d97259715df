// A stand-in for NVIDIA's unified memory module. Its two character devices can only be opened.
#include <linux/fs.h>
#include <linux/module.h>

void nvidia_attach(void);

static const struct file_operations operations = {.owner = THIS_MODULE};

static unsigned int major;
module_param(major, uint, 0);

static int __init load(void)
{
    nvidia_attach();
    return __register_chrdev(major, 0, 2, "nvidia-uvm", &operations);
}

static void __exit unload(void) { __unregister_chrdev(major, 0, 2, "nvidia-uvm"); }

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("Stand-in for NVIDIA's unified memory driver");
MODULE_LICENSE("Dual MIT/GPL");
// guest/real_modules.py fills this in at each load.
MODULE_VERSION("@version@@@@@@@@");
