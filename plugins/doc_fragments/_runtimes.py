"""Options of the modules that give a runtime its handlers. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    CONTAINERD = r"""
options:
  handlers:
    description: The handlers. One that is dropped from this list stays until C(state=absent).
    type: list
    elements: dict
    default:
      - name: nvidia
        binary: /usr/bin/nvidia-container-runtime
      - name: nvidia-cdi
        binary: /usr/local/bin/nvidia-container-runtime.cdi
    suboptions:
      name:
        description: What a RuntimeClass gives as its handler. A lower-case DNS label.
        type: str
        required: true
      binary:
        description:
          - The absolute path of the OCI runtime. It must exist, except in check mode.
          - For V(nvidia) and V(nvidia-cdi) it defaults to where M(gpunode.provision.gpu_toolkit) puts theirs.
        type: str
      container_annotations:
        description:
          - Globs of the container annotations that reach the OCI runtime, such as C(cdi.k8s.io/*). They are added to
            those that the handler inherits.
          - Unset leaves them as they are, and an empty list takes back those that this module added.
        type: list
        elements: str
  enable_cdi:
    description: Whether containerd injects CDI devices itself. containerd 1.6 cannot, so nothing is set there. Unset
      keeps the earlier value, at first V(true).
    type: bool
  spec_dirs:
    description: The folders in which containerd looks for CDI specs. Unset leaves them as they are, and an empty list
      takes back what this module set.
    type: list
    elements: path
  default_handler:
    description: The handler of pods that name none. Unset leaves it as it is, and empty text takes back what this
      module set.
    type: str
  take_over:
    description:
      - Whether to replace a handler of the same name that has another binary and that this module did not write, such
        as the GPU Operator's.
    type: bool
    default: false
"""

    DOCKER_AND_CRIO = r"""
options:
  handlers:
    description: The NVIDIA runtimes to add. One that is dropped from this list stays until O(state=absent).
    type: list
    elements: dict
    default:
      - name: nvidia
        binary: /usr/bin/nvidia-container-runtime
      - name: nvidia-cdi
        binary: /usr/local/bin/nvidia-container-runtime.cdi
    suboptions:
      name:
        description: A lower-case DNS label.
        type: str
        required: true
      binary:
        description: The absolute path of the OCI runtime. It must exist, except in check mode.
        type: str
        required: true
  spec_dirs:
    description: The folders in which the daemon looks for CDI specs. Unset leaves them as they are, and an empty list
      takes back what this module set.
    type: list
    elements: path
  restart:
    description:
      - Whether to restart a running daemon when needed. A stopped one always stays stopped.
      - With V(false) the files are edited and checked, and the result says whether a restart is left to do.
    type: bool
    default: true
  state:
    description: V(absent) undoes what this module did, and keeps what others have changed since.
    type: str
    choices: [present, absent]
    default: present
  take_over:
    description: Whether to override somebody else's setting, such as a runtime of the same name with another binary.
    type: bool
    default: false
  allow_disruption:
    description: Whether to restart the daemon even if that stops containers or services that depend on it.
    type: bool
    default: false
  required:
    description:
      - Whether it is an error that the runtime is missing, cannot be configured, or needs a disruptive restart.
      - With V(false) such a runtime is left as it is with a warning, and such a restart is left pending. A change that
        has to be rolled back is an error either way.
      - So is a runtime that cannot be configured although kubelet uses it, it is the node's only one, or an earlier run
        set it up. In the first two cases, so is a restart of CRI-O that lacks consent.
    type: bool
    default: true
"""
