"""What rpm, dnf and zypper print, and the files that they read."""

import subprocess

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core import files
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import openpgp
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.base import Package
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import dnf, repo_files, rpm, zypper
from lab import keys

DNF_TABLE = """\
Last metadata expiration check: 0:00:01 ago.
Dependencies resolved.
================================================================================
 Package                 Arch    Version                Repository         Size
================================================================================
Installing:
 nvidia-fabricmanager    x86_64  580.142-1              gpu-node-driver   6.1 M
     replacing  nvidia-fabric-manager.x86_64 570.172.08-1
 kmod-nvidia-open-580.142-6.12.0-124.20.1
                         x86_64  3:580.142-3.el10_1     rhel-10-for-x86_64-extensions-rpms
                                                                           12 M
Downgrading:
 nvidia-driver-cuda-libs i686    3:580.142-1.el9        @commandline       38 M
Installing dependencies:
 dkms                    noarch  3.1.0-1.el9            epel               88 k
Removing dependent packages:
 app                     noarch  1-1                    @System             0
Enabling module streams:
 nvidia-driver                   open-dkms
Skipping packages with broken dependencies:
 cuda-drivers            x86_64  3:595.91.07-1.el9      cuda              7.0 k

Transaction Summary
================================================================================
Install    3 Packages
"""
ZYPPER_SUMMARY = """\
<?xml version='1.0'?>
<stream><install-summary download-size="1" packages-to-change="4">
<to-downgrade><solvable type="package" name="nvidia-compute-G06" edition="580.142-1" arch="x86_64"/></to-downgrade>
<to-install><solvable type="package" name="dkms" edition="3.1-1" arch="noarch"><description/></solvable>
<solvable type="pattern" name="devel" edition="1-1" arch="x86_64"/></to-install>
<to-remove><solvable type="package" name="app" edition="1-1" arch="noarch"/></to-remove>
</install-summary></stream>
"""


def test_dnfs_table_is_read_across_wrapped_lines():
    change = dnf.parse_change(DNF_TABLE)
    assert change.coming == [
        Package("nvidia-fabricmanager", "580.142-1"),
        Package("kmod-nvidia-open-580.142-6.12.0-124.20.1", "3:580.142-3.el10_1"),
        Package("nvidia-driver-cuda-libs.i686", "3:580.142-1.el9"),
        Package("dkms", "3.1.0-1.el9"),
    ]
    assert change.going == {"nvidia-fabric-manager", "app"}


def test_zyppers_summary_and_its_errors():
    change = zypper.parse_change(zypper.parse(ZYPPER_SUMMARY))
    assert set(change.coming) == {Package("nvidia-compute-G06", "580.142-1"), Package("dkms", "3.1-1")}
    assert change.going == {"app"}
    spoilt = zypper.parse('<stream>a <script\x1b prints\n<message type="error">No space left</message>')
    assert zypper.reason(spoilt) == "No space left"


def test_who_needs_what():
    text = (
        "error: Failed dependencies:\n"
        "\tlibcuda.so.1()(64bit) is needed by (installed) my-app-2:1.0-1.el9.x86_64\n"
        "\t(kernel-devel-matched >= 5.14 if perl(strict)) is needed by (installed) wine-core-9-1.i686\n"
    )
    (first, app), (second, wine) = rpm.parse_needs(text)
    assert (app, rpm.capabilities(first)) == ("my-app", {"libcuda.so.1()(64bit)"})
    assert (wine, rpm.capabilities(second)) == ("wine-core.i686", {"kernel-devel-matched", "perl(strict)"})


def test_specs_and_the_order_of_versions():
    specs = ("a=3:1-2", "a.i686=1-2", "a", "/srv/a=b.rpm", "https://mirror.test/a.rpm?b=c")
    assert list(map(rpm.full_name, specs)) == ["a-3:1-2", "a-1-2.i686", *specs[2:]]
    ordered = ["580.82.07-2", "580.142-1", "580.142-10", "580.142.01-1", "3:535.1-1"]
    assert sorted(set(ordered), key=rpm.order) == ordered


