"""What the node's own binary makes of a config."""

from __future__ import annotations

import os
import re
import tempfile

from ...._core import commands
from ...._core.errors import GpuError
from ...formats import toml_editor, toml_syntax
from ...formats.tables import Table
from .config import Config

# containerd's errors can quote a value, which may be a password. Only these parts of them are passed on.
_HARMLESS = re.compile(
    r"row \d+ column \d+|\(\d+, \d+\)|duplicated tables|already (?:exists|defined)|invalid character at start of key"
    r"|invalid (?:disabled plugin|required plugin|plugin key) URI|invalid UTF-8|unsupported config version"
    r"|drop-in config version \d+ higher than root config version \d+|cannot (?:decode|load) TOML \w+"
    r"|Can't convert|permission denied|no such file or directory"
)


def of_file(executable: str, path: str) -> Table:
    """The effective config of a root file and its imports. With no such file, the defaults."""
    if not os.path.exists(path):
        path = os.devnull
    return _dump(executable, path, f"{path}. Run `{executable} --config {path} config dump` to see its full message")


def of_plan(executable: str, config: Config) -> Table:
    """The effective config of files that are not written yet, from copies in a private temporary folder."""
    with tempfile.TemporaryDirectory(prefix="gpu-node-") as folder:
        copies = [os.path.join(folder, f"{index}.toml") for index in range(len(config.sources))]
        for source, copy in zip(config.sources, copies):
            data = {key: value for key, value in source.data.items() if key != "imports"}
            if source is config.root and copies[1:]:
                data["imports"] = copies[1:]
            with open(copy, "wb") as stream:
                stream.write(toml_editor.rewrite(source.content or b"", data, source.path))
        return _dump(executable, copies[0], f"{config.root.path} as it would be after the change")


def _dump(executable: str, path: str, subject: str) -> Table:
    result = commands.run([executable, "--config", path, "config", "dump"], check=False)
    if result.code:
        cause = ", ".join(dict.fromkeys(_HARMLESS.findall(result.err))) or f"exit status {result.code}"
        raise GpuError(f"containerd does not accept ({cause}) {subject}.")
    data = toml_syntax.parse(result.out.encode(), f"The output of `{executable} config dump`")
    data.pop("imports", None)
    return data
