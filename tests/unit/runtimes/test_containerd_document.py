"""The TOML editor, judged by the standard library's parser."""

import copy
import json
import random
import re
import time

import pytest
import tomllib
from ansible_collections.gpunode.provision.plugins.module_utils._core.errors import GpuError
from ansible_collections.gpunode.provision.plugins.module_utils._node.formats import (
    toml_editor,
    toml_reader,
)

KEYS = ["a", "b", "cri", "io.x.v1", "two words", "é", "#", "x=y"]
VALUES = [True, False, 0, 1, 2.5, "", "text", 'quote " # [x] = {', "back\\slash", "line\n[t]\nk = 1", [], ["p", "q]"]]


def random_table(rng, depth):
    return {
        key: random_table(rng, depth - 1) if depth and rng.random() < 0.6 else copy.copy(rng.choice(VALUES))
        for key in rng.sample(KEYS, rng.randint(1, 3))
    }


class Writer:
    """Spells data in a random mix of headers, dotted keys and inline tables, with numbered comments."""

    def __init__(self, rng):
        self.rng = rng
        self.comments = 0

    def comment(self):
        if self.rng.random() < 0.6:
            return ""
        self.comments += 1
        return f" # note {self.comments}: it's [ \" ="

    def key(self, path):
        spellings = ([f'"{key}"', f"'{key}'"] + [key] * bool(re.fullmatch("[a-z]+", key)) for key in path)
        return self.rng.choice([".", " . "]).join(map(self.rng.choice, spellings))

    def value(self, value, inline=False):
        if isinstance(value, dict):
            return "{ " + ", ".join(f"{self.key([k])} = {self.value(v, True)}" for k, v in value.items()) + " }"
        if isinstance(value, list) and not inline and self.rng.random() < 0.5:
            return "[\n" + "".join(f"  {json.dumps(item)},{self.comment()}\n" for item in value) + "]"
        return json.dumps(value)

    def pairs(self, table, prefix):
        for key, value in table.items():
            if isinstance(value, dict) and self.rng.random() < 0.6:
                yield from self.pairs(value, [*prefix, key])
            else:
                yield f"  {self.key([*prefix, key])} = {self.value(value)}{self.comment()}\n{self.comment()}\n"

    def sections(self, table, path):
        own = {key: value for key, value in table.items() if not isinstance(value, dict) or self.rng.random() < 0.3}
        header = f"[{self.key(path)}]{self.comment()}\n" if path and (own or self.rng.random() < 0.5) else ""
        yield header + "".join(self.pairs(own, []))
        for key in table:
            if key not in own:
                yield from self.sections(table[key], [*path, key])

    def document(self, data):
        top, *rest = self.sections(data, [])
        self.rng.shuffle(rest)
        return top + "".join(rest)


def mutate(rng, table):
    key = rng.choice(KEYS if rng.random() < 0.4 or not table else list(table))
    old = table.get(key)
    if isinstance(old, dict) and rng.random() < 0.8:
        mutate(rng, old)
    elif isinstance(old, list) and rng.random() < 0.7:
        table[key] = rng.choice([old[1:], [*old, "new"]])
    elif key in table and rng.random() < 0.4:
        del table[key]
    else:
        table[key] = random_table(rng, 1) if rng.random() < 0.5 else copy.copy(rng.choice(VALUES))


def canonical(table):
    """JSON, in which true is not 1, without empty tables."""

    def filled(value):
        if not isinstance(value, dict):
            return value
        return {key: kept for key, item in value.items() if (kept := filled(item)) != {}}

    return json.dumps(filled(table), sort_keys=True)


@pytest.mark.parametrize("seed", range(10))
def test_any_edit_of_any_layout_gives_the_data_and_keeps_comments_line_ends_and_bom(seed):
    rng = random.Random(seed)
    for _round in range(40):
        data = random_table(rng, 3)
        text = Writer(rng).document(data)
        newline, bom = rng.choice(["\n", "\r\n"]), rng.choice(["", "\ufeff"])
        text = ("# top\n" + text.rstrip("\n") + rng.choice(["", "\n"])).replace("\n", newline)
        content = (bom + text).encode()
        assert tomllib.loads(text) == data
        assert toml_editor.rewrite(content, data, "f") == content
        for _edit in range(rng.randint(1, 4)):
            mutate(rng, data)

        edited = toml_editor.rewrite(content, data, "f").decode()

        assert canonical(tomllib.loads(edited.removeprefix(bom))) == canonical(data), text
        assert sorted(re.findall(r"# note \d+:", edited)) == sorted(re.findall(r"# note \d+:", text))
        assert edited.startswith("\ufeff") == bool(bom)
        assert edited.count("\r\n") == (edited.count("\n") if newline == "\r\n" else 0)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[plugins.cri] # cri\ncri = 1\n", '[plugins."x.y"] # cri\ncri = 1\n'),
        ("[plugins]\n 'cri'.a = 'cri'\n", "[plugins]\n \"x.y\".a = 'cri'\n"),
        ("plugins = { b = 'cri', cri = { a = 1 } }\n", "plugins = { b = 'cri', \"x.y\" = { a = 1 } }\n"),
        ("[[plugins.cri.list]]\ncri = 1\n", '[[plugins."x.y".list]]\ncri = 1\n'),
    ],
)
def test_a_rename_touches_only_the_key(before, after):
    assert toml_editor.rename(before.encode(), ("plugins", "cri"), "x.y", "f").decode() == after


def test_other_lines_stay_as_they_are():
    text = "t = '''\n[x] # no comment\n''''\n[[a]]\nx = 0x10\n[b] # caf\xe9\n[[a]]\nx = 2\n".encode("latin-1")
    data = toml_reader.parse(text, "f")
    assert toml_editor.rewrite(text, {**data, "c": {"k": 1}}, "f") == text + b"\n[c]\n  k = 1\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"password = hunter2\n", "syntax error near line 1"),
        (b'[a]\n"hunter2" = 1\n"hunter2" = 2\n', "defined twice"),
        ("password = 'hunter2'".encode("utf-16"), "not UTF-8"),
        (b"a = 1\rb = 2\r", "CR alone"),
        ("a\u00a0= 1\n".encode(), "no-break space"),
        (b"a = " + b"[" * 40 + b"]" * 40, "deeper than the limit of 32"),
        (b"a = " + b"[" * 100_000, "deeper than the limit of 32"),
        (b"a" + b".a" * 100_000 + b" = 1", "deeper than the limit of 32"),
    ],
    ids=["syntax", "twice", "utf-16", "cr", "nbsp", "deep", "deep-array", "deep-key"],
)
def test_bad_files_are_refused_quickly_without_quoting_them(content, cause):
    started = time.process_time()
    with pytest.raises(GpuError, match=cause) as raised:
        toml_reader.parse(content, "f")
    assert "hunter2" not in str(raised.value)
    assert time.process_time() - started < 5


def test_a_file_that_is_slow_to_read_is_refused(monkeypatch):
    monkeypatch.setattr(toml_reader, "MAX_STATEMENT_SECONDS", 0.02)
    with pytest.raises(GpuError, match="takes longer to read"):
        toml_reader.parse(b"t = {%s}" % b", ".join(b"a.b.key%d.c = 1" % number for number in range(10_000)), "f")


def test_the_same_text_is_parsed_once_and_each_caller_gets_its_own_data(monkeypatch):
    content = b"[once]\nitems = [1]\n"
    toml_reader.parse(content, "f")["once"]["items"].append(2)
    monkeypatch.setattr("tomlkit.parse", None)
    assert toml_reader.parse(content, "f") == {"once": {"items": [1]}}
