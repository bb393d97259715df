"""Debian's real Slurm on one lab node, as both its controller and its only compute node."""

from lab import bootstrap, docker

from .checks import eventually

PACKAGES = ("slurmctld", "slurmd", "slurm-client", "munge")
CONFIG = """\
ClusterName=lab
SlurmctldHost={host}(127.0.1.1)
SlurmUser=root
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MessageTimeout=3
GresTypes=gpu
NodeName={name} NodeHostname={host} NodeAddr=127.0.1.1 CPUs=2 Gres=gpu:1
PartitionName=gpu Nodes=ALL Default=YES
"""
GRES = "Name=gpu File=/dev/null\n"
# The node's own libraries and programs stay. With only 127.0.0.1, glibc would resolve no IPv4 name for Slurm.
INSTALL = """\
set -e
tar --extract --file=/opt/slurm.tar --directory=/ --skip-old-files --keep-directory-symlink ./usr ./etc
rm /opt/slurm.tar
ldconfig
for name in slurmctld slurmd slurmstepd; do ln -s $name-wlm /usr/sbin/$name; done
mkdir -p /var/log/munge /var/lib/munge /var/lib/slurm/slurmctld /var/lib/slurm/slurmd
mungekey --create
systemctl daemon-reload
systemctl enable lab-munged lab-slurmctld lab-slurmd
systemctl start lab-munged lab-slurmctld
"""
UNITS = {
    "lab-munged": """[Service]
Type=forking
RuntimeDirectory=munge
ExecStartPre=-busybox ip address add 127.0.1.1/8 dev lo
ExecStart=munged --force
""",
    "lab-slurmctld": "[Unit]\nAfter=lab-munged.service\n[Service]\nExecStart=slurmctld -D\n",
    # gpu-node.service orders itself before the unit's usual name.
    "lab-slurmd": """[Unit]
After=lab-slurmctld.service gpu-node.service
StartLimitIntervalSec=0
[Service]
ExecStart=slurmd -D -N {name}
""",
}


class Slurm:
    def __init__(self, node, name, *settings):
        """Installs and starts it on a `debian13` node, where each boot starts it again.

        `name` is the NodeName, and `settings` are lines of slurm.conf. Each replaces any earlier one with its key.
        """
        self.node, self.name = node, name
        docker.docker("cp", bootstrap.unpacked("trixie", PACKAGES), f"{node.container}:/opt/slurm.tar")
        lines = [*CONFIG.format(host=node.name, name=name).splitlines(), *settings]
        node.write("/etc/slurm/slurm.conf", "".join({line.partition("=")[0]: f"{line}\n" for line in lines}.values()))
        node.write("/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
        node.write("/etc/slurm/gres.conf", GRES)
        for unit, text in UNITS.items():
            at_boot = "[Install]\nWantedBy=multi-user.target\n"
            node.write(f"/etc/systemd/system/{unit}.service", text.format(name=name) + at_boot)
        node.run(INSTALL)
        self.start_slurmd()
        eventually(lambda: self.state() == "idle")
        # ldconfig has started the refresh. If a test's fault met it, it would take the node lock again and again.
        eventually(lambda: node.run("systemctl is-active gpu-node-refresh", check=False).stdout != "activating\n")

    @classmethod
    def attach(cls, node, name):
        """For a node that has it already."""
        found = cls.__new__(cls)
        found.node, found.name = node, name
        return found

    def start_slurmd(self):
        self.node.run("systemctl restart lab-slurmd")

    def stop_slurmd(self):
        self.node.run("systemctl stop lab-slurmd")

    def state(self):
        return self.node.run("sinfo --noheader --format=%T", check=False).stdout.strip()

    def reason(self):
        return self.node.run("sinfo --noheader --format=%E").stdout.strip()

    def update(self, settings):
        self.node.run(f"scontrol update NodeName={self.name} {settings}")

    def submit(self, command):
        return self.node.run("sbatch --parsable --output=/dev/null", input=f"#!/bin/sh\n{command}\n").stdout.strip()

    def job_state(self, job):
        return self.node.run(f"squeue --noheader --states=all --format=%T --jobs={job}").stdout.strip()
