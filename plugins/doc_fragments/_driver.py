"""Documentation of the options that say which driver, and from where. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  flavour:
    description: The kernel modules. V(auto) keeps the installed ones, and else is V(open) from Turing on.
    type: str
    choices: [auto, open, proprietary]
    default: auto
  branch:
    description:
      - The branch, such as V(580).
      - By default the installed one, else the newest long-term branch on offer that supports every GPU.
    type: str
  version:
    description: The exact version, such as V(580.178.04). By default the newest of the branch.
    type: str
  source:
    description: Where the driver comes from. V(distribution) takes signed, precompiled modules where they are on offer.
      V(installed) installs no driver. V(auto) is V(runfile) if a file is given, else where the installed driver came
      from, else V(nvidia). Unset keeps the earlier value, at first V(auto).
    type: str
    choices: [auto, nvidia, distribution, runfile, installed]
    version_added: 0.2.0
  packages:
    description: Packages to install in place of the usual ones. The first decides the version. C({branch}) in a name
      stands for the branch, and C({kernel}) for the kernel's release. Unset keeps the earlier value, and an empty list
      means the usual ones.
    type: list
    elements: str
  add_repository:
    description: Whether to add the repositories that the packages need, where they are not listed yet. Unset keeps the
      earlier value, at first true.
    type: bool
  repo_url:
    description: NVIDIA's repository or a mirror of it, without distribution and architecture. Unset keeps the earlier
      value. At first, or if it is empty, https://developer.download.nvidia.com/compute/cuda/repos.
    type: str
  repo_key:
    description: The repository's key, as a URL or an absolute path on the node. Unset keeps the earlier value. At
      first, or if it is empty, the one in the repository.
    type: str
    version_added: 0.2.0
  repo_key_fingerprint:
    description: The key that must have signed the repository. Unset keeps the earlier value. At first, or if it is
      empty, NVIDIA's.
    type: str
  epel_package:
    description: The name, URL or path of the package that adds EPEL, where DKMS is not on offer without it. Unset keeps
      the earlier value, and empty means the usual one.
    type: str
    version_added: 0.2.0
  pin:
    description: Whether to hold the packages at their version. With false, the holds that the collection made are
      released. Unset keeps the earlier value, at first true.
    type: bool
  family_options:
    description: Internal. What the variables of NVIDIA's own driver role ask for, by family of systems.
    type: dict
    default: {}
    version_added: 0.4.0
  companion_packages:
    description: Packages in place of the usual ones beside the driver. C({branch}) in a name stands for the branch, and
      C({cuda}) for CUDA's major version. Unset keeps the earlier value, and an empty dictionary means the usual ones.
    type: dict
    suboptions:
      fabric_manager:
        description: The first of these that is on offer in the driver's version is installed. From branch 620 that is
          a library, such as V(libnvidia-fmdrv1), and NVIDIA's daemon comes with it.
        type: list
        elements: str
      nvlsm:
        description: For the NVSwitches of a B200 or later.
        type: list
        elements: str
      dcgm:
        description: For DCGM.
        type: list
        elements: str
      dcgm_exporter:
        description: For DCGM's exporter.
        type: list
        elements: str
    version_added: 0.2.0
  module_params:
    description: Parameters for the kernel modules, as a dictionary, as C(NAME=VALUE) words or as the text of a
      C(modprobe.d) file. An empty dictionary removes them. By default they are left as they are.
    type: raw
    version_added: 0.2.0
  module_file:
    description: The file in /etc/modprobe.d for the module parameters. Unset keeps the earlier one. At first, or if it
      is empty, gpu-node-nvidia.conf.
    type: str
    version_added: 0.2.0
"""

    EXTRAS = r"""
options:
  secure_boot_check:
    description: Whether to refuse to build a module while the kernel does not trust the key that DKMS signs with. Unset
      keeps the earlier value, at first true.
    type: bool
    version_added: 0.2.0
  mok_password:
    description: With this, such a key is made if need be and queued for enrolment, and the module then fails. Someone
      must confirm the key with this password at the console, during the next boot.
    type: str
    version_added: 0.2.0
  selinux_devices:
    description: Whether to turn on the SELinux boolean that lets containers open GPU nodes mounted from the host.
      V(false) turns it off if this module turned it on. By default it is left as it is.
    type: bool
    version_added: 0.2.0
  peermem:
    description: Whether to load C(nvidia_peermem), now and at each boot. By default it is left as it is.
    type: bool
    version_added: 0.2.0
  dcgm:
    description: Whether to install and run DCGM. V(false) leaves it as it is.
    type: bool
    default: false
    version_added: 0.2.0
  dcgm_exporter:
    description: Whether to install and run DCGM's exporter, and DCGM with it. V(false) leaves it as it is.
    type: bool
    default: false
    version_added: 0.2.0
"""

    NETWORK = r"""
options:
  proxy:
    description: The HTTP proxy for downloads. It may hold a password. A package manager's own setting outranks it.
    type: str
    version_added: 0.2.0
  no_proxy:
    description: The hosts and domains that are reached without O(proxy).
    type: list
    elements: str
    default: []
    version_added: 0.2.0
"""

    FILE = r"""
options:
  src:
    description:
      - The C(.run), C(.deb) or C(.rpm), as a path or an HTTP or HTTPS URL, of at most 2 GiB.
        Its content tells which it is. Without it, the installed driver is adopted.
      - It is read only until the node is known to have it, and in check mode too. It is never logged.
    type: str
  checksum:
    description: The file's SHA-256 checksum, with or without C(sha256:). Required with O(src).
    type: str
  remote_src:
    description:
      - Whether a path in O(src) is on the node.
      - With V(false) it is looked for on the controller, as by M(ansible.builtin.copy) and then in the working folder.
        It is uploaded only to a node that is about to install it, and not by an C(async) task.
    type: bool
    default: true
    version_added: 0.4.0
  allow_reboot:
    description: Whether work that ends in a reboot may begin.
    type: bool
    default: false
  allow_disruption:
    description: Whether that reboot, or a reload of systemd, may stop containers or take GPUs from their users.
    type: bool
    default: false
"""
