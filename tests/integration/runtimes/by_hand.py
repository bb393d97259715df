"""Run modules on a lab node without Ansible, which saves the seconds that it takes to start."""

import base64
import json

from ansible_collections.gpunode.provision.plugins.plugin_utils import _bundle
from integration.containerd.rig import _module_archive

COMMAND = "env PYTHONPATH=/opt/rig python3 -m ansible_collections.gpunode.provision.plugins.modules.{}"


class Modules:
    def __init__(self, node):
        self.node = node
        node.keep_channel()
        self.bundle = base64.b64encode(_bundle.build()).decode()
        node.write("/opt/rig.tar", _module_archive())
        node.run("mkdir -p /opt/rig && tar -xf /opt/rig.tar -C /opt/rig && touch /opt/rig/ansible/__init__.py")

    def arguments(self, check_mode=False, **arguments):
        internal = {"bundle": self.bundle, "_ansible_check_mode": check_mode, "_ansible_diff": True}
        return json.dumps({"ANSIBLE_MODULE_ARGS": {**arguments, **internal}})

    def run(self, module, **arguments):
        output = self.node.run(COMMAND.format(module), input=self.arguments(**arguments), check=False)
        assert output.stdout.strip().startswith("{"), output.stdout + output.stderr
        result = json.loads(output.stdout)
        return {"failed": False, **result, "warned": json.dumps(result.get("warnings", []))}

    def succeeds(self, module, **arguments):
        result = self.run(module, **arguments)
        assert not result["failed"], result["msg"]
        return result

    def fails(self, module, **arguments):
        result = self.run(module, **arguments)
        assert result["failed"], result
        return result["msg"]

    def in_background(self, module):
        self.node.write("/opt/rig/arguments.json", self.arguments())
        self.node.run(f"systemd-run --collect {COMMAND.format(module)} /opt/rig/arguments.json")

    def start_of(self, unit):
        return self.node.run(f"systemctl show --value --property=InvocationID {unit}").stdout
