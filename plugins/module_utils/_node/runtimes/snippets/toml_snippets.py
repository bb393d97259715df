"""Render snippets for the owners that take a part of a containerd config: k0s, MicroK8s and EKS."""

from __future__ import annotations

import os

from ...._core import files
from ...formats import tables, toml_editor
from ...formats.tables import Path, Table
from ..containerd_shared.config import RUNTIMES
from .needs import Needs
from .snippet import Snippet, to_yaml

K0S_DROP_IN = "/etc/k0s/containerd.d/gpu-node.toml"
MICROK8S_TEMPLATE = "/var/snap/microk8s/current/args/containerd-template.toml"


def k0s(needs: Needs) -> Snippet:
    """Return a drop-in. With containerd 2, k0s does not start on one of version 2. Before that, k0s merges them."""
    root = needs.config.root
    if not (root.content or b"").startswith(b"# k0s_managed=true"):
        where = needs.config.cri_sources[-1].path if needs.config.cri_sources else root.path
        after = "k0s does not manage that file, so it ignores drop-ins. Then run `k0s stop` and `k0s start`."
        return _by_hand(needs, "gpu-node-k0s.toml", where, after)
    body = _toml(needs.config.cri_path, needs.ours, version=needs.config.version)
    instructions = f"Save this on the node as {K0S_DROP_IN}. k0s then reloads containerd by itself."
    if not needs.config.merges:
        instructions += " Remove it before an upgrade to k0s 1.36, which does not start with a version 2 drop-in."
    return Snippet("gpu-node-k0s.toml", body, instructions)


def microk8s(needs: Needs) -> Snippet:
    after = "Keep its ${...} placeholders. Then run `snap restart microk8s.daemon-containerd`."
    beside = os.path.join(os.path.dirname(needs.config.root.path), os.path.basename(MICROK8S_TEMPLATE))
    is_current = os.path.realpath(beside) == os.path.realpath(MICROK8S_TEMPLATE) or files.read_bytes(beside) is None
    return _by_hand(needs, "gpu-node-microk8s.toml", MICROK8S_TEMPLATE if is_current else beside, after)


def eks(needs: Needs) -> Snippet:
    """Return what nodeadm merges key by key. It drops runc once NVIDIA's runtime is there, so our model is repeated."""
    model = tables.without_zeros(tables.subtable(needs.table, (*RUNTIMES, needs.model)))
    table = tables.merged({"containerd": {"runtimes": {needs.model: model}}}, needs.ours)
    config = _toml(needs.config.cri_path, table, **({"imports": needs.imports} if needs.imports else {}))
    data = {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"containerd": {"config": config}}}
    instructions = (
        "This node keeps its handlers by itself. For new nodes whose image has the toolkit, add this to the user data "
        "of the node group, as a part with Content-Type application/node.eks.aws."
    )
    return Snippet("gpu-node-nodeconfig.yaml", to_yaml(data), instructions)


def _toml(cri_path: Path, table: Table, **top: object) -> str:
    data: Table = dict(top)
    tables.put(data, cri_path, table)
    return toml_editor.rewrite(b"", data, "The snippet").decode()


def _by_hand(needs: Needs, filename: str, path: str, after: str) -> Snippet:
    """Return settings to paste in. A table may come only once in a file, so this says which ones are there."""
    config = needs.config
    present = toml_editor.headers((config.cri_sources or [config.root])[-1].content or b"")
    sections: dict[Path, list[str]] = {}
    for key, value in tables.leaves(needs.missing):
        line = f"  {toml_editor.dotted(key[-1:])} = {toml_editor.render(value)}\n"
        sections.setdefault(config.cri_path + key[:-1], []).append(line)
    body = "".join(
        f"\n# {'Set under the existing header' if header in present else 'Append'}:\n"
        f"[{toml_editor.dotted(header)}]\n{''.join(lines)}"
        for header, lines in sections.items()
    )
    if not body:
        return Snippet(filename, "", f"{path} needs nothing more.")
    return Snippet(filename, body, f"Put these settings into {path} on the node. {after}")
