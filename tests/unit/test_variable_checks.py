"""No setting is ignored or misread in silence."""

import pytest
import yaml
from ansible_collections.gpunode.provision.plugins.plugin_utils._variable_checks import check_names, check_values
from harness import plays


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("nvidia_driver_flavor", "nvidia_driver_flavour"),
        ("nvidia_driver_verison", "nvidia_driver_version"),
        ("nvidia_drivr_branch", "nvidia_driver_branch"),
        ("gke_cos_driver_versio", "gke_cos_driver_version"),
    ],
)
def test_a_near_miss_of_a_roles_variable_is_an_error(name, meant):
    assert check_names([name]) == ([f"{name} is no variable of this collection: did you mean {meant}?"], [])


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("gpu_alow_reboot", "did you mean gpu_allow_reboot?"),
        ("nvidia_driver_install_container", "has no effect on it."),
        ("nvidia_driver_ubuntu_brnach", "Did you mean nvidia_driver_ubuntu_branch?"),
        ("nvidia_mig_profile", "has no effect on it."),
        ("gke_cos_colour", "has no effect on it."),
    ],
)
def test_other_names_that_look_like_ours_give_a_warning(name, ending):
    errors, (warning,) = check_names([name])
    assert not errors and warning.startswith(name) and warning.endswith(ending)


def test_what_we_read_or_set_and_other_peoples_names_pass():
    ours = ["gpu_hosts", "nvidia_driver_version", "nvidia_driver_package_state", "nvidia_driver_result"]
    assert check_names([*ours, "gke_cos_result", "gpu_count", "nvidia_gpu_flavor", "nvidia_driver"]) == ([], [])


@pytest.mark.parametrize(
    ("name", "value", "refused"),
    [
        ("nvidia_toolkit_version", 1.2, True),
        ("nvidia_toolkit_version", 1.142, True),
        ("nvidia_toolkit_version", "1.20", False),
        ("nvidia_driver_branch", 580, False),
        ("nvidia_driver_package_version", 550.12, True),
        ("nvidia_driver_package_version", 550.67, False),
        ("nvidia_driver_version", 550.12, True),
        ("nvidia_driver_version", 580.142, False),
    ],
)
def test_a_version_that_may_have_lost_a_zero_is_refused(name, value, refused):
    found = " ".join(check_values({name: value}))
    assert found.startswith(f"{name} was read as a decimal number, {value},") if refused else not found
    assert ("Kubespray" in found) == (refused and name == "nvidia_driver_version")


@pytest.mark.parametrize(
    ("other", "conflict"), [("580.178.04", True), ("580.142-1ubuntu1", False), (580.142, False), ("", False)]
)
def test_the_two_names_of_the_drivers_version_must_agree(other, conflict):
    errors = check_values({"nvidia_driver_version": "580.142", "nvidia_driver_package_version": other})
    assert ["set only one of them" in each and "Kubespray" in each for each in errors] == [True] * conflict


def run_role(folder, **variables):
    """Run the role in two plays, each on two hosts."""
    hosts = {"add_host": {"name": "{{ item }}", "groups": "pair"}, "loop": ["a", "b"]}
    show = {"debug": {"msg": "<{{ _gpu_driver.version }}>"}, "when": "nvidia_driver_version is defined"}
    play = {"hosts": "pair", "gather_facts": False, "roles": ["gpunode.provision.gpu"], "tasks": [show]}
    book = [{"hosts": "localhost", "gather_facts": False, "tasks": [hosts]}, play, play]
    (folder / "play.yml").write_text(yaml.safe_dump(book))
    return plays.play([], playbook=str(folder / "play.yml"), check=False, **variables)


def test_a_run_warns_once_and_hands_the_version_to_the_upgrade(tmp_path):
    run = run_role(
        tmp_path, nvidia_mig_profile="x", nvidia_driver_version=580.142, nvidia_toolkit_version="{{ undefined_here }}"
    )
    assert run.code == 0 and run.text.count("[WARNING]: nvidia_mig_profile is no variable") == 1, run
    assert "<580.142>" in run.text


def test_a_run_fails_with_every_fault_in_its_message(tmp_path):
    run = run_role(tmp_path, nvidia_driver_flavor="open", gpu_serial="{{ size }}", size=0, nvidia_toolkit_version=1.20)
    assert run.code and "did you mean nvidia_driver_flavour? nvidia_toolkit_version was read as a" in run.text
    assert "gpu_serial must be" in run.text
