"""Lab nodes with dnf or zypper: running modules on them without Ansible, and what they hold."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

from integration.runtimes.by_hand import Modules
from lab import Node
from lab import node as lab_node
from lab.rpm.repositories import PLATFORM_PYTHON

from . import checks

CORE = "ansible_collections.gpunode.provision.plugins.module_utils._node"
IMPORTS = f"""\
import glob, json, os, shutil
from {CORE}.driver import packages as driver_packages
from {CORE}.packages import base as packages, managers, platforms
"""
# A cache that ldconfig writes in no fixed order, and folders that are udev's on a real node.
PLACES = "/etc /usr/local /usr/lib/systemd/system ! -name ld.so.cache ! -path /etc/udev ! -path /etc/udev/rules.d"
STREAM = "/etc/dnf/modules.d/nvidia-driver.module"
ALL = ["cdi", "partitions", "toolkit", "driver"]


SPEC = """\
Name: {name}
Version: 1
Release: 1
Summary: Somebody else's
License: none
BuildArch: noarch
{head}
%description
{tail}
%files
"""
# What an upgrade does with a set of packages, with the repositories out of reach for the switch itself.
FETCH = """
manager, switcher = managers.native(), managers.switcher()
manager.update()
shutil.rmtree("/srv/cache", ignore_errors=True)
os.makedirs("/srv/cache/new"), os.makedirs("/srv/cache/old")
specs = [packages.exactly(name, {version!r}, manager.available) for name in {names!r}]
going, before = switcher.fetch(specs, {version!r}, "/srv/cache/new"), manager.installed()
new = {{switcher.describe(path).name for path in glob.glob("/srv/cache/new/**/*.rpm", recursive=True)}}
switcher.fetch_installed([before[name] for name in sorted(new | going) if name in before], "/srv/cache/old")
print(json.dumps({{"new": sorted(going), "old": sorted(new - set(before))}}))
"""
# It stands for Python 3.6: only the system's own programs run on it.
OLD_PYTHON = f"""#!/bin/sh
for word; do
    case $word in -c | -m) break ;; -*) ;; /usr/bin/* | /usr/lib/lab/*) exec {PLATFORM_PYTHON} "$@" ;; *) break ;; esac
done
echo "SyntaxError: this is Python 3.6" >&2
exit 1
"""
SWITCH = 'managers.switcher().switch(glob.glob("/srv/cache/{way}/**/*.rpm", recursive=True), {outgoing!r}, [])'


class RpmNode:
    def __init__(self, node):
        self.node, self.modules, self.run = node, Modules(node), node.run
        self.variables = node.host_vars()
        self.tool = "zypper" if self.run("command -v zypper", check=False).stdout else "dnf"

    def age_python(self):
        """From now on only plays can be run, which have to install a Python."""
        self.node.write("/usr/bin/old", OLD_PYTHON, 0o755)
        self.node.write(lab_node.OLD_PYTHON, "")
        self.run(f"mv $(readlink -f /usr/bin/python3) {PLATFORM_PYTHON} && mv /usr/bin/old /usr/bin/python3")
        self.node = Node(self.node.name)

    def repository(self, name):
        return {key: self.variables[f"nvidia_{name}_{key}"] for key in ("repo_url", "repo_key_fingerprint")}

    def driver(self, **arguments):
        return self.modules.succeeds("gpu_driver", **{**self.repository("driver"), **arguments})

    def toolkit(self, **arguments):
        return self.modules.succeeds("gpu_toolkit", **{**self.repository("toolkit"), **arguments})

    def refusal(self, name, **arguments):
        """The message, once it is known that nothing has changed."""
        before = self.configs()
        message = self.modules.fails(f"gpu_{name}", **{**self.repository(name), **arguments})
        assert self.configs() ^ before == set(), message
        return message

    def uninstall(self, *layers):
        return self.modules.succeeds("_gpu_uninstall", layers=list(layers or ALL))

    def core(self, code, check=True):
        """Python on the node, with the package `install` at hand."""
        return self.run(f"PYTHONPATH=/opt/rig python3 -c {shlex.quote(IMPORTS + code)}", check=check)

    def fetch(self, version, *names):
        """Both sets of files. Gives the packages that go on the way to each: `new` and `old`."""
        self.outgoing = json.loads(self.core(FETCH.format(version=version, names=names)).stdout)
        return self.outgoing

    def switch(self, way, check=True):
        return self.core(SWITCH.format(way=way, outgoing=self.outgoing[way]), check)

    def build(self, name, head="", tail=""):
        """Somebody else's package, with these lines before and after its description."""
        self.node.write("/srv/own.spec", SPEC.format(name=name, head=head, tail=tail))
        self.run("rpmbuild --quiet -bb --define '_topdir /srv/own' /srv/own.spec")
        return f"/srv/own/RPMS/noarch/{name}-1-1.noarch.rpm"

    def cut_off(self, package, work):
        """Take the power away once `work` has put that package in place, in the middle of rpm's transaction."""
        pause = "if [ -e /srv/armed ]; then rm /srv/armed; touch /run/cut; sleep 600; fi"
        self.run(f"rpm -i {self.build('tripwire', tail=f'%triggerin -- {package}{chr(10)}{pause}')}; touch /srv/armed")
        with ThreadPoolExecutor() as pool:
            running = pool.submit(work)
            watcher = Node(self.node.name)
            checks.eventually(lambda: running.done() or not watcher.run("test -e /run/cut", check=False).returncode)
            assert not running.done(), running.result()
            watcher.power_cycle()
        self.run("rpm -e tripwire")

    def configs(self):
        """Every config with its mode and content, and every package and key."""
        files = f"find {PLACES} -printf '%p %y %m %l\\n'; find {PLACES} -type f -exec sha256sum {{}} +"
        return set(self.run(f"{files}; rpm -qa").stdout.splitlines())

    def packages(self):
        listing = self.run("rpm -qa --qf '%{NAME} %{VERSION}\\n'").stdout
        return sorted(tuple(line.split()) for line in listing.splitlines())

    def driver_versions(self):
        return {
            version.partition("_")[0] for name, version in self.packages() if "nvidia" in name and version[0] in "56"
        }

    def module(self):
        return tuple(self.run("modinfo -F version nvidia; modinfo -F license nvidia").stdout.splitlines())

    def update_everything(self):
        self.run("dnf -y upgrade" if self.tool == "dnf" else "zypper --non-interactive update")

    def record(self, name):
        return json.loads(self.node.read(f"/etc/gpu-node/{name}.json"))
