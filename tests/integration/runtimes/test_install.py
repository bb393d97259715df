"""Nodes with no runtime get Debian's real containerd, Docker and Podman, and lose them again."""

import json
import re

import pytest
from harness import bare_nodes, plays
from integration.runtimes.by_hand import COMMAND, Modules
from lab import engines

RECORD = "/etc/gpu-node/installed-runtimes.json"
IMAGE = "mkdir -p /opt/root/bin; cp /usr/bin/busybox /opt/root/bin/sleep; tar -C /opt/root -c . | {} import - job"
ON_DISK = "find /etc /var/lib/apt /var/lib/dpkg /var/cache/apt -type f -printf '%p %T@\\n' | sort"
# Packages of the base system recommend these, so apt counts them as needed once they are there.
RECOMMENDED = {"libidn2-0", "libunistring2", "libunistring5", "netbase"}
ABOUT_KUBERNETES = r"(?i)kube|\bpods?\b|device plugin|runtime ?class|\bCRI\b|drain"


def packages(node):
    rows = node.run("dpkg-query -Wf '${db:Status-Abbrev}${Package}=${Version}\\n'").stdout.splitlines()
    return {row[3:] for row in rows if row.startswith(("ii", "hi"))}


def has(node, program):
    return node.run(f"command -v {program}", check=False).returncode == 0


def verified(modules):
    return {each["name"]: each["status"] for each in modules.succeeds("gpu_verify")["runtimes"]}


def remove_runtimes(modules):
    for module in ("containerd_runtime", "docker_runtime"):
        modules.succeeds(module, state="absent")
    return modules.succeeds("_gpu_uninstall", layers=["runtimes"])


@pytest.fixture(scope="module", params=["debian13", pytest.param("debian12", marks=pytest.mark.extended)])
def disk(request):
    """The disk of a node that has had site, and has no runtime."""
    image = f"gpunode-lab-snapshot:without-runtime-{request.param}"
    with bare_nodes.create("no-runtime", request.param) as node:
        plays.play(node)
        node.save(image)
    yield request.param, image
    bare_nodes.forget(image)


@pytest.fixture
def modules(disk):
    with bare_nodes.boot("no-runtime", *disk) as node:
        yield Modules(node)


@pytest.mark.covers("rule 9")
def test_site_gives_a_bare_node_docker_and_uninstall_leaves_its_images_and_volumes():
    with bare_nodes.create("bare") as node:
        modules, before, files = Modules(node), packages(node), node.run(ON_DISK).stdout
        planned = modules.succeeds("_gpu_runtimes", install="docker", check_mode=True)
        assert (planned["runtimes"]["docker"]["configured"], planned["notes"]) == (True, [])
        assert "nvidia_toolkit" in modules.fails("_gpu_runtimes", install="docker")
        assert node.run(ON_DISK).stdout == files

        plays.play(node, nvidia_runtime_install="docker")
        assert verified(modules) == {"containerd": "proved", "docker": "proved"}
        assert node.run("systemctl is-enabled docker").stdout == "enabled\n"
        assert not modules.succeeds("_gpu_runtimes")["changed"]
        node.run(
            f"{IMAGE.format('docker')}; docker volume create data; echo 'APT::Get::Purge true;' > /etc/apt/apt.conf"
        )

        plays.play(node, playbook="gpunode.provision.uninstall")
        assert all(each.startswith("linux-headers-") for each in packages(node) ^ before)
        assert node.run("ls /etc/gpu-node; pgrep 'dockerd|containerd'", check=False).stdout == ""
        node.run("dpkg --purge docker.io")
        node.write("/etc/default/docker", engines.TREE["/etc/default/docker"])
        node.run("apt-get -y --no-install-recommends -oDpkg::Options::=--force-confold install docker.io docker-cli")
        assert node.run("docker images --format '{{.Repository}}'; docker volume ls -q").stdout == "job\ndata\n"


