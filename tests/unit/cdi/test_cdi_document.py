"""Reading spec files: ordinary variations work, and bad ones are refused by name."""

import json
import random

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi import document, schema
from harness import FIXTURES

HEALTHY = (FIXTURES / "cdi/healthy/var/run/cdi/nvidia.yaml").read_text()


def load(text):
    return schema.validate(document.parse(text.encode() if isinstance(text, str) else text))


@pytest.mark.parametrize(
    "variant",
    [
        HEALTHY.replace("\n", "\r\n"),
        "\ufeff" + HEALTHY,
        HEALTHY.encode("utf-16"),
        HEALTHY.replace("'0'", "0"),
        HEALTHY.replace("'0'", '"0"  # the first'),
        HEALTHY.replace("cdiVersion", "CDIVersion").replace("hostPath", "hostpath"),
        HEALTHY + "annotations:\n---\n",
        "\ufeff" + json.dumps(load(HEALTHY), indent="\t"),
    ],
    ids=["crlf", "bom", "utf-16", "bare-number", "quoted", "letter-case", "empty-key", "json"],
)
def test_variations_read_the_same(variant):
    assert load(variant) == load(HEALTHY)


@pytest.mark.parametrize("name", ["1:0", "0:1", "010", "1e3", "on"])
def test_names_stay_text_through_a_round_trip(name):
    spec = load(HEALTHY.replace("'0'", name))
    assert spec["devices"][0]["name"] == name
    assert load(document.render(spec, "a.yaml")) == load(document.render(spec, "a.json")) == spec


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("[" * 100_000, "nested deeper"),
        ("a: " + "{a: " * 5000, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "expands to more"),
        ("#" * (document.MAX_BYTES + 1), "larger than"),
        (HEALTHY + "kind: a/b\n", "'kind' appears twice"),
        (HEALTHY + "colour: red\n", "unknown field 'colour'"),
        (HEALTHY.replace("0.5.0", "0.3.0"), "content needs 0.5.0"),
        (HEALTHY.replace("name: all", "name: '0'"), "defines the device '0' twice"),
        (HEALTHY.replace("- path: /dev/nvidia0", "- major: 1"), "has no path"),
        (HEALTHY.replace("kind:", "\tkind:"), "line 3"),
        (b"\xff\xfe\x00", "."),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(GpuError, match=cause):
        load(text)


def test_damage_gives_a_spec_or_a_refusal():
    chance, outcomes = random.Random(7), set()
    for _round in range(300):
        data = bytearray(HEALTHY.encode())
        for _edit in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice((0, 1, 20))] = chance.choice(
                (b"", b"-", b": ", b"[", b"\n", b"~", b"*a", b"\0")
            )
        try:
            outcomes.add(bool(load(bytes(data))["devices"]))
        except GpuError:
            outcomes.add(False)
    assert outcomes == {True, False}
