"""Add and remove our part of a config template, which K3s fills in with Go's text/template.

It stands between TOML comments, so it can also be told apart in the generated config.
"""

from __future__ import annotations

import re

from ...formats import tables, toml_editor
from ...formats.tables import Path, Table
from ..containerd_shared.config import RUNTIMES

V2, V3 = "config.toml.tmpl", "config-v3.toml.tmpl"
BASE = b'{{ template "base" . }}\n'
_BEGIN, _END = b"# BEGIN gpunode.provision\n", b"# END gpunode.provision\n"
# Keeps an action that trims the space before it from joining its text to our last comment.
_STOP = b"{{/* gpunode.provision */}}"
_BLOCK = re.compile(
    rb"(\r?\n)?# BEGIN gpunode\.provision\r?\n(?:(?!# BEGIN gpunode).)*?# END gpunode\.provision(?:\r?\n)?(?:%s)?"
    % re.escape(_STOP),
    re.S,
)


def without_ours(content: bytes) -> bytes:
    """Remove our part. The line break before it is ours only at the end of the file; elsewhere it parts their lines."""
    return _BLOCK.sub(lambda block: b"" if block.end() == len(content) else block[1] or b"", content)


def ours(content: bytes) -> bytes:
    return b"".join(block[0] for block in _BLOCK.finditer(content))


def outline(content: bytes) -> str:
    """Return our part without its values."""
    text = ours(content).decode(errors="replace").strip()
    return "".join(line.partition(" = ")[0] + "\n" for line in text.splitlines())


def importing(theirs: bytes, pattern: str) -> bytes:
    """Add an import. A later release's base has the key `imports`, and a key that comes twice stops containerd.

    containerd takes the key in capitals too. TOML sees that as another key, and the base's then wins.
    """
    text = theirs.removeprefix(toml_editor.BOM)
    line = _literal(f"IMPORTS = {toml_editor.render([pattern])}\n".encode())
    stop = _STOP if text.lstrip().startswith(b"{{-") else b""
    return theirs[: len(theirs) - len(text)] + _BEGIN + line + _END + stop + text


def appending(theirs: bytes, cri_path: Path, handlers: Table) -> bytes:
    """Add handlers. A table that comes twice stops containerd, so each gives way to one that K3s finds by itself."""
    parts = []
    for name, handler in handlers.items():
        data: Table = {}
        tables.put(data, (*cri_path, *RUNTIMES, name), handler)
        text = _literal(toml_editor.rewrite(b"", data, "The template"))
        if detects(theirs):
            text = b'{{ if not (index .ExtraRuntimes "%s").BinaryName }}\n%s{{ end }}\n' % (name.encode(), text)
        parts.append(text)
    return theirs + b"\n" + _BEGIN + b"".join(parts) + _END


def extends_base(content: bytes) -> bool:
    return bool(re.search(rb"""\{\{-?\s*template\s+["`]base["`]""", content))


def detects(content: bytes) -> bool:
    """Return whether the runtimes that K3s finds become handlers."""
    return extends_base(content) or bool(re.search(rb"\{\{-?\s*range[^}]*\.ExtraRuntimes", content))


def defines(content: bytes, name: str) -> bool:
    header = rb"""^[ \t]*\[[^\]\n]*\.\s*runtimes\s*\.\s*["']?%s["']?\s*[.\]]""" % re.escape(name.encode())
    return bool(re.search(header, content, re.M))


def _literal(toml: bytes) -> bytes:
    """Hide double braces from Go. They can only be in a string here, where TOML has another spelling for them."""
    return toml.replace(b"{{", b"\\u007b\\u007b")
