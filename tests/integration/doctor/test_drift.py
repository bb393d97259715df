"""Drift on a node with real Docker, containerd and systemd: the doctor names it, and its play mends it."""

import json

import pytest
from harness import plays
from harness.simulated_node import CONFIG, CRI, every_finding, told
from integration.runtimes.by_hand import Modules
from lab import Node

pytestmark = pytest.mark.extended

DAEMON_JSON = "/etc/docker/daemon.json"
RESTART = "systemctl reset-failed; systemctl restart containerd docker"


def test_drift_in_the_files_and_in_the_running_daemons_is_found_and_mended():
    def errors():
        diagnosis = modules.succeeds("gpu_doctor")
        assert not diagnosis["unchecked"], told(diagnosis)
        return [each for each in every_finding(diagnosis) if each["severity"] == "error"]

    def said():
        return sorted(f"{each['id']}: {each['message']}" for each in errors())

    with Node.create("drifting", "debian13-engines", "t4") as node:
        node.write(CONFIG, "version = 2\n")
        node.run(RESTART)
        plays.play(node)
        modules = Modules(node)
        assert not errors()
        sound = {path: node.read(path).decode() for path in (DAEMON_JSON, CONFIG)}
        for_docker = json.dumps({**json.loads(sound[DAEMON_JSON]), "cdi-spec-dirs": ["/etc/cdi"]})
        for_containerd = f'version = 2\n[{CRI}]\nenable_cdi = true\ncdi_spec_dirs = ["/etc/cdi"]\n'
        for_containerd += sound[CONFIG][sound[CONFIG].index(f"[{CRI}.containerd") :].replace("enable_cdi = true", "")

        # The files are put right again, so only the running daemons have each fault.
        for broken, expected in (
            ({DAEMON_JSON: "{}"}, ["docker-cdi-off: The running Docker", "handler-absent: The running Docker"]),
            (
                {DAEMON_JSON: for_docker, CONFIG: for_containerd},
                ["cdi-folder-unread: The running Docker", "cdi-folder-unread: The running containerd"],
            ),
        ):
            for path, text in broken.items():
                node.write(path, text)
            node.run(RESTART)
            for path, text in sound.items():
                node.write(path, text)
            found = said()
            assert len(found) == 2 and all(map(str.startswith, found, expected)), found

        node.write(DAEMON_JSON, "{}")
        node.write(CONFIG, for_containerd)
        node.run("systemctl disable gpu-node gpu-node-refresh.path; systemctl mask gpu-node-modules")
        node.run("rm /usr/local/bin/gpu-node")
        found = errors()
        names = {"boot-units-off", "boot-program-missing", "cdi-folder-unread", "docker-cdi-off", "handler-absent"}
        assert {each["id"] for each in found} == names
        plays.play(node, **{key: value for each in found for key, value in each["repair"]["variables"].items()})
        assert not errors()

        node.run("rm /etc/gpu-node/cdi.json")
        assert [each["id"] for each in errors()] == ["record-missing"]
