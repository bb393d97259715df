"""Repositories and keys behind a real proxy or in local files, and the variables of NVIDIA's own role in a play."""

import pytest
from harness import plays
from harness.mirrors import DRIVER, PROXY, SECRET, TOOLKIT, behind_a_proxy, passed_on
from integration.runtimes.by_hand import Modules
from lab import Node, keys, repositories

APT_SETTINGS = "/etc/apt/apt.conf.d/90proxy"
ROLE_ALONE = "- {hosts: all, become: true, gather_facts: false, roles: [gpunode.provision.nvidia_driver]}\n"


@pytest.fixture(scope="module")
def untouched():
    with Node.create("closed", "ubuntu2204", "t4") as node:
        yield Modules(behind_a_proxy(node))


@pytest.fixture
def look(untouched):
    """A check of the toolkit, which reads its key and its repository. Gives the failure, if any."""

    def run(base, **options):
        fingerprint = keys.signing_key("toolkit").fingerprint
        options = {"repo_url": base + TOOLKIT, "repo_key_fingerprint": fingerprint, **options}
        result = untouched.run("gpu_toolkit", check_mode=True, **options)
        assert SECRET not in str(result)
        assert result["failed"] or "install container toolkit" in str(result["changes"])
        return result.get("msg")

    passed_on(untouched.node)
    yield run
    untouched.node.run(f"rm -f {APT_SETTINGS}")


@pytest.mark.covers("rule 8", "apt")
def test_site_gets_everything_through_the_proxy_and_leaves_its_password_nowhere(bare):
    node = behind_a_proxy(bare())
    urls = {
        "nvidia_driver_repo_url": f"https://mirror.test{DRIVER}",
        "nvidia_toolkit_repo_url": f"http://mirror.test{TOOLKIT}",
    }
    run = plays.play(node, "-vvv", "--diff", gpu_proxy=PROXY, **urls)
    assert "1 proved" in run.text
    requests = passed_on(node)
    assert all(part in requests for part in ("CONNECT mirror.test:443", "/gpgkey", "/InRelease", ".deb"))
    assert SECRET not in run.output + node.run("journalctl --sync; journalctl -o verbose").stdout
    assert node.run(f"grep -rlF {SECRET} /etc /var/log /var/lib/apt /home /root /tmp", check=False).stdout == ""


@pytest.mark.extended
@pytest.mark.parametrize(
    ("scheme", "proxy", "cause"),
    [
        ("http", None, "Cannot read the repository key http://mirror.test"),
        ("http", PROXY.replace("ops", "other"), "status 407"),
        ("https", PROXY.replace("ops", "other"), "407 Proxy Authentication Required"),
        ("https", PROXY.replace("3128", "3129"), "Connection refused"),
        ("http", PROXY.replace("%2F", "/"), "Percent-encode"),
    ],
    ids=["none", "login", "tunnel-login", "down", "unencoded"],
)
def test_a_proxy_that_does_not_work_is_explained_without_its_password(look, scheme, proxy, cause):
    assert cause in look(f"{scheme}://mirror.test", proxy=proxy)


@pytest.mark.extended
def test_apt_too_keeps_the_password_to_itself(look):
    key = f"{repositories.TOOLKIT}/gpgkey"
    assert "407" in look("http://mirror.test", proxy=PROXY.replace("ops", "other"), repo_key=key)


@pytest.mark.extended
def test_excepted_hosts_are_reached_directly(look):
    assert "status 502" in look("http://localhost:8080", proxy=PROXY, no_proxy=["other.test"])
    assert look("http://localhost:8080", proxy=PROXY, no_proxy=["other.test", "localhost"]) is None


@pytest.mark.extended
@pytest.mark.parametrize("base", ["https://mirror.test", "http://localhost:8080"])
def test_the_key_takes_the_way_that_apts_own_settings_give(untouched, look, base):
    untouched.node.write(APT_SETTINGS, f'Acquire::http::Proxy "{PROXY}";\nAcquire::http::Proxy::localhost "DIRECT";\n')
    assert look(base, proxy="http://127.0.0.1:3129") is None
    assert bool(passed_on(untouched.node)) == ("mirror" in base)


@pytest.mark.extended
def test_a_local_key_must_be_there_and_be_the_signers(untouched, look):
    assert "/srv/none.asc: No such file" in look("file:///srv/lab", repo_key="/srv/none.asc")
    untouched.node.write("/srv/other.asc", keys.signing_key("driver").public)
    assert "is not signed by the key" in look("file:///srv/lab", repo_key="/srv/other.asc")


@pytest.mark.extended
def test_local_folders_and_keys_are_enough(bare, tmp_path):
    node = bare("debian12")
    node.run(f"rm {repositories.DRIVER}/*/*/*.pub {repositories.TOOLKIT}/gpgkey")
    variables = {f"nvidia_{name}_repo_key": f"/srv/our keys/{name} #1.asc" for name in ("driver", "toolkit")}
    for name, path in zip(("driver", "toolkit"), variables.values()):
        node.write(path, "\ufeff" + keys.signing_key(name).public.replace("\n", "\r\n"))
    playbook = tmp_path / "roles.yml"
    playbook.write_text(ROLE_ALONE.replace("]", ", gpunode.provision.nvidia_toolkit]"))
    plays.play(node, playbook=str(playbook), **variables)
    assert node.gpus[0]["uuid"] in node.run("nvidia-smi -L").stdout
    node.run("nvidia-ctk --version && rm -r '/srv/our keys' && apt-get --error-on=any update")


@pytest.mark.extended
def test_nvidias_variables_keep_their_meaning_but_permit_no_reboot(bare, tmp_path):
    node = behind_a_proxy(bare("ubuntu2204"))
    playbook = tmp_path / "role.yml"
    playbook.write_text(ROLE_ALONE)
    theirs = {
        "nvidia_driver_skip_reboot": False,
        "nvidia_driver_package_version": "580.142-1ubuntu1",
        "nvidia_driver_ubuntu_install_from_cuda_repo": "yes",
        "nvidia_driver_ubuntu_branch": 580,
        "nvidia_driver_ubuntu_cuda_package": "cuda-drivers-{{ nvidia_driver_ubuntu_branch }}",
        "nvidia_driver_ubuntu_cuda_repo_baseurl": f"http://mirror.test{DRIVER}/ubuntu2204/x86_64",
        "epel_package": "/epel-release-{{ ansible_distribution_major_version }}.rpm",
        "proxy_env": {"HTTP_PROXY": PROXY, "no_proxy": "localhost,other.test"},
    }

    def role(**more):
        return plays.play(node, "-vvv", playbook=str(playbook), check=False, **{**theirs, **more})

    node.configure(nouveau="in-use")
    for settings in ({}, {"gpu_allow_reboot": True, "nvidia_driver_skip_reboot": "yes"}):
        assert "needs a reboot before its GPUs can be used, and nothing was changed" in role(**settings).text
    node.configure(nouveau="idle")
    assert "Use the playbook gpunode.provision.upgrade" in role(nvidia_driver_package_state="latest").text

    run = role()
    assert run.code == 0 and SECRET not in run.output, run
    assert "cuda-drivers-580_580.142" in passed_on(node)
    assert node.run("modinfo -F license nvidia; cat /sys/module/nvidia/version").stdout.split() == ["NVIDIA", "580.142"]
