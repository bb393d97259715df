"""Editing daemon.json as text."""

import codecs
import copy
import json
import random
import time

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.runtimes.docker.document import Document

KEYS = ["a", "runtimes", "features", 'q"}{,:', "é\u2028", ""]


def random_object(rng, depth=0):
    leaves = [None, 1.5, True, "}\\", ["]", {"a": 1}]]
    keys = rng.sample(KEYS, rng.randrange(4))
    return {
        key: random_object(rng, depth + 1) if depth < 2 and rng.random() < 0.5 else rng.choice(leaves) for key in keys
    }


@pytest.mark.parametrize("seed", range(5))
def test_an_edit_changes_one_member_and_keeps_every_other_byte(seed):
    rng = random.Random(seed)
    for _round in range(200):
        data = random_object(rng)
        layout = {"indent": rng.choice([None, 0, 2, "\t"]), "separators": rng.choice([(",", ":"), (" , ", " : ")])}
        text = json.dumps(data, ensure_ascii=rng.random() < 0.5, **layout).replace("\n", rng.choice(["\n", "\r\n"]))
        outer, inner = rng.choice(KEYS), rng.choice(KEYS)
        expected = copy.deepcopy(data)
        if not isinstance(expected.get(outer), dict):
            expected[outer] = {}
        expected[outer][inner] = {"path": "/x"}
        edited = Document.parse(text.encode(), "f").with_value([outer, inner], {"path": "/x"})
        assert json.dumps(edited.data) == json.dumps(expected)
        if data and outer not in data:
            assert edited.without([outer]).text == text
        del expected[outer][inner]
        assert edited.without([outer, inner]).data == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", '{\n    "f": {\n        "cdi": true\n    }\n}\n'),
        (" \r\n", '{\n    "f": {\n        "cdi": true\n    }\n}\n'),
        ('{"a": 1e3}', '{"a": 1e3, "f": {"cdi": true}}'),
        ('{\r\n\t"f": {}\r\n}', '{\r\n\t"f": {\r\n\t\t"cdi": true\r\n\t}\r\n}'),
        ('{\n  "f": { "b": true },\n  "z": 1\n}\n', '{\n  "f": { "b": true, "cdi": true },\n  "z": 1\n}\n'),
    ],
)
@pytest.mark.parametrize(("mark", "codec"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8")])
def test_new_members_follow_the_layout_and_encoding(before, after, mark, codec):
    edited = Document.parse(mark + before.encode(codec), "f").with_value(["f", "cdi"], True)
    assert edited.render() == mark + after.encode(codec)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"p": "secret",}', "a comma too many at line 1"),
        (b"{\n// secret\n}", "a comment at line 2"),
        (b'{"p": "secret", "p": 2}', "'p' twice"),
        (b'{"p": "secret\xe9"}', "not UTF-8"),
        ('{"p": "secret"}'.encode("utf-16"), "not UTF-8 text .line 1.. Save it as UTF-8"),
        (b'{"p": NaN}', "a number"),
        (b'["secret"]', "one JSON object"),
        (b'{"p":' * 100_000, "deeper than the limit of 32"),
        (b'{"p": "' + b'\\"' * 400_000, "syntax error"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_quickly_with_its_cause_and_none_of_its_values(content, cause):
    start = time.process_time()
    with pytest.raises(GpuError, match=cause) as caught:
        Document.parse(content, "daemon.json")
    assert "secret" not in str(caught.value)
    assert time.process_time() - start < 2
