from functools import partial
from pathlib import Path

import pytest
import yaml
from harness import clusters, upgrades
from lab import Node
from lab.kube import Cluster

SCENARIO = yaml.safe_load((Path(__file__).parents[1] / "molecule.yml").read_text())
CONTROL, *WORKERS = SCENARIO["platforms"]


@pytest.fixture(scope="session")
def cluster():
    found = Cluster(CONTROL["name"])
    found.node.keep_channel()
    return found


@pytest.fixture(scope="session")
def nodes():
    """By their names in the cluster."""
    return {each.get("node_name", each["name"]): Node(each["name"]) for each in WORKERS}


@pytest.fixture(scope="session")
def site(cluster, nodes):
    """Runs `site` with the scenario's variables, which keywords override."""
    variables = SCENARIO["provisioner"]["inventory"]["group_vars"]["gpu_nodes"]
    return partial(clusters.play, cluster, list(nodes.values()), **variables)


@pytest.fixture(scope="session")
def upgrade(site):
    return partial(site, playbook=upgrades.PLAYBOOK)