@pytest.mark.extended
@pytest.mark.parametrize("name", ["containerd", "docker", "podman"])
def test_a_check_foretells_the_install_and_the_set_up(modules, name):
    node, before = modules.node, packages(modules.node)
    assert "nvidia_runtime_install" in modules.succeeds("_gpu_runtimes")["notes"][0]
    planned = modules.succeeds("_gpu_runtimes", install=name, check_mode=True)
    done = modules.succeeds("_gpu_runtimes", install=name)
    assert set(re.findall(r"[^\s(]+=[^\s,)]+", planned["diff"][0]["prepared"])) == packages(node) - before
    for key in ("changes", "configured", "handlers", "notes"):
        assert planned[key] == done[key]
    for key in ("configured", "cdi", "runtimes", "method"):
        assert planned["runtimes"][name].get(key) == done["runtimes"][name].get(key)
    assert verified(modules)[name] == "proved"
    assert not modules.succeeds("_gpu_runtimes", install=name)["changed"]
    remove_runtimes(modules)
    assert {each.partition("=")[0] for each in packages(node) ^ before} <= RECOMMENDED
    # The settings that a removal leaves are no obstacle.
    modules.succeeds("_gpu_runtimes", install=name, manage=[name])
    assert verified(modules) == {name: "proved"}


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "create", "delete"),
    [
        ("containerd", "ctr -n own containers create --rootfs /opt job /x", "ctr -n own containers delete job"),
        ("docker", f"{IMAGE.format('docker')}; docker create --name=job job /x", "docker rm job"),
        ("docker", "ctr -n own containers create --rootfs /opt job /x", "ctr -n own containers delete job"),
        ("podman", "podman create --name=job --network=none --rootfs /opt /x", "podman rm job"),
    ],
    ids=["containerd", "docker", "beside-docker", "podman"],
)
def test_a_stopped_container_keeps_its_runtime(modules, name, create, delete):
    node = modules.node
    modules.succeeds("_gpu_runtimes", install=name)
    node.run(f"set -e; {create}")
    assert "It has 1 container(s)" in remove_runtimes(modules)["warned"]
    node.run(delete)
    assert "stays" not in remove_runtimes(modules)["warned"]
    assert not has(node, name)


@pytest.mark.extended
def test_a_runtime_that_the_node_has_never_becomes_ours(modules):
    node = modules.node
    node.run("apt-get update && apt-get -y install containerd")
    theirs = packages(node)
    modules.succeeds("_gpu_runtimes", install="containerd")
    node.run(f"test ! -e {RECORD}")
    modules.succeeds("_gpu_runtimes", install="docker")
    remove_runtimes(modules)
    assert {each.partition("=")[0] for each in packages(node) ^ theirs} <= RECOMMENDED
    node.run("systemctl is-active containerd")


@pytest.mark.extended
@pytest.mark.covers("rule 4")
def test_an_install_that_loses_power_is_finished_with_no_consent_and_no_variable(modules):
    node, before = modules.node, packages(modules.node)
    # dpkg calls this before it starts a service, with Docker unpacked and not yet configured.
    node.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nrm $0; sync; touch /run/reached; sleep 600\n", 0o755)
    node.write("/opt/rig/arguments.json", modules.arguments(install="docker"))
    node.run(f"systemd-run {COMMAND.format('_gpu_runtimes')} /opt/rig/arguments.json")
    node.run("until [ -e /run/reached ]; do sleep 0.2; done", timeout=120)
    node.power_cycle()
    assert "docker.io" in node.run("dpkg --audit", check=False).stdout
    plays.play(node)
    assert verified(modules)["docker"] == "proved"
    remove_runtimes(modules)
    assert {each.partition("=")[0] for each in packages(node) ^ before} <= RECOMMENDED


@pytest.mark.extended
def test_docker_beside_a_kubelet_is_exempt_from_the_start(disk):
    with bare_nodes.boot("no-runtime", *disk) as node:
        node.write("/usr/local/bin/kubelet", "#!/bin/sh\n", 0o755)
        plays.play(node, nvidia_runtime_install="docker")
        assert plays.play(node).changed == 0


@pytest.mark.extended
def test_docker_keeps_a_runtime_that_its_unit_names(modules):
    node = modules.node
    flags = engines.TREE["/etc/default/docker"].replace('="', '="--add-runtime oci=/usr/sbin/runc ')
    node.write("/etc/default/docker", flags)
    modules.succeeds("_gpu_runtimes", install="docker")
    assert {"oci", "nvidia"} <= set(json.loads(node.run("docker info --format '{{json .Runtimes}}'").stdout))


@pytest.mark.extended
@pytest.mark.parametrize(("name", "named"), [("docker", False), ("podman", True)])
def test_a_node_without_a_kubelet_hears_nothing_of_kubernetes(modules, name, named):
    node = modules.node
    runs = [plays.play(node, nvidia_runtime_install=name, nvidia_runtime_manage=[name] if named else [])]
    runs += [plays.play(node, playbook=f"gpunode.provision.{each}") for each in ("verify", "doctor")]
    said = [line for run in runs for line in run.output.splitlines() if not line.startswith(("TASK", "PLAY", "incl"))]
    said += node.run("gpu-node doctor").stdout.splitlines()
    assert [line for line in said if re.search(ABOUT_KUBERNETES, line)] == []
