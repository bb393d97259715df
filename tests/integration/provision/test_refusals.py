"""What cannot work is refused with its cause, before any change."""

import pytest
from harness import checks, plays
from harness.upgrades import DEFAULT
from lab import Node


@pytest.fixture(scope="module")
def node():
    with Node.create("refusals", "debian12", "t4") as created:
        yield created


def refusal(node, *options, **variables):
    before = checks.fingerprint(node)
    run = plays.play(node, *options, check=False, **variables)
    assert run.code and run.changed == 0, run
    assert checks.fingerprint(node) ^ before == set()
    return run.text


@pytest.mark.covers("rule 5")
@pytest.mark.parametrize(
    ("hardware", "cause"), [("k80", "is too old"), ("v100-b200", "different flavours"), ("none", "No NVIDIA GPU")]
)
def test_hardware(bare, hardware, cause):
    node = bare(hardware=hardware)
    assert cause in refusal(node)
    found = plays.module(node, "gpu_facts", become=False)["ansible_facts"]["gpu"]["devices"]
    assert [gpu["pci_device_id"] for gpu in found] == [gpu["pci_device_id"] for gpu in node.gpus]


@pytest.mark.covers("rule 5", "rule 6", "rule 8")
@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"nvidia_driver_flavour": "opne"}, "must be one of: auto, open, proprietary"),
        ({"nvidia_driver_flavor": "open"}, "did you mean nvidia_driver_flavour"),
        ({"nvidia_toolkit_version": 1.2}, "nvidia_toolkit_version was read as a decimal number"),
        ({"nvidia_toolkit_version": "1.2"}, "'1.2' is not a version"),
        ({"nvidia_toolkit_version": "1.99.0"}, "On offer: 1.20.2, 1.20.0, 1.17.8"),
        ({"nvidia_driver_package_version": "580.1"}, "580.142, 580.178.04"),
        ({"nvidia_driver_repo_key_fingerprint": "A" * 40}, "is not signed by the key"),
        ({"nvidia_toolkit_repo_url": "file:///srv/none"}, "Cannot read the repository key"),
        ({"nvidia_cdi_hook_path": "/usr/bin/nvidia-cdi-hok"}, "nvidia-cdi-hok does not exist"),
        ({"nvidia_cdi_generator": "nativ"}, "must be one of"),
        ({"nvidia_cdi_spec_path": "/srv/nvidia.yaml"}, "Runtimes would not find"),
        ({"nvidia_runtime_default_handler": "nvida"}, "nvida"),
        ({"nvidia_verify_timeout": "soon"}, "nvidia_verify_timeout"),
        ({"nvidia_verify_handlers": ["nvidia-cid"]}, "nvidia-cid"),
        ({"gpu_allow_reboot": "ture"}, "gpu_allow_reboot"),
        ({"gpu_serial": "all"}, "gpu_serial must be"),
        ({"gpu_hosts": "gpu_node"}, "No host matches gpu_node."),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_misspelt_values(node, variables, cause):
    assert cause in refusal(node, **variables)


@pytest.mark.extended
def test_an_unsupported_system(bare):
    node = bare()
    node.write("/etc/os-release", 'ID="arch"\n')
    assert "runs arch" in refusal(node)


@pytest.mark.extended
def test_a_config_that_containerd_rejects_stops_the_driver_install_too(bare):
    node = bare()
    node.write("/etc/containerd/config.toml", "[broken")
    assert "/etc/containerd/config.toml" in refusal(node)


def test_check_mode_and_facts_on_a_bare_node(node):
    before = checks.fingerprint(node)
    run = plays.play(node, "--check", "--diff")
    facts = plays.module(node, "gpu_facts", become=False)["ansible_facts"]["gpu"]
    assert checks.fingerprint(node) ^ before == set()
    assert run.changed == 1 and ": would change " in run.summary
    ticket = (
        *(f"install the open driver {DEFAULT}", f"install nvidia-open={DEFAULT}-1", "add the repository file:"),
        *(f"pin the driver's packages at {DEFAULT}", "enable and start nvidia-persistenced.service"),
        *("nvidia-container-toolkit=1.20.2-1", "write /usr/lib/systemd/system/gpu-node.service", checks.SPEC),
    )
    assert [text for text in (*ticket, "nvidia-cdi") if text not in run.text] == []
    assert "Before=containerd.service" not in run.text
    (gpu,) = facts["devices"]
    assert (gpu["architecture"], gpu["driver"], gpu["numa_node"], gpu["uuid"]) == ("turing", None, 0, None)
    assert gpu["iommu_group"] is not None and "not loaded" in facts["nvml"]["error"]


@pytest.mark.extended
def test_the_fingerprint_is_enforced_by_the_newer_apt_too(bare):
    assert "is not signed by the key" in refusal(bare("debian13"), nvidia_toolkit_repo_key_fingerprint="A" * 40)


@pytest.mark.extended
def test_a_spec_that_containerd_would_not_read(bare):
    node = bare()
    config = 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\ncdi_spec_dirs = ["/etc/cdi"]\n'
    node.write("/etc/containerd/config.toml", config)
    assert "reads CDI specs only from /etc/cdi" in refusal(node)
    assert "1 proved" in plays.play(node, gpu_cdi_spec_dirs=["/etc/cdi"]).text
    assert node.run("find /etc/cdi -type f ! -name .nvidia.yaml.gpu-node-sums").stdout.split() == [
        "/etc/cdi/nvidia.yaml"
    ]


@pytest.mark.extended
def test_a_runtime_whose_install_was_interrupted(bare):
    node = bare()
    node.run("sed -i '/^Package: containerd$/,/^Status/s/ installed$/ half-configured/' /var/lib/dpkg/status")
    assert "interrupted install of containerd" in refusal(node)
