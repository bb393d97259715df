"""The device plugin API, v1beta1. Its few messages hold only strings and messages, so they are coded here."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import grpc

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
                *(_field(1, _message(*pair)) for pair in self.env.items()),
                *(_field(2, _message(*pair)) for pair in self.mounts.items()),
                *(_field(3, _message(*pair, "rw")) for pair in self.devices.items()),
                *(_field(4, _message(*pair)) for pair in self.annotations.items()),
                *(_field(5, _message(name)) for name in self.cdi_devices),
            ]
        )


def _field(number, value):
    data = value.encode() if isinstance(value, str) else value
    head, size = [number << 3 | 2], len(data)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + data


def _message(*values):
    return b"".join(_field(number, value) for number, value in enumerate(values, 1))


def _values(data):
    """The items of a message that has one repeated field."""
    position = 0
    while position < len(data):
        size = shift = 0
        while not shift or data[position] & 0x80:
            position += 1
            size |= (data[position] & 0x7F) << shift
            shift += 7
        yield data[position + 1 : position + 1 + size]
        position += 1 + size


def _start(resource, ids, allocate):
    def list_and_watch(_request, context):
        ended = threading.Event()
        context.add_callback(ended.set)
        yield b"".join(_field(1, _message(name, "Healthy")) for name in ids)
        ended.wait()

    def answer(request, context):
        try:
            grants = [allocate([name.decode() for name in _values(container)]) for container in _values(request)]
        except Refused as refusal:
            context.abort(grpc.StatusCode.UNKNOWN, str(refusal))
        return b"".join(_field(1, grant.encode()) for grant in grants)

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
        channel.unary_unary("/v1beta1.Registration/Register")(_message("v1beta1", socket.name, resource), timeout=5)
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
