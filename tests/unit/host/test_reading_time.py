"""Reading takes time in proportion to the size. Processor time is measured, so a loaded machine changes nothing."""

import contextlib
import random
import time

import pytest
import tomllib
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.cdi import install
from ansible_collections.gpunode.provision.plugins.module_utils._node.driver.vgpu import gridd
from ansible_collections.gpunode.provision.plugins.module_utils._node.formats import toml_editor, toml_reader
from ansible_collections.gpunode.provision.plugins.module_utils._node.gpu import toolkit
from ansible_collections.gpunode.provision.plugins.module_utils._node.packages.rpm import zypper
from ansible_collections.gpunode.provision.plugins.module_utils._node.partitions import config_files

CRI = 'plugins."io.containerd.grpc.v1.cri"'


def seconds(work, *arguments):
    started = time.process_time()
    with contextlib.suppress(GpuError):
        work(*arguments)
    return time.process_time() - started


def mirrors(count):
    """Each mirror with its TLS table, in any order, and with other plugins in between."""
    tables = [f"[{CRI}]\nsandbox_image = 'pause'\n", "[debug]\nlevel = 'info'\n"]
    for number in range(count):
        tables.append(f'[{CRI}.registry.mirrors."r{number}.test"]\nendpoint = ["https://m{number}.test"]\n')
        tables.append(f'[{CRI}.registry.configs."m{number}.test".tls]\nca_file = "/ca/{number}.crt"\n')
    random.Random(count).shuffle(tables)
    return "version = 2\n" + "".join(tables)


def test_a_thousand_mirrors_are_read_and_edited():
    text = mirrors(1000)
    wanted = toml_reader.parse(text.encode(), "f")
    assert wanted == tomllib.loads(text)
    wanted["plugins"]["io.containerd.grpc.v1.cri"]["enable_cdi"] = True
    assert tomllib.loads(toml_editor.rewrite(text.encode(), wanted, "f").decode()) == wanted


def test_thousands_of_dotted_keys_are_read():
    text = "".join(f"a.b.key{number}.c = 1\n" for number in range(2000))
    assert seconds(toolkit.parse_config, text.encode()) < 5
    assert toml_reader.parse(text.encode(), "f") == tomllib.loads(text)


def test_toml_tables_are_defined_as_the_standard_library_has_it():
    chance, outcomes = random.Random(3), set()
    forms = ["[{}]", "[{}]", "[[{}]]", "{} = 1", "{} = 1", "{} = {{}}", "{} = {{ a.b = 1 }}", "{} = [{{}}]"]
    for _round in range(4000):
        keys = (".".join(chance.choices("ab", k=chance.randint(1, 3))) for _key in range(chance.randint(2, 5)))
        text = "\n".join(chance.choice(forms).format(key) for key in keys)
        try:
            expected = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            with pytest.raises(GpuError, match=r"defined twice near line \d"):
                toml_reader.parse(text.encode(), "f")
            outcomes.add("refused")
        else:
            assert toml_reader.parse(text.encode(), "f") == expected, text
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def mig(text):
    config_files.select(text, "mig-configs", None)


def toml(text):
    toml_reader.parse(text.encode(), "f")


def gridd_conf(text):
    gridd.get(text.encode(), "a")


def zypper_proxy(text):
    zypper.proxy_in(text, "https://repo.test")


# Each of these takes a small part of a second, and minutes where the time grows with the square of the size.
@pytest.mark.parametrize(
    ("read", "text"),
    [
        (mig, "%\n" * 40_000),
        (mig, "a: b" + "\t" * 100_000),
        (mig, "a: b" + "\n " * 100_000 + "\t"),
        (install.KIND_LINE.findall, "\n" * 100_000),
        (gridd_conf, "a=x" + " " * 100_000 + "y"),
        (zypper_proxy, "\n" * 100_000 + "#"),
        (zypper_proxy, "a=x" + " " * 100_000 + "y"),
        (zypper._locked_name, "a: x" + " " * 100_000 + "y"),
        (toml, 'a = "' + '\\"' * 100_000),
        (toml, "a = " + '\\"""' * 50_000),
    ],
    ids=lambda value: getattr(value, "__name__", None) or repr(value[:8]),
)
def test_a_repeated_pattern_costs_no_more_than_its_size(read, text):
    assert seconds(read, text) < 4
