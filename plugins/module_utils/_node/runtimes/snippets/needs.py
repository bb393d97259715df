"""Work out what an owner's containerd config must hold, from the config that it has now."""

from __future__ import annotations

from dataclasses import dataclass

from ...formats import tables
from ...formats.tables import Table
from ..containerd_shared import handlers, pod_annotations, settings
from ..containerd_shared.config import DEFAULT_NAME, RUNTIMES, Config
from ..containerd_shared.handlers import Claims
from ..request import Request


@dataclass(frozen=True)
class Needs:
    config: Config
    table: Table
    """This is the CRI table, with our part in it."""
    ours: Table
    """This is our whole part, which is the same before and after it is applied."""
    missing: Table
    model: str
    warnings: list[str]

    @property
    def imports(self) -> list[str]:
        """Return the root file's, if they load our drop-in. A file without them would make us restart containerd."""
        return list(self.config.root.data["imports"]) if self.config.loads(self.config.drop_in) else []


def of(config: Config, request: Request, claims: Claims) -> Needs:
    found = handlers.in_force(config)
    wanted, _stale, claims = handlers.needs(config, request, claims)
    table = tables.merged(found, wanted)
    ours: Table = {}
    if config.release >= (1, 7):
        # It is on by default from 2.0, and 2.2 warns about any mention.
        if not config.merges or "enable_cdi" in config.cri_table(*config.cri_sources) or not request.enable_cdi:
            ours["enable_cdi"] = request.enable_cdi
        if request.spec_dirs:
            ours["cdi_spec_dirs"] = request.spec_dirs
    if request.default_handler:
        tables.put(ours, DEFAULT_NAME, request.default_handler)
    for name in request.handlers:
        tables.put(ours, (*RUNTIMES, name), tables.without_zeros(tables.subtable(table, (*RUNTIMES, name))))
    missing: Table = {}
    for path, value in tables.leaves(wanted):
        if (value or tables.get(found, path)) and not tables.same(value, tables.get(found, path)):
            tables.put(missing, path, value)
    warnings = pod_annotations.warnings(settings.from_daemon(table).handlers, list(request.handlers), claims.template)
    return Needs(config, table, ours, missing, claims.template, warnings)
