"""The user's file: reading it from a path or a server of the test's own, and telling what it is."""

import base64
import http.server
import io
import os
import threading

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.file import payload, source
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.installed import GUEST, MANAGER
from integration.partitions.guest_driver import checksum
from lab.archives import Package

CONTENT = bytes(range(256)) * 5000
HEX = checksum(CONTENT)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        status = 302 if "/moved" in self.path else 403 if "/denied" in self.path else 200
        self.send_response(status)
        self.send_header("Location", "/file")
        if "/huge" in self.path:
            self.send_header("Content-Length", str(source.MAX_BYTES + 1))
        self.end_headers()
        self.wfile.write(CONTENT if status == 200 and "/huge" not in self.path else b"x")

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_arguments: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("text", [HEX, f"sha256:{HEX}", f"\ufeffSHA256: {HEX.upper()}\r\n", f"{HEX}  driver.run\n"])
def test_checksums_are_taken_as_people_paste_them(text):
    assert source.parse_checksum(text, "x") == HEX


@pytest.mark.parametrize("text", [None, "", HEX[:32], f"md5:{HEX}", HEX + "0", HEX[:-1] + "g"])
def test_other_checksums_are_refused(text):
    with pytest.raises(GpuError, match="the_variable must be"):
        source.parse_checksum(text, "the_variable")


def test_a_download_is_hashed_whole_and_a_login_goes_to_its_own_url_only(server):
    copy = io.BytesIO()
    preview = source.read(f"HTTP://me:p%40ss@{server.host}/moved?key=1", copy)
    assert (preview.sha256, preview.head, copy.getvalue()) == (HEX, CONTENT[: source.HEAD_BYTES], CONTENT)
    assert server.seen == [("/moved?key=1", f"Basic {base64.b64encode(b'me:p@ss').decode()}"), ("/file", None)]


def test_the_environments_proxy_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{server.host}")
    assert source.read(f"http://{server.host}/file").sha256 == HEX
    assert server.seen == [(f"http://{server.host}/file", None)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://me:secret@{}/denied/secret?secret", "status 403"),
        ("http://{}/huge/secret", "larger than the limit"),
        ("http://{}/secret name", "percent-encoded"),
        ("ftp://me:secret@{}/file", "must start with"),
        ("https://{}/secret", "Cannot read the file from 127.0.0.1"),
        ("http://{}/secret", f"is sha256:{HEX}, not"),
    ],
)
def test_failures_name_the_cause_and_no_secret(server, url, cause):
    with pytest.raises(GpuError, match=cause) as refusal:
        source.read(url.format(server.host)).require("0" * 64)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("limit", "cause"), [("MAX_BYTES", "larger than"), ("MAX_SECONDS", "took more than")])
def test_a_download_of_unknown_length_is_bounded(server, monkeypatch, limit, cause):
    monkeypatch.setattr(source, limit, 0)
    with pytest.raises(GpuError, match=cause):
        source.read(f"http://{server.host}/file")


def test_paths_that_are_no_driver_are_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "portal.run").write_bytes(b"PK\x03\x04 and so on")
    for name, cause in (("pipe", "not a regular"), ("portal.run", "zip archive"), ("absent", "No such file")):
        with pytest.raises(GpuError, match=cause):
            source.read(str(tmp_path / name))


def identify(content, kind=MANAGER):
    return payload.identify(source.Preview("file", "", content[: source.HEAD_BYTES]), kind)


def runfile(name):
    return f"#! /bin/sh\nskip=9\ntargetdir=NVIDIA-Linux-{name}\n".encode() + CONTENT


@pytest.mark.parametrize(
    ("content", "kind", "expected"),
    [
        (runfile("x86_64-535.230.02-vgpu-kvm"), MANAGER, ("run", "535.230.02")),
        (runfile("x86_64-580.142-vgpu-kvm-aie"), MANAGER, ("run", "580.142")),
        (runfile("x86_64-535.161.07-grid"), GUEST, ("run", "535.161.07")),
        (Package("nvidia-linux-grid-580", "1:580.65.06-1").content, GUEST, ("deb", "580.65.06")),
        (b'#!/bin/sh\nlabel="NVIDIA Driver for Linux-x86_64 580.95.02"\n', MANAGER, ("run", "580.95.02")),
    ],
    ids=["manager", "enterprise", "guest", "deb", "label"],
)
def test_files_are_told_by_content(content, kind, expected):
    found = identify(content, kind)
    assert (found.form, found.version) == expected


def test_the_head_of_a_large_package_is_enough():
    content = Package("nvidia-vgpu-ubuntu-580", "580.95.02", {"/big": os.urandom(2 * source.HEAD_BYTES)}).content
    assert identify(content).package == "nvidia-vgpu-ubuntu-580"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (runfile("x86_64-535.161.07-grid"), "is the vGPU guest driver 535.161.07, not the vGPU manager"),
        (runfile("x86_64-580.178.04"), "is the data center driver"),
        (runfile("aarch64-580.95.02-vgpu-kvm"), "is for aarch64"),
        (Package("nvidia-open", "580.142-1").content, "is the data center driver"),
        (Package("hello", "2.10-1").content, r"is no \.run"),
        (b"!<arch>\ndebian-binary cut short", "dpkg-deb cannot read"),
        (b"\xed\xab\xee\xdb" + CONTENT, r"in the \.rpm format, and this node runs"),
        (b"<html>Please log in</html>", r"is no \.run"),
        (b"", r"is no \.run"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_for_what_they_are(content, cause):
    with pytest.raises(GpuError, match=cause):
        identify(content)
