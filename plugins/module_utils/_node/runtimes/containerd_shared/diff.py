"""A diff that cannot hold a secret: it is made from chosen settings, never from a file's text."""

from __future__ import annotations

from ...._core.plan import text_diff
from ...formats import tables, toml_syntax
from ...formats.tables import Path
from .config import CRI_V1, CRI_V2, CRI_V3, DEFAULT_NAME, RUNTIMES
from .pod_annotations import CONTAINER, POD

_TOP = ("version", "imports", "disabled_plugins", "required_plugins")
_SETTINGS = (("enable_cdi",), ("cdi_spec_dirs",), DEFAULT_NAME)
_HANDLER_KEYS = ("runtime_type", "base_runtime_spec", "sandbox_mode", "sandboxer", "BinaryName", CONTAINER, POD)


def of_file(path: str, old: bytes | None, new: bytes | None) -> dict[str, str]:
    return text_diff(path, _view(path, old), _view(path, new))


def _view(name: str, content: bytes | None) -> str:
    data = toml_syntax.parse(content or b"", name)
    lines = [f"{key} = {toml_syntax.render(data[key])}" for key in _TOP if key in data]
    for plugin in (CRI_V1, CRI_V2, CRI_V3):
        section: Path | None = None
        for path, value in tables.leaves(tables.subtable(data, ("plugins", plugin))):
            if path not in _SETTINGS and not tables.within(path, RUNTIMES):
                continue
            if path[:-1] != section:
                section = path[:-1]
                lines.append(f"[{toml_syntax.dotted(('plugins', plugin, *section))}]")
            harmless = path in _SETTINGS or path[-1] in _HANDLER_KEYS or isinstance(value, bool) or not value
            lines.append(
                f"  {toml_syntax.dotted(path[-1:])} = {toml_syntax.render(value) if harmless else '(not shown)'}"
            )
    return "".join(line + "\n" for line in lines)
