"""kubelet's APIs for a DRA driver: plugin registration, DRA v1, and the gRPC probe."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import grpc

from . import protobuf
from .kubelet import Refused

SERVING = b"\x08\x01"


class Claim(NamedTuple):
    namespace: str
    uid: str
    name: str


def plugin_folder(driver):
    return Path(os.environ.get("KUBELET_PLUGINS_DIRECTORY_PATH", "/var/lib/kubelet/plugins"), driver)


def _listen(address, service, **methods):
    handlers = {
        name: grpc.unary_unary_rpc_method_handler(lambda request, _context, method=method: method(request))
        for name, method in methods.items()
    }
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(service, handlers)])
    server.add_insecure_port(address)
    server.start()
    return server


def serve_probes():
    port = int(os.environ.get("HEALTHCHECK_PORT", "-1"))
    return port >= 0 and _listen(f"0.0.0.0:{port}", "grpc.health.v1.Health", Check=lambda _request: SERVING)


def _device(request, pool, name, cdi_name):
    return protobuf.field(1, protobuf.message(request, pool, name, cdi_name))


def serve(driver, prepare, unprepare):
    """Start the servers, which run for as long as the caller keeps them. kubelet finds the socket by itself.

    `prepare(claim)` gives the request, pool, name and CDI name of each device.
    """
    turn = threading.Lock()

    def for_each_claim(act, error_field):
        def outcome(claim):
            try:
                with turn:
                    return b"".join(_device(*device) for device in act(claim) or ())
            except Refused as refusal:
                return protobuf.field(error_field, str(refusal))

        def answer(request):
            claims = [Claim(*map(bytes.decode, protobuf.values(each))) for each in protobuf.values(request)]
            return b"".join(protobuf.field(1, protobuf.message(claim.uid, outcome(claim))) for claim in claims)

        return answer

    def stop(*_signal):
        registration.unlink(missing_ok=True)
        endpoint.unlink(missing_ok=True)
        os._exit(0)

    registry = os.environ.get("KUBELET_REGISTRAR_DIRECTORY_PATH", "/var/lib/kubelet/plugins_registry")
    registration, endpoint = Path(registry, f"{driver}-reg.sock"), plugin_folder(driver) / "dra.sock"
    signal.signal(signal.SIGTERM, stop)
    return (
        _listen(
            f"unix:{endpoint}",
            "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin",
            NodePrepareResources=for_each_claim(prepare, 2),
            NodeUnprepareResources=for_each_claim(unprepare, 1),
        ),
        _listen(
            f"unix:{registration}",
            "pluginregistration.Registration",
            GetInfo=lambda _request: protobuf.message("DRAPlugin", driver, str(endpoint), "v1.DRAPlugin"),
            NotifyRegistrationStatus=lambda _request: b"",
        ),
        serve_probes(),
    )
