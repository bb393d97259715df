import pytest
from lab.vm import VirtualMachine

# The product's own waits are minutes long, and a busy host can slow the emulation tenfold.
PATIENCE = 900
CTR = "ctr --namespace jobs"
LIBC = "/usr/lib/x86_64-linux-gnu"
# Opens each GPU through a node of its own making, so that only the device filter can refuse.
TRY_GPUS = """
for minor in 0 1; do
    rm -f /dev/try && mknod /dev/try c 195 $minor && (: < /dev/try) 2>&1 && echo opened
done
"""


class Machine(VirtualMachine):
    """What the node's own tools say. Nothing here comes from the collection."""

    def out(self, command):
        return self.run(command).stdout.strip()

    def wait_for(self, condition):
        """Poll a shell condition on the node itself, where a try costs far less than one over SSH."""
        self.run(f"until {condition}; do sleep 2; done", timeout=PATIENCE)

    def wait_until_refreshed(self):
        self.wait_for('! systemctl list-units --no-legend --state=activating "gpu-node*" "run-*.service" | grep -q .')

    def start_job(self, name, gpu):
        """Start a container with one GPU, through the handler nvidia-cdi and under systemd's cgroup driver."""
        root = f"/srv/jobs/{name}"
        self.run(
            f"mkdir -p {root}/bin {root}/etc {root}/lib64 {root}{LIBC} && cp /bin/busybox {root}/bin && "
            f"ln -sf busybox {root}/bin/sh && touch {root}/etc/ld.so.cache && "
            f"cp {LIBC}/libc.so.6 {root}{LIBC} && cp /lib64/ld-linux-x86-64.so.2 {root}/lib64 && "
            f"{CTR} run --detach --null-io --rootfs --runc-binary=/usr/local/bin/nvidia-container-runtime.cdi "
            f"--runc-systemd-cgroup --cgroup=system.slice:job:{name} --env=NVIDIA_VISIBLE_DEVICES={gpu['uuid']} "
            f"{root} {name} /bin/sh -c 'trap exit TERM; sleep 86400 & wait'"
        )
        return Job(self, name)


class Job:
    def __init__(self, node, name):
        self.node, self.name, self.scope = node, name, f"job-{name}.scope"

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.node.run(f"{CTR} tasks delete --force {self.name}; {CTR} containers delete {self.name}")

    def run(self, script):
        """Join the container's cgroup and mounts directly, since `runc exec` would cost seconds."""
        cgroup = f"/sys/fs/cgroup/system.slice/{self.scope}/cgroup.procs"
        enter = f"read -r pid < {cgroup} && echo $$ > {cgroup} && exec nsenter --target $pid --mount --root /bin/sh"
        return self.node.run(enter, input=script, check=False).stdout.strip()

    def access(self):
        """Return what opening GPU 0 and GPU 1 gives: "opened", or the error."""
        return [line.rpartition(": ")[2] for line in self.run(TRY_GPUS).splitlines()]

    def listed(self):
        """Return the UUIDs that nvidia-smi lists in the container."""
        return [line.rpartition("UUID: ")[2].rstrip(")") for line in self.run("/usr/bin/nvidia-smi -L").splitlines()]


@pytest.fixture(scope="session")
def node():
    return Machine("vm")
