"""Decide which annotations a handler passes on to its OCI runtime.

A device plugin writes container annotations. A pod's author writes pod annotations, so a CDI prefix among those lets
any pod ask NVIDIA's runtime for any GPU.
"""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable

from ...formats.tables import Table
from .settings import Handler

CONTAINER = "container_annotations"
POD = "pod_annotations"
CDI_DOMAINS = ("cdi.k8s.io", "nvidia.cdi.k8s.io")


def patterns(handler: Table, key: str) -> list[str]:
    value = handler.get(key)
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def reaching_cdi(globs: Iterable[str]) -> list[str]:
    """Return the globs that match some CDI annotation. As in Go's path.Match, a star stops at a slash."""
    domains = {glob: glob.partition("/")[0].replace("[^", "[!").replace("\\", "") for glob in globs if "/" in glob}
    return [glob for glob, domain in domains.items() if any(fnmatch.fnmatchcase(name, domain) for name in CDI_DOMAINS)]


def safe_to_copy(template: Table) -> Table:
    """Return a handler's table without the pod annotations that reach CDI."""
    found = patterns(template, POD)
    unsafe = reaching_cdi(found)
    if not unsafe:
        return template
    kept = [glob for glob in found if glob not in unsafe]
    return {**{key: value for key, value in template.items() if key != POD}, **({POD: kept} if kept else {})}


def joined(*lists: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(glob for globs in lists for glob in globs))


def warnings(handlers: dict[str, Handler], ours: Iterable[str], template: str) -> list[str]:
    """Say what our handlers lack of the one that they copy."""
    is_copied = template in handlers and template not in ours
    if unsafe := ", ".join(reaching_cdi(handlers[template].pod_annotations) if is_copied else []):
        return [f"The handler {template} has pod_annotations {unsafe}. They were not copied to the NVIDIA handlers."]
    return []
