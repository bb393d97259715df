"""What the doctor gives to people, to Prometheus and to a support case."""

import base64
import json
import tarfile

from harness.simulated_node import CRI, NVIDIA, RUNC, SPEC, WITH_CDI, SimulatedNode, ids
from lab import hardware
from prometheus_client.parser import text_string_to_metric_families

AUTH = base64.b64encode(b"robot:secret-in-base64").decode()
SECRETS = {
    "/etc/containerd/conf.d/registry.toml": f"""version = 2
[{CRI}.registry.configs."registry.example".auth]
# was secret-in-a-comment
Password = '''
secret-over-lines'''
auth = "{AUTH}"
[{CRI}.registry.mirrors."docker.io"]
endpoint = ["https://robot:secret-in-a-url@mirror.example"]
""",
    "/etc/containerd/conf.d/torn.toml": 'identitytoken = "secret-in-a-torn-file\n[',
    "/etc/docker/daemon.json": json.dumps(
        {
            "proxies": {
                "https-proxy": "http://me:secret-of-a-proxy@proxy.example",
                "http-proxy": "me:secret-bare@proxy:3128",
                "all": "http://me:a/secret-slash@proxy",
            },
            "log-opts": {"x": "secret-of-logs"},
        }
    ),
    "/etc/nvidia/gridd.conf": "FeatureType=1\nProxyUserName=secret-user\n",
    "/etc/nvidia/ClientConfigToken/a.tok": "secret-of-the-licence",
    "/run/kernel.log": "nvidia: token=secret-in-the-log, then secret-in-base64 again\n"
    "nvidia: Authorization: Token secret-header\nnvidia: &KeyValue{Key:NGC,Value:secret-variable,}\n"
    "nvidia: DB_PASS=secret-pass LICENSE_KEY=secret-key\n",
}


def test_consequences_are_folded_under_the_lowest_fault():
    with SimulatedNode().with_spec() as node:
        node.kernel("k.modules['nvidia']['version'] = '565.57.01'")
        diagnosis, shown = node.module("gpu_doctor"), node.gpu_node("doctor")
    assert ids(diagnosis) == ["upgraded-not-reloaded"] and not diagnosis["failed"]
    assert "nvml-fails" in [each["id"] for each in diagnosis["findings"][0]["consequences"]]
    assert diagnosis["msg"].startswith("upgraded-not-reloaded: ")
    assert shown.returncode == 3 and shown.stdout.startswith("ERROR upgraded-not-reloaded (libraries)")
    assert "`ansible-playbook gpunode.provision.site -e gpu_allow_reboot=true`" in shown.stdout
    assert "NOT CHECKED" in shown.stdout


def test_prometheus_reads_the_textfile():
    name = 'T4 "rev\\2"'
    with SimulatedNode({"gpus": [{**hardware.gpu("t4", 0), "name": name}]}).with_spec() as node:
        node.run(f"cp {SPEC} /run/cdi/copy.yaml")
        node.gpu_node("doctor --textfile /run/gpu.prom")
        families = {each.name: each.samples for each in text_string_to_metric_families(node.read("/run/gpu.prom"))}
    assert families["gpu_node_healthy"][0].value == 0
    assert families["gpu_node_findings"][0].labels == {"id": "cdi-duplicate", "severity": "error", "layer": "cdi"}
    assert [(each.labels["name"], each.value) for each in families["gpu_node_gpu_up"]] == [(name, 1)]


def test_the_bundle_has_the_evidence_and_no_secret(tmp_path):
    path = tmp_path / "support.tar.gz"
    with SimulatedNode().with_spec() as node:
        node.containerd('imports = ["/etc/containerd/conf.d/*.toml"]\n' + WITH_CDI + RUNC + NVIDIA)
        for name, content in SECRETS.items():
            node.write(name, content)
        assert node.module("gpu_support_bundle", check_mode=True, path=str(path))["changed"] and not path.exists()
        assert not node.module("gpu_support_bundle", path=str(path))["failed"]
    assert path.stat().st_mode & 0o777 == 0o600
    with tarfile.open(path) as archive:
        texts = {each.name.partition("/")[2]: archive.extractfile(each).read().decode() for each in archive}
    assert not {name: text for name, text in texts.items() if "secret-" in text or AUTH in text}
    assert ids(json.loads(texts["doctor.json"]))[0] == "config-unparsable"
    assert "mirror.example" in texts["files/etc/containerd/conf.d/registry.toml.json"]
    assert "libcuda" in texts[f"files{SPEC}.json"] and "FeatureType=1" in texts["files/etc/nvidia/gridd.conf"]
