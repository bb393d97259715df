"""Ask a running containerd for its CRI config: one gRPC call over its socket."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Callable, Iterator

from ...._core.errors import GpuError, HungError
from ...formats.tables import Table

MAX_REPLY_BYTES = 16 * 1024 * 1024
_METHOD = "/runtime.v1.RuntimeService/Status"
_VERBOSE_REQUEST = b"\x00\x00\x00\x00\x02\x08\x01"  # not compressed, two bytes long, field 1 (verbose) is true
_INFO_FIELD = 2
_UNIMPLEMENTED = "12"


class NotServedError(GpuError):
    """The daemon answers, but CRI is disabled or failed to load."""


def running_config(address: str, wait: float, before_retry: Callable[[], None] = lambda: None) -> Table:
    """CRI's config. A daemon that is still recovering its containers gets `wait` seconds."""
    deadline = time.monotonic() + wait
    while True:
        try:
            return _config(_call(address, max(deadline, time.monotonic() + 2)))
        except NotServedError:
            raise
        except PermissionError:
            raise GpuError(f"Only root may use {address}: use `become: true`.") from None
        except (OSError, GpuError) as error:
            if time.monotonic() >= deadline:
                raise HungError(f"containerd did not answer on {address} within {wait:g} s ({error}).") from None
        before_retry()
        time.sleep(0.1)


def _call(address: str, deadline: float) -> bytes:
    from h2 import config, connection, events, exceptions

    client = connection.H2Connection(config.H2Configuration(header_encoding="utf-8"))
    client.initiate_connection()
    request = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": _METHOD}
    client.send_headers(1, [*request.items(), ("content-type", "application/grpc"), ("te", "trailers")])
    client.send_data(1, _VERBOSE_REQUEST, end_stream=True)
    body = b""
    headers: dict[object, object] = {}
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(max(0.01, deadline - time.monotonic()))
        stream.connect(address.removeprefix("unix://"))
        while "grpc-status" not in headers:
            stream.sendall(client.data_to_send())
            received = stream.recv(1 << 16)
            if not received or len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                raise GpuError("the reply did not end")
            try:
                news = client.receive_data(received)
            except exceptions.H2Error:
                raise GpuError("the reply is not gRPC") from None
            for event in news:
                if isinstance(event, (events.ResponseReceived, events.TrailersReceived)):
                    headers.update((header[0], header[1]) for header in event.headers or [])
                elif isinstance(event, events.DataReceived):
                    body += event.data or b""
                    client.acknowledge_received_data(event.flow_controlled_length or 0, 1)
    if headers["grpc-status"] == _UNIMPLEMENTED:
        raise NotServedError("containerd runs, but its CRI plugin did not load.")
    if headers["grpc-status"] != "0":
        raise GpuError(f"CRI is not ready: gRPC status {headers['grpc-status']}")
    return body[5:]


def _config(reply: bytes) -> Table:
    try:
        entries = (dict(_fields(value)) for number, value in _fields(reply) if number == _INFO_FIELD)
        info = {entry.get(1): entry.get(2, b"") for entry in entries}
        return dict(json.loads(info[b"config"]))
    except (LookupError, TypeError, ValueError):
        raise GpuError("the reply holds no config") from None


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The length-delimited fields of a protobuf message. The two messages read here have no other kind."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        length, position = _varint(message, position)
        if tag & 7 == 2:
            yield tag >> 3, message[position : position + length]
            position += length


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = message[position]
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position
