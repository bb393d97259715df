"""Reading and rendering daemon.json."""

import codecs
import time

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker import document


@pytest.mark.parametrize(
    "value",
    [
        "18446744073709551617",
        "-9223372036854775809",
        "0.1",
        "1.0",
        "-0.0",
        "1e+300",
        "null",
        '"é\u2028😀"',
        '"\\ud800"',
    ],
)
def test_a_value_is_written_as_it_was_read_and_keys_keep_their_order(value):
    content = f'{{"z":{value},"é":{{}},"a":[]}}'.encode()
    assert (
        document.render(document.parse(content, "f")).decode()
        == f'{{\n    "z": {value},\n    "é": {{}},\n    "a": []\n}}\n'
    )


@pytest.mark.parametrize("content", [None, b"", b" \r\n", codecs.BOM_UTF8, codecs.BOM_UTF8 + b"{}"])
def test_a_missing_or_empty_file_has_no_settings(content):
    assert document.parse(content, "f") == {}


def test_the_nesting_limit_is_exact():
    assert document.parse(b'{"p":' + b"[" * 31 + b"]" * 31 + b"}", "f")
    with pytest.raises(GpuError, match="deeper than the limit of 32"):
        document.parse(b'{"p":' + b"[" * 32 + b"]" * 32 + b"}", "f")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"p": "secret",}', "a comma too many at line 1"),
        (b"{\n// secret\n}", "a comment at line 2"),
        (b'{"p": "secret", "p": 2}', "'p' twice"),
        (b'{"p": "secret\xe9"}', "not UTF-8"),
        ('{"p": "secret"}'.encode("utf-16"), "not UTF-8 text .line 1.. Save it as UTF-8"),
        (b'{"p": NaN}', "a number"),
        (b'{"p": 1e999}', "a number"),
        (b'["secret"]', "one JSON object"),
        (b'{"p":' * 100_000, "deeper than the limit of 32"),
        (b'{"p": "' + b'\\"' * 400_000, "syntax error"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_quickly_with_its_cause_and_none_of_its_values(content, cause):
    start = time.process_time()
    with pytest.raises(GpuError, match=cause) as caught:
        document.parse(content, "daemon.json")
    assert "secret" not in str(caught.value)
    assert time.process_time() - start < 2
