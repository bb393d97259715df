"""Finding a host's node, and marking it."""

import copy
import random

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes import hosts, labels_and_taints
from ansible_collections.gpunode.provision.plugins.module_utils._cluster.nodes.labels_and_taints import NodeMetadata
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError


def node(name="n", boot_id="", labels=None, taints=(), annotations=None):
    metadata = {"name": name, "resourceVersion": "1", "labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"taints": list(taints)}, "status": {"nodeInfo": {"bootID": boot_id}}}


def patched(item, change):
    """A JSON merge patch, as the API server applies it."""
    if not isinstance(change, dict):
        return change
    merged = {**item, **{key: patched(item.get(key, {}), value) for key, value in change.items()}}
    return {key: value for key, value in merged.items() if value is not None}


@pytest.fixture
def host(info):
    return lambda name, node_name=None, **told: hosts.Host(name, node_name, info(name, **told), {}, [])


def test_a_boot_id_outranks_a_name_and_a_given_name_outranks_both(host):
    nodes = [node("a", "boot-b"), node("ip-10-0-0-1", "boot-a"), node("c"), node("d")]
    matched, _warnings = hosts.match([host("a"), host("b", "d"), host("C", names=["other"])], nodes)
    assert {name: each.name for name, each in matched.items()} == {"ip-10-0-0-1": "a", "d": "b", "c": "C"}


def test_nodes_that_share_a_boot_id_are_told_apart_by_name(host):
    matched, _warnings = hosts.match([host("b", boot_id="x")], [node("a", "x"), node("b", "x")])
    assert list(matched) == ["b"]


def test_a_host_without_kubelet_is_left_out_unless_it_is_the_only_one(host):
    matched, (warning,) = hosts.match([host("a"), host("slurm", kubelet=False)], [node("a"), node("slurm")])
    assert list(matched) == ["a"]
    assert "No kubelet runs on slurm" in warning
    with pytest.raises(GpuError, match="None of the hosts"):
        hosts.match([host("slurm", kubelet=False)], [node("a")])


def test_a_missing_or_shared_node_is_an_error(host):
    with pytest.raises(GpuError, match="no node for b"):
        hosts.match([host("b")], [node("a")])
    with pytest.raises(GpuError, match="a and b are both the node a"):
        hosts.match([host("a"), host("b", "a")], [node("a")])


@pytest.mark.parametrize(
    "given", ["a/b=true:NoSchedule", " a/b=true:noschedule", {"key": "a/b", "value": True, "effect": "NOSCHEDULE"}]
)
def test_a_taint_can_be_written_in_several_ways(given):
    assert labels_and_taints.parse_taint(given) == {"key": "a/b", "value": "true", "effect": "NoSchedule"}


@pytest.mark.parametrize("given", ["a", "a:Never", "a b:NoSchedule", {"key": "a"}, {"name": "a"}, 7, None])
def test_a_bad_taint_is_refused(given):
    with pytest.raises(GpuError, match="taint"):
        labels_and_taints.parse_taint(given)


def test_any_series_of_runs_converges_and_gives_back_what_was_others():
    chance = random.Random(3)
    theirs = node(labels={"kept": "1", "same": "1"}, taints=[labels_and_taints.parse_taint("kept:NoSchedule")])
    item = copy.deepcopy(theirs)
    for _run in range(200):
        labels = {key: chance.choice("12") for key in chance.sample("abc", chance.randrange(4))}
        taints = [f"{key}={chance.choice('12')}:NoSchedule" for key in chance.sample("abc", chance.randrange(4))]
        also = chance.random() < 0.5
        taints = [labels_and_taints.parse_taint(each) for each in taints + ["kept:NoSchedule"] * also]
        wanted = NodeMetadata({**labels, **({"same": "1"} if also else {})}, taints, {})
        item = patched(item, labels_and_taints.patch(item, wanted))
        assert item["metadata"]["labels"] == {**theirs["metadata"]["labels"], **labels}
        assert sorted(map(labels_and_taints.taint_text, item["spec"]["taints"])) == sorted(
            {*map(labels_and_taints.taint_text, taints), "kept:NoSchedule"}
        )
        assert labels_and_taints.patch(item, wanted) == {}


def test_labels_of_feature_discovery_are_left_to_it():
    item = node(
        labels={"nvidia.com/gpu.count": "8"}, annotations={labels_and_taints.DISCOVERED: "cpu-x,nvidia.com/gpu.count"}
    )
    change = labels_and_taints.patch(item, NodeMetadata({"nvidia.com/gpu.count": "7", "a": "b"}, [], {}))
    assert change["metadata"]["labels"] == {"a": "b"}


def test_only_a_change_of_taints_depends_on_the_version_that_was_read():
    assert "resourceVersion" not in labels_and_taints.patch(node(), NodeMetadata({"a": "b"}, [], {}))["metadata"]
    assert (
        labels_and_taints.patch(node(), NodeMetadata({}, [labels_and_taints.parse_taint("a:NoSchedule")], {}))[
            "metadata"
        ]["resourceVersion"]
        == "1"
    )


@pytest.mark.parametrize("text", ['{"format": 2}', "[", "[]"])
def test_a_record_of_another_format_is_refused(text):
    with pytest.raises(GpuError, match="not of format 1"):
        labels_and_taints.record_of(node(annotations={labels_and_taints.ANNOTATION: text}))
