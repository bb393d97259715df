"""Claims under `upgrade` and `uninstall`. Both nodes are on the DRA driver."""

import json

import pytest
from harness import clusters, dra, fleets, upgrades
from integration.runtimes.by_hand import Modules

pytestmark = pytest.mark.extended
NAME = "second.example"
SNAPSHOT = "/root/paused-pods.json"


@pytest.fixture(autouse=True)
def template(cluster):
    dra.wait_for_plugin(cluster, NAME)
    cluster.apply(dra.template())
    yield
    cluster.kubectl("delete", "daemonsets,deployments,pods", "--selector=test=yes", "--cascade=foreground")


def stopped_at(pod):
    return max(each["lastState"]["terminated"]["finishedAt"] for each in pod["status"]["containerStatuses"])


def test_an_idle_claim_is_refused_in_the_cluster_and_on_the_node(cluster, nodes, site):
    node, spec = nodes[NAME], dra.pod_spec(NAME)
    # While this waits, the claim is prepared and no container has the GPU.
    spec["initContainers"] = [{**spec["containers"][0], "name": "wait", "resources": {}}]
    cluster.apply(clusters.pod("idle", spec))
    cluster.wait(lambda: node.run("pgrep -fx 'sleep 3600'", check=False).stdout, "the init container to run")
    (claim,) = cluster.get("pod", "idle")["status"]["resourceClaimStatuses"]
    before = clusters.fingerprint(cluster)

    run = site(f"--limit={node.name}", playbook="gpunode.provision.uninstall", check=False)
    assert run.code
    assert "idle" in run.text and "gpu_allow_disruption" in run.text, run
    assert clusters.fingerprint(cluster) == before
    refusal = Modules(node).fails("_gpu_uninstall", layers=["runtimes"], check_mode=True)
    assert f"the pod with the ResourceClaim default/{claim['resourceClaimName']}" in refusal


def test_an_upgrade_stops_the_dra_driver_last_and_gives_no_pod_an_old_spec(cluster, nodes, upgrade, tmp_path):
    node = nodes[NAME]
    # It takes its whole grace period to stop, so a driver that was paused with it would stop first.
    slow = {**dra.pod_spec(NAME), "terminationGracePeriodSeconds": 3}
    monitor = {**clusters.deployment("monitor", slow), "kind": "DaemonSet"}
    cluster.apply(monitor, clusters.deployment("work", dra.pod_spec(NAME) | {"terminationGracePeriodSeconds": 1}))
    for app in ("monitor", "work"):
        clusters.running_pod(cluster, app)
    old_specs = dra.claim_specs(node)
    assert len(old_specs) == 2
    pods = f"kubectl get pods -A --field-selector=spec.nodeName={NAME} -o json > {SNAPSHOT}"
    tasks = [
        {"name": "Note the pods", "ansible.builtin.shell": pods, "delegate_to": cluster.name},
        {"name": "Note the specs", "ansible.builtin.shell": f"ls /var/run/cdi/k8s.*claim* > {upgrades.LOG}"},
    ]
    (tmp_path / "patch.yml").write_text(json.dumps(tasks))

    upgrade(
        f"--limit={node.name}",
        nvidia_driver_package_version=upgrades.NEW,
        nvidia_upgrade_patch_tasks=str(tmp_path / "patch.yml"),
    )

    paused = json.loads(cluster.node.read(SNAPSHOT))["items"]
    assert all(map(fleets.is_paused, paused))
    holder, driver = sorted(paused, key=lambda pod: "resourceClaims" not in pod["spec"])
    assert stopped_at(holder) <= stopped_at(driver)
    assert len(upgrades.hook_log(node)) == 1
    assert upgrades.loaded(node) == upgrades.NEW
    assert (fleets.cordoned(cluster), fleets.claimed(cluster), fleets.paused_pods(cluster)) == (set(), set(), [])
    assert {each["driverVersion"] for each in dra.devices(cluster, NAME).values()} == {"580.178.4"}
    for app in ("monitor", "work"):
        dra.assert_has_just_its_gpu(cluster, node, clusters.running_pod(cluster, app))
    new_specs = dra.claim_specs(node)
    assert len(new_specs) == 2
    assert all(path not in old_specs and f"libcuda.so.{upgrades.NEW}" in node.read(path).decode() for path in new_specs)
