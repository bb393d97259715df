"""The compiler follows the kernel. The texts are those of the distributions' own kernel configs."""

import subprocess

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import compiler

UEK = "gcc (GCC) 14.2.1 20240801 (Red Hat 14.2.1-1)"
RHEL = "gcc (GCC) 11.5.0 20240719 (Red Hat 11.5.0-5)"
UBUNTU = ["gcc", "gcc-11", "gcc-12", "g++-12"]
ORACLE = ["gcc", "gcc-toolset-14-gcc", "gcc-toolset-14-gcc-c++"]


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Gives the kernel 9.9, which is not the running one, a config."""
    monkeypatch.setattr(compiler, "CONFIGS", (f"{tmp_path}/{{release}}/.config",))
    monkeypatch.setattr(compiler, "TOOLSET", f"{tmp_path}/toolset-{{major}}")
    monkeypatch.setattr(compiler, "DKMS_OVERRIDE", f"{tmp_path}/dkms/nvidia.conf")
    monkeypatch.delenv("CC", raising=False)
    (tmp_path / "9.9").mkdir()
    return lambda text: (tmp_path / "9.9/.config").write_text(f'# Generated\nCONFIG_CC_VERSION_TEXT="{text}"\n')


@pytest.mark.parametrize(
    ("text", "offered", "expected"),
    [
        ("x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0", UBUNTU, ["gcc-12", "g++-12"]),
        ("gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0", UBUNTU, []),
        ("gcc14-gcc (GCC) 14.2.1 20250110 (Red Hat 14.2.1-7)", ["gcc", "gcc14", "gcc14-c++"], ["gcc14", "gcc14-c++"]),
        (UEK, ORACLE, ORACLE[1:]),
        (RHEL, ORACLE, []),
        ("Ubuntu clang version 18.1.3 (1ubuntu1)", UBUNTU, []),
    ],
)
def test_the_packages_are_those_of_the_kernel_that_is_built_for(kernel, text, offered, expected):
    kernel(text)
    assert compiler.needs(lambda name: ["1"] * (name in offered), "9.9", ["gcc"]) == expected


@pytest.mark.parametrize(("text", "expected"), [(UEK, "toolset"), (RHEL, "system")])
def test_dkms_builds_each_kernel_with_its_own_toolset_or_none(kernel, tmp_path, text, expected):
    kernel(UEK)
    compiler.configure_dkms("9.9", ORACLE)
    for folder, name in (("toolset-14", "toolset"), ("system", "system")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "gcc").write_text(f"#!/bin/sh\necho {name}\n")
        (tmp_path / folder / "gcc").chmod(0o755)
    assert compiler.environment("9.9")["CC"] == f"{tmp_path}/toolset-14/gcc"

    # DKMS sources the override after the module's own dkms.conf, and runs MAKE[0].
    kernel(text)
    build = f'MAKE[0]="sh -c gcc"; . {compiler.DKMS_OVERRIDE}; eval "${{MAKE[0]}}"'
    variables = {"PATH": f"{tmp_path}/system:/usr/bin:/bin", "kernel_source_dir": f"{tmp_path}/9.9"}
    assert subprocess.check_output(["bash", "-c", build], env=variables, text=True) == f"{expected}\n"
    compiler.plan_undo().apply()
    assert not (tmp_path / "dkms").exists()


def test_somebody_elses_override_stays(kernel, tmp_path):
    kernel(UEK)
    (tmp_path / "dkms").mkdir()
    (tmp_path / "dkms/nvidia.conf").write_text("MAKE[0]=mine\n")
    compiler.configure_dkms("9.9", ORACLE)
    compiler.plan_undo().apply()
    assert (tmp_path / "dkms/nvidia.conf").read_text() == "MAKE[0]=mine\n"
