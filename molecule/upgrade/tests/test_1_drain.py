"""The module gpu_drain alone."""

import pytest
from harness import clusters, fleets
from integration.runtimes.by_hand import Modules
from lab.kube import programs

NAME = "second.example"
STATES = ("drained", "paused", "running", "returned")


class Controller:
    """A host that runs gpu_drain for one node."""

    def __init__(self, host, **arguments):
        self.modules, self.arguments = Modules(host), arguments

    def reach(self, state, **arguments):
        return self.modules.succeeds("gpu_drain", state=state, **{**self.arguments, **arguments})

    def refused(self, state, **arguments):
        return self.modules.fails("gpu_drain", state=state, **{**self.arguments, **arguments})


@pytest.fixture(scope="module")
def first(inhabited, nodes):
    info = Modules(nodes[NAME]).succeeds("kubernetes_node_info")["node"]
    return Controller(inhabited.node, node={"host": "fleet2", "info": info}, timeout=120)


@pytest.fixture
def controller(cluster, first):
    yield first
    clusters.clear(cluster)
    first.reach("returned")
    cluster.kubectl("uncordon", NAME)
    cluster.apply(fleets.budget(fleets.BUDGET))


def uids(cluster, app=None):
    return {pod["metadata"]["uid"] for pod in fleets.pods_on(cluster, NAME, app)}


def assert_untouched(cluster, pods):
    assert (fleets.cordoned(cluster), fleets.claimed(cluster), fleets.paused_pods(cluster)) == (set(), set(), [])
    assert pods <= uids(cluster)


def test_a_check_names_the_steps_and_takes_none(cluster, controller):
    before = uids(cluster)
    (work,) = fleets.pods_on(cluster, NAME, "work")
    changes = controller.reach("drained", check_mode=True)["changes"]
    assert changes == [f"cordon {NAME}", f"evict default/{work['metadata']['name']}"]
    (pause,) = controller.reach("paused", check_mode=True)["changes"]
    assert pause.startswith("pause nvidia-device-plugin/")
    assert_untouched(cluster, before)


def test_mistakes_are_refused_before_any_change(cluster, controller):
    before = uids(cluster)
    assert "not of the form --flag" in controller.refused("drained", options=["fleet1"])
    assert "unknown flag: --forse" in controller.refused("drained", options=["--forse"])
    assert "not a whole number" in controller.refused("drained", turn="soon")
    assert "Drain it first" in controller.refused("paused")
    cluster.kubectl("create", "clusterrole", "reader", "--verb=get,list,patch", "--resource=nodes,pods,daemonsets")
    cluster.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
    assert "create pods/eviction" in controller.refused("drained", kubeconfig=cluster.kubeconfig_for("reader"))
    cluster.kubectl("delete", "clusterrole/reader", "clusterrolebinding/reader")
    cluster.kubectl("annotate", "node", NAME, f'{fleets.CLAIM}={{"format": 2}}')
    assert "is not of format 1" in controller.refused("drained")
    cluster.kubectl("annotate", "node", NAME, f"{fleets.CLAIM}-")
    assert_untouched(cluster, before)


def test_a_budget_that_allows_nothing_defers_the_node(cluster, controller):
    before = uids(cluster)
    cluster.apply(fleets.budget(fleets.REPLICAS))
    result = controller.reach("drained", timeout=2)
    assert result["deferred"]
    assert "still has default/work-" in result["msg"]
    assert result["changes"] == [f"cordon {NAME}"]
    controller.reach("returned")
    assert_untouched(cluster, before)


def test_a_virtual_machine_and_a_pod_without_an_owner_need_consent(cluster, controller):
    machine = clusters.pod("virt-launcher-vm", clusters.pod_spec(NAME, limits={}))
    machine["metadata"]["labels"]["kubevirt.io"] = "virt-launcher"
    cluster.apply(machine)
    cluster.wait_for_pod("virt-launcher-vm")
    before = uids(cluster)
    message = controller.refused("drained", options=["--force"])
    assert "default/virt-launcher-vm" in message
    assert "nvidia_upgrade_stop_vms" in message
    message = controller.refused("drained", stop_vms=True)
    assert "--force" in message
    assert "nvidia_upgrade_drain_options" in message
    assert_untouched(cluster, before)
    assert not controller.reach("drained", stop_vms=True, options=["--force"])["deferred"]
    assert cluster.get("pod", "virt-launcher-vm") is None


