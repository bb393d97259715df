"""examples/terraform, with real OpenTofu."""

import json

import pytest
from harness import ROOT, checks, plays
from lab import conda

pytestmark = pytest.mark.extended


def test_it_runs_on_each_change_and_fails_with_the_proof(bare, shell, tmp_path):
    node, tofu = bare(), f"{conda.program('tofu')}"
    holds = "apt-mark showhold | grep -c libcuda; true"

    def apply(check=True, **settings):
        module = {"source": str(ROOT / "examples/terraform"), "hosts": {node.name: node.host_vars()}}
        (tmp_path / "main.tf.json").write_text(json.dumps({"module": {"gpus": {**module, "settings": settings}}}))
        return shell(f"{tofu} init -no-color && {tofu} apply -auto-approve -no-color", check)

    strings = {
        "nvidia_driver_branch": "580",
        "nvidia_driver_pin": "false",
        "nvidia_runtime_manage": "containerd",
        "nvidia_verify_handlers": "nvidia-cdi,nvidia",
        "nvidia_verify_timeout": "90",
        "nvidia_driver_flavour": None,
    }
    node.run("mv /usr/sbin/sshd /srv; systemd-run --on-active=8 --timer-property=AccuracySec=1 mv /srv/sshd /usr/sbin")
    assert "1 proved" in apply(**strings).stdout and node.run(holds).stdout == "0\n"
    calls = checks.remote_calls(node)
    assert "No changes" in apply(**strings).stdout and checks.remote_calls(node) == calls

    node.configure(bad_drivers={"580.178.04": "cuda"})
    failed = apply(check=False, nvidia_driver_branch=580)
    assert failed.returncode and "0 proved, 0 busy, 1 failed" in failed.stdout
    node.configure(bad_drivers=None)
    assert "1 proved" in apply(nvidia_driver_pin=True).stdout and node.run(holds).stdout == "1\n"
    assert "ansible_host" not in (tmp_path / "terraform.tfstate").read_text()


def test_a_version_that_became_a_number_is_refused_by_name_unless_it_is_whole(ready):
    node = ready(nvidia_driver_package_version="580.142")
    numbers = {"nvidia_toolkit_version": 1.20, "nvidia_driver_package_version": 550.120, "nvidia_driver_branch": 580.0}
    refusal = plays.play(node, check=False, **numbers).text
    assert all(f"{name} was read as a decimal number" in refusal for name in numbers), refusal
    assert plays.play(node, "--check", nvidia_driver_package_version=580.142).changed == 0
