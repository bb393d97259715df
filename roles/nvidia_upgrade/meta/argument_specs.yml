---
argument_specs:
  main:
    short_description: Change the driver or the layout of a node in service, with a rollback
    version_added: 0.2.0
    description:
      - The variables of C(nvidia_driver), C(nvidia_mig) and C(nvidia_vgpu) say what the node should have.
      - It also applies a pending ECC mode, and moves a node to DRA or back if C(nvidia_kubernetes_plugin) asks for that.
      - A node that fails goes back to what it had. A run that was cut off is finished by the next.
      - >-
        The variable C(nvidia_upgrade_result) has changed, changes, pending, previous_version, version,
        figures, driver_changed, state and jobs. The role notifies the handler topic C(nvidia_driver_changed) when it has changed or reloaded the driver.
    options:
      nvidia_upgrade_drain_tasks:
        description: A task file on the controller that takes the node out of service. It may run more than once.
        type: str
        default: ""
      nvidia_upgrade_patch_tasks:
        description: A task file that runs on the drained node, before the driver changes. It may run more than once.
        type: str
        default: ""
      nvidia_upgrade_verify_tasks:
        description:
          - A task file that tests the changed node while it is still drained. If it fails, the node is rolled back.
          - It may run more than once, and does not run after a rollback.
          - A run that resumes an upgrade which began with it must set it too, or set it to an empty string.
        type: str
        default: null
      nvidia_upgrade_return_tasks:
        description:
          - A task file that puts the node back into service, also after a rollback. It may run more than once.
          - A run that resumes an upgrade which began with it must set it too, or set it to an empty string.
        type: str
        default: null
      nvidia_upgrade_drain_timeout:
        description: >-
          Seconds to wait for pods, jobs or virtual machines to end, and for pods to come back. A node that is not
          drained by then goes back into service with its old driver.
        type: int
        default: 600
      nvidia_upgrade_drain_options:
        description: >-
          More flags for C(kubectl drain), each as C(--flag) or C(--flag=value).
        type: list
        elements: str
        default: []
      nvidia_upgrade_max_draining:
        description:
          - How many Slurm nodes may be left draining when the run ends; a number or a percentage.
          - With it no run waits for a job. Each takes the nodes that are idle by then.
          - Left out, nodes that are draining stay so. With 0, each is waited for, and deferred at the deadline.
        type: str
        default: null
      nvidia_upgrade_batch_by:
        description: >-
          The name of a host variable, such as C(rack). The playbook then takes the workers that have one value of it
          together, and one value at a time, in place of C(gpu_serial).
        type: str
        default: ""
      nvidia_upgrade_slurm_host:
        description: The host that runs C(scontrol) and C(squeue). By default the node itself.
        type: str
        default: ""
      nvidia_upgrade_slurm_node:
        description: The node's C(NodeName). By default it is found from its host name.
        type: str
        default: ""
      nvidia_upgrade_stop_vms:
        description: >-
          Whether libvirt's virtual machines may be shut down, and KubeVirt's evicted.
        type: bool
        default: false
      nvidia_upgrade_accept:
        description:
          - Whether each canary's GPUs are tested under load before and after the change. One that fails, or has become slower, is rolled back.
          - The variables of C(nvidia_health) steer the test. Alone, the role takes every node for a canary.
          - A run that resumes an upgrade which began with it keeps it, unless it is false.
        type: bool
        default: null
      nvidia_upgrade_force:
        description: Whether to drain a node that has nothing pending, so that the patch tasks run.
        type: bool
        default: false
      nvidia_upgrade_require_rollback:
        description: Whether to leave a node alone when its present driver cannot be kept for a rollback.
        type: bool
        default: true
      nvidia_upgrade_rollback_src:
        description: The file of the present driver, if that came as a file. A path on the controller, or a URL.
        type: str
        default: ""
        no_log: true
      nvidia_upgrade_rollback_checksum:
        description: That file's SHA-256 checksum.
        type: str
        default: ""
      nvidia_upgrade_rollback_remote_src:
        description: Whether that path is on the node.
        type: bool
        default: false
