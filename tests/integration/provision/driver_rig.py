"""gpu_driver on a lab node, without Ansible."""

from harness import checks
from integration.runtimes.by_hand import Modules


class Driver(Modules):
    def __init__(self, node):
        super().__init__(node)
        names = ("repo_url", "repo_key_fingerprint")
        self.repository = {name: node.host_vars()[f"nvidia_driver_{name}"] for name in names}

    def apply(self, **arguments):
        return self.succeeds("gpu_driver", **self.repository, **arguments)

    def stops(self, **arguments):
        return self.fails("gpu_driver", **self.repository, **arguments)

    def refuses(self, **arguments):
        before = checks.fingerprint(self.node)
        message = self.stops(**arguments)
        assert checks.fingerprint(self.node) ^ before == set()
        return message

    def previews(self, **arguments):
        before = checks.fingerprint(self.node)
        result = self.apply(check_mode=True, **arguments)
        assert result["changed"] and checks.fingerprint(self.node) ^ before == set()
        return result

    def uninstall(self):
        return self.succeeds("_gpu_uninstall", layers=["driver"])

    def out(self, command):
        return self.node.run(command, check=False).stdout.strip()

    def version_of(self, package):
        return self.out(f"dpkg-query -W -f '${{Version}}' {package}")

    def holds(self):
        return self.out("apt-mark showhold").split()
