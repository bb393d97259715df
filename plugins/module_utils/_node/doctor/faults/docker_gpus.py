"""A Docker under which `docker run --gpus` fails, whatever other ways to a GPU it has."""

from __future__ import annotations

from collections.abc import Iterator

from ...._core.finding import DRIVER, WARNING, Finding, site
from ...runtimes.docker import daemon, gpus, settings
from ..node import Node

ANSWER_SECONDS = 5


def check(node: Node) -> Iterator[Finding]:
    engine = next((each for each in node.engines() if each.name == "docker" and not each.problem), None)
    docker = daemon.find() if engine else None
    if not (engine and docker and docker.service.pid) or docker.is_snap:
        return
    version = engine.version or ""
    if gpus.needs_restart(docker.service, version, docker.address(docker.config()), ANSWER_SECONDS):
        yield Finding(
            "docker-gpus-unavailable",
            "runtime",
            gpus.PENDING,
            [f"dockerd (pid {docker.service.pid}) answers a request for NVIDIA's GPUs with `{gpus.NO_DRIVER}`"],
            "If the restart would stop containers, drain the node first or add gpu_allow_disruption=true.",
            site(),
        )
    elif engine.nvidia_handlers:
        told = settings.Settings(engine.handlers, engine.default_handler, engine.spec_dirs)
        if obstacle := gpus.obstacle(docker.service, version, told):
            handler, *_others = engine.nvidia_handlers
            yield Finding(
                "docker-gpus-unavailable",
                "runtime",
                obstacle,
                [f"Docker {version} has the default runtime {engine.default_handler}"],
                f"Until then, use --runtime {handler} with NVIDIA_VISIBLE_DEVICES.",
                severity=WARNING,
                follows=(*DRIVER, "handler-binary-missing"),
            )
