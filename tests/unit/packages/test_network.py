"""The proxy's URL, and the names of a repository's key."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.host import network
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.repository import Repository


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(network, "os", SimpleNamespace(environ={"https_proxy": "http://inherited.test"}))


@pytest.mark.parametrize("rest", ["://proxy.test", "://u:P%40!:s@proxy.test:3128/", "://[fd00::1]:3128"])
def test_every_tool_is_given_the_proxy(rest):
    network.use({"proxy": f" HTTP{rest}\r\n", "no_proxy": ["a.test", " .b.test"]})
    expected = {"http_proxy": f"http{rest}", "https_proxy": f"http{rest}", "no_proxy": "a.test,.b.test"}
    assert network.os.environ == {**expected, **{name.upper(): value for name, value in expected.items()}}


def test_without_one_the_environment_stands():
    network.use({"proxy": None, "no_proxy": ["a.test"]})
    assert network.os.environ == {"https_proxy": "http://inherited.test"}


@pytest.mark.parametrize(
    "proxy",
    ["u:secret@p.test", "socks5://u:secret@p.test", "http://u:secret"]
    + [f"http://u:secret{sign}x@p.test" for sign in "/#?@% \n"],
)
def test_a_url_that_tools_would_split_differently_is_refused_unquoted(proxy):
    with pytest.raises(GpuError, match="gpu_proxy must") as refusal:
        network.use({"proxy": proxy})
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "url"),
    [
        ("keys/a.pub", "file:/srv/cuda/keys/a.pub"),
        ("/etc/our keys/#1.asc", "file:///etc/our%20keys/%231.asc"),
        ("https://keys.test:8443/a.pub", "https://keys.test:8443/a.pub"),
    ],
)
def test_a_key_is_below_the_repository_on_the_node_or_at_a_url(key, url):
    assert Repository.of("driver", "file:/srv/cuda/", "x", key, "a" * 40).key_url == url


@pytest.mark.parametrize("key", ["https://[broken/a.pub", "https://keys.test:port/a.pub", "ftp://keys.test/a.pub"])
def test_a_malformed_url_is_refused(key):
    with pytest.raises(GpuError, match="key URL must"):
        Repository.of("driver", "file:/srv/cuda", "x", key, "a" * 40)