def test_only_enabled_repositories_count_however_they_are_written(tmp_path):
    text = (
        "\ufeff[a]\r\nBaseURL = 'https://one.test/rhel$releasever/${basearch}/'\r\n"
        "[b]\nbaseurl=http://two.test/x?token=1,\n  file:///three\n# baseurl=http://comment.test\n"
        "[c]\nbaseurl=http://off.test\nenabled = False\n"
    )
    (tmp_path / "a.repo").write_bytes(text.encode())
    found = repo_files.places(files.peek(f"{tmp_path}/a.repo"), {"releasever": "9", "basearch": "aarch64"})
    assert found == {"one.test/rhel9/aarch64", "two.test/x", "three"}


@pytest.mark.parametrize(
    ("locks", "theirs", "held"),
    [
        (
            dnf,
            "# Added lock\r\n0:make-4.3-1.*\r\n*nvidia*580*\n!gcc-0:11-1.*\nzsh-5*\nvim-2:9-1.x86_64",
            {"make", "vim"},
        ),
        (
            zypper,
            "\n# Mine\nsolvable_name: make\n\n\nsolvable_name: gcc\nversion: > 7\n\nsolvable_name: k*",
            {"make"},
        ),
    ],
)
def test_our_locks_come_and_go_and_leave_other_peoples_as_they_were(locks, theirs, held):
    ours = [Package("nvidia-driver-cuda", "3:580.142-1.el9"), Package("libnvidia-ml.i686", "580.142-1")]
    names = [each.name for each in ours]
    text = "".join(map(locks.lock_entry, ours)) + theirs
    assert locks.locked_names(theirs) == held and locks.locked_names(text) == {*held, *names}
    assert locks.without_locks(text, [*names, "gcc"]) == theirs


def test_the_tools_own_proxies():
    assert dnf.proxy_in("[main]\nproxy=http://p:1\nproxy_username=o\nproxy_password=a@/") == "http://o:a%40%2F@p:1"
    assert dnf.proxy_in("[main]\nproxy=_none_") == "DIRECT" and dnf.proxy_in("[other]\nproxy=http://p") == ""
    config = 'PROXY_ENABLED="yes"\r\nHTTPS_PROXY=\'http://p:1\'\nNO_PROXY="localhost, .near.test"\n'
    urls = ("https://far.test/k", "https://a.near.test/k", "https://notnear.test/k", "http://far.test/k")
    assert [zypper.proxy_in(config, url) for url in urls] == ["http://p:1", "DIRECT", "http://p:1", ""]
    assert zypper.proxy_in(config.replace("yes", "no"), urls[0]) == ""


def test_each_key_of_a_file_comes_out_as_gpg_would_export_it(tmp_path):
    pair = [keys.signing_key(name) for name in ("driver", "toolkit")]
    gpg = ["gpg", f"--homedir={tmp_path}", "--batch", "--no-autostart"]
    subprocess.run(
        [*gpg, "--import"], input="".join(key.public for key in pair), text=True, capture_output=True, check=False
    )
    one_block = subprocess.run(
        [*gpg, "--armor", "--comment=a: b-c", "--export"], text=True, capture_output=True, check=False
    ).stdout
    for text in (one_block, "Some words.\n".join(key.public.replace("\n", "\r\n") for key in pair)):
        assert openpgp.keys(text) == {key.fingerprint: key.public for key in pair}


@pytest.mark.parametrize(("body", "cause"), [("mQ!", "damaged"), ("mQIN", "cut short"), ("AAAA", "other than keys")])
def test_a_damaged_key_is_refused(body, cause):
    with pytest.raises(ValueError, match=cause):
        openpgp.keys(f"{openpgp.BEGIN}\n\n{body}\n{openpgp.END}\n")


@pytest.mark.parametrize("table", rpm.TABLES)
def test_rpm_is_asked_for_its_packages_again_only_after_a_change(tmp_path, monkeypatch, table):
    program, calls = tmp_path / "rpm", tmp_path / "calls"
    program.write_text(f"#!/bin/sh\necho >> {calls}\ncat {tmp_path / table}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(rpm, "DATABASES", (str(tmp_path),))
    (tmp_path / table).write_text("dkms noarch 0:3-1\n")
    assert rpm.instances() == rpm.instances() == [Package("dkms", "3-1")] and calls.read_text() == "\n"
    (tmp_path / table).write_text("dkms noarch 0:3.1-1\n")
    assert rpm.instances() == [Package("dkms", "3.1-1")]