def test_somebody_elses_cordon_is_kept(cluster, controller):
    cluster.kubectl("cordon", NAME)
    controller.reach("drained")
    controller.reach("drained")
    assert "stays cordoned" in controller.reach("returned")["msg"]
    assert (fleets.cordoned(cluster), fleets.claimed(cluster)) == ({NAME}, set())


def test_a_run_that_was_overtaken_is_refused(cluster, controller):
    controller.reach("drained", turn="9")
    controller.reach("drained", turn="10")
    for state in STATES[:3]:
        assert "A later run" in controller.refused(state, turn="9")
    assert not controller.reach("returned", turn="9")["changed"]
    assert (fleets.cordoned(cluster), fleets.paused_pods(cluster)) == ({NAME}, [])
    assert controller.reach("returned", turn="10")["changes"] == [f"uncordon {NAME}"]


@pytest.mark.extended
def test_holders_stay_paused_across_a_reboot_and_another_controller_restores_them(cluster, nodes, controller):
    node, holders, bystanders = nodes[NAME], uids(cluster, "holder"), uids(cluster, "bystander")
    unload = "systemctl stop nvidia-persistenced; modprobe -r nvidia_uvm nvidia_modeset nvidia"
    controller.reach("drained")
    assert not controller.reach("drained")["changed"]
    assert "Module nvidia is in use" in node.run(unload, check=False).stderr

    assert len(controller.reach("paused", pods=[*holders])["changes"]) == 2
    node.run(unload)
    assert not controller.reach("paused")["changed"]
    node.reboot()
    cluster.wait(lambda: node.run("pgrep -fx 'sleep 36000'", check=False).stdout, "the bystander to run again")
    assert node.run("pgrep -f '[n]vmlInit'", check=False).stdout == ""
    assert {pod["spec"]["nodeName"] for pod in fleets.paused_pods(cluster)} == {NAME}

    nodes["fleet1"].write("/root/admin.conf", cluster.node.read(cluster.kubeconfig), 0o600)
    connection = {"kubeconfig": "/root/admin.conf", "kubectl": f"{programs.folder()}/kubectl"}
    other = Controller(nodes["fleet1"], **controller.arguments, **connection)
    assert other.reach("running")["changed"]
    (holder,) = fleets.pods_on(cluster, NAME, "holder")
    assert fleets.is_ready(holder)
    assert cluster.get("node", NAME)["status"]["allocatable"]["nvidia.com/gpu"] == "2"
    assert not other.reach("running")["changed"]
    assert fleets.cordoned(cluster) == {NAME}
    assert other.reach("returned")["changed"]
    assert not other.reach("returned")["changed"]
    assert_untouched(cluster, bystanders)


@pytest.mark.extended
def test_a_node_that_offers_fewer_gpus_than_before_is_not_fit(cluster, nodes, controller):
    node = nodes[NAME]
    controller.reach("drained")
    controller.reach("paused")
    node.configure(gpu_states={node.gpus[1]["pci_address"]: "gone"})
    try:
        controller.reach("running", same_layout=False)
        cluster.wait(lambda: cluster.get("node", NAME)["status"]["allocatable"]["nvidia.com/gpu"] == "1", "one GPU")
        assert "offers 1 of nvidia.com/gpu, and had 2" in controller.refused("running", timeout=0)
        assert fleets.cordoned(cluster) == {NAME}
    finally:
        node.configure(gpu_states=None)
        controller.reach("paused")
    # `returned` alone starts what is still paused.
    assert controller.reach("returned")["changes"][0].startswith("replace nvidia-device-plugin/")
