"""The files that installation reads: apt sources, and the toolkit's settings."""

import pytest
import tomlkit
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages import repository
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.apt import sources as apt_sources
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes import wrapper_text

URL = "repo.example.com/stable/deb/amd64"


@pytest.mark.parametrize(
    ("text", "listed"),
    [
        (f"deb [signed-by=/k.gpg] https://{URL}/ /\n", True),
        ("deb http://repo.example.com/stable/deb/$(ARCH) /\r\n", True),
        (f"Types: deb\r\nURIs: https://{URL}\r\nSuites: /\r\n", True),
        (f"#deb https://{URL} /\n", False),
        (f"Types: deb\nURIs: https://{URL}\nEnabled: No\n\nTypes: deb\nURIs: https://other.example.com\n", False),
        (f"deb https://{URL}-other /\n", False),
    ],
)
def test_sources_are_recognised(text, listed):
    assert (URL in apt_sources.urls(text, "amd64")) == listed


@pytest.mark.parametrize(
    ("url", "fingerprint", "cause"),
    [
        ("https://a.example.com\nTrusted: yes", "A" * 40, "URL must"),
        ("https://user:secret@a.example.com", "A" * 40, "URL must"),
        ("https://a.example.com", "3BF863CC", "40 hexadecimal"),
    ],
)
def test_text_cannot_become_a_source_option(url, fingerprint, cause):
    with pytest.raises(GpuError, match=cause) as refusal:
        repository.Repository.of("driver", url, "x", "key", fingerprint)
    assert "secret" not in str(refusal.value)


def test_the_wrapper_keeps_the_nodes_limits_and_sets_our_kind():
    theirs = (
        "\ufeffaccept-nvidia-visible-devices-envvar-when-unprivileged = false\r\n"
        "[nvidia-container-runtime]\r\nmode = 'legacy'\r\nmodes.cdi.default-kind = 'management.nvidia.com/gpu'\r\n"
    )
    assert tomlkit.parse(wrapper_text.config(theirs.encode(), ['/a "b"'])).unwrap() == {
        "accept-nvidia-visible-devices-envvar-when-unprivileged": False,
        "nvidia-container-runtime": {
            "mode": "cdi",
            "modes": {"cdi": {"default-kind": "nvidia.com/gpu", "spec-dirs": ['/a "b"']}},
        },
    }


@pytest.mark.parametrize("text", [b"[broken", b"nvidia-container-runtime = 1", b"\xff", b"a = " + b"[" * 5000])
def test_broken_toolkit_settings_are_named(text):
    with pytest.raises(GpuError, match=r"nvidia-container-runtime/config\.toml"):
        wrapper_text.config(text, ["/etc/cdi"])
