"""The device plugin API, v1beta1."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from . import protobuf

FOLDER = Path("/var/lib/kubelet/device-plugins")
KUBELET = FOLDER / "kubelet.sock"


class Refused(Exception):
    """An allocation fails with this message."""


@dataclass
class Grant:
    """What a container is given."""

    env: dict = field(default_factory=dict)
    mounts: dict = field(default_factory=dict)  # path in the container -> path on the host
    devices: dict = field(default_factory=dict)  # the same
    annotations: dict = field(default_factory=dict)
    cdi_devices: list = field(default_factory=list)

    def encode(self):
        return b"".join(
            [
                *(protobuf.field(1, protobuf.message(*pair)) for pair in self.env.items()),
                *(protobuf.field(2, protobuf.message(*pair)) for pair in self.mounts.items()),
                *(protobuf.field(3, protobuf.message(*pair, "rw")) for pair in self.devices.items()),
                *(protobuf.field(4, protobuf.message(*pair)) for pair in self.annotations.items()),
                *(protobuf.field(5, protobuf.message(name)) for name in self.cdi_devices),
            ]
        )


def _start(resource, ids, allocate):
    def list_and_watch(_request, context):
        ended = threading.Event()
        context.add_callback(ended.set)
        yield b"".join(protobuf.field(1, protobuf.message(name, "Healthy")) for name in ids)
        ended.wait()

    def answer(request, context):
        try:
            grants = [
                allocate([name.decode() for name in protobuf.values(container)])
                for container in protobuf.values(request)
            ]
        except Refused as refusal:
            context.abort(grpc.StatusCode.UNKNOWN, str(refusal))
        return b"".join(protobuf.field(1, grant.encode()) for grant in grants)

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(answer),
    }
    socket = FOLDER / f"nvidia-{resource.partition('/')[2]}.sock"
    socket.unlink(missing_ok=True)
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    return server, socket


def _register(resource, socket):
    with grpc.insecure_channel(f"unix:{KUBELET}", [("grpc.default_authority", "localhost")]) as channel:
        channel.unary_unary("/v1beta1.Registration/Register")(
            protobuf.message("v1beta1", socket.name, resource), timeout=5
        )
    print(f"Registered device plugin for '{resource}' with Kubelet", flush=True)


def exit_on_sigterm():
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))


def serve(resources, allocate):
    """Offer each resource's device IDs for good. A kubelet that restarts deletes our sockets."""
    while True:
        started = {resource: _start(resource, ids, allocate) for resource, ids in resources.items()}
        try:
            for resource, (_server, socket) in started.items():
                _register(resource, socket)
            while all(socket.exists() for _server, socket in started.values()):
                time.sleep(0.5)
        except grpc.RpcError as error:
            print(f"Could not register device plugin: {error.details()}", file=sys.stderr, flush=True)
        for server, _socket in started.values():
            server.stop(0).wait()
        time.sleep(1)
