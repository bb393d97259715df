"""Infer the user's settings from a release that has no record of them, such as one installed from our values file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..client.objects import dig
from ..nodes.sharing import Sharing
from . import plugin_configs
from .charts import MARK, Chart, Setup, Values

Path = tuple[str, ...]

# For NVIDIA's chart and the Operator's: the value that has our config file, and the key of its files.
CONFIGS = ((("config",), "map"), (("devicePlugin", "config"), "data"))
# The copies of HAMi's certificate job in personal accounts, which our values replace.
REPLACED_IMAGES = ("jettech/kube-webhook-certgen", "liangjw/kube-webhook-certgen")


def settings(chart: Chart, values: Values) -> dict[str, Any]:
    sharing = next((found for _path, found in _our_configs(values)), None)
    return {**(sharing.settings if sharing else {}), "image_mirrors": _mirrors(chart, values)}


def users_values(chart: Chart, setup: Setup, values: Values) -> Values:
    """Return the values that do not follow from the set-up."""
    fixed, free = chart.make(replace(setup, mirrors=_mirrors(chart, values)))
    ours = [(MARK,), *(path for path, _sharing in _our_configs(values))]
    ours += [path for path, image in _images(values) if image.endswith(REPLACED_IMAGES)]
    result: Values = {}
    for path, value in _leaves(values):
        if any(path[: len(each)] == each for each in ours) or _is_ours(path, value, dig(free, *path)):
            continue
        own = dig(fixed, *path)
        if own is None:
            _put(result, path, value)
        elif isinstance(own, list) and isinstance(value, list):
            # These are variables, to which the user may have added.
            names = {each["name"] for each in own} | {"CDI_FEATURE_FLAGS"}
            if added := [each for each in value if each["name"] not in names]:
                _put(result, path, added)
    return result


def _put(values: Values, path: Path, value: Any) -> None:
    for key in path[:-1]:
        values = values.setdefault(key, {})
    values[path[-1]] = value


def _is_ours(path: Path, value: Any, own: Any) -> bool:
    """Return whether we gave a value that the user may replace. `own` is what we give now."""
    if own is not None and path[-1] == "tolerations":
        return bool(value) and all(each in own for each in value)
    return own is not None and value == own


def _leaves(values: Values, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _our_configs(values: Values) -> Iterator[tuple[Path, Sharing]]:
    for path, key in CONFIGS:
        texts = dig(values, *path, key, default={})
        config = plugin_configs.parse(texts["default"]) if list(texts) == ["default"] else None
        if config and (sharing := Sharing.of_config(config)) and sharing.wrote(config):
            yield path, sharing


def _images(values: Values) -> Iterator[tuple[Path, str]]:
    for path, value in _leaves(values):
        if path[-1] == "repository" and isinstance(value, str):
            yield path[:-1], "/".join(filter(None, [dig(values, *path[:-1], "registry"), value]))


def _mirrors(chart: Chart, values: Values) -> dict[str, str]:
    """Return the mirrors that explain why the release's images are not where ours are."""
    installed = dict(_images(values))
    found: dict[str, set[str]] = {}
    for path, image in _images(chart.make(Setup("envvar"))[1]):
        registry, _slash, name = image.partition("/")
        if installed.get(path, image) != image and installed[path].endswith(f"/{name}"):
            found.setdefault(registry, set()).add(installed[path].removesuffix(f"/{name}"))
        elif path in installed and not installed[path].endswith(REPLACED_IMAGES):
            found.setdefault(registry, set()).add(registry)
    return {registry: min(places) for registry, places in found.items() if len(places) == 1 and registry not in places}
