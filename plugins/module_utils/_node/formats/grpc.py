"""Make one gRPC call over a Unix socket, and read the fields of a protobuf message."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator

from ..._core.errors import Failed

MAX_REPLY_BYTES = 16 * 1024 * 1024
_OK, _UNIMPLEMENTED = "0", "12"


class UnimplementedError(Failed):
    """The server answers, but does not have the method."""


def call(address: str, method: str, message: bytes, seconds: float) -> bytes:
    """Return the message of the reply. Raise OSError if the socket fails, and Failed if the server does."""
    from h2 import config, connection, events, exceptions

    deadline = time.monotonic() + seconds
    client = connection.H2Connection(config.H2Configuration(header_encoding="utf-8"))
    client.initiate_connection()
    request = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": method}
    client.send_headers(1, [*request.items(), ("content-type", "application/grpc"), ("te", "trailers")])
    # A message follows one byte that says whether it is compressed, and four that give its length.
    client.send_data(1, b"\0" + len(message).to_bytes(4, "big") + message, end_stream=True)
    body = b""
    headers: dict[object, object] = {}
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(seconds)
        stream.connect(address.removeprefix("unix://"))
        while "grpc-status" not in headers:
            stream.sendall(client.data_to_send())
            received = stream.recv(1 << 16)
            if not received or len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                raise Failed("the reply did not end")
            try:
                news = client.receive_data(received)
            except exceptions.H2Error:
                raise Failed("the reply is not gRPC") from None
            for event in news:
                if isinstance(event, (events.ResponseReceived, events.TrailersReceived)):
                    headers.update((header[0], header[1]) for header in event.headers or [])
                elif isinstance(event, events.DataReceived):
                    body += event.data or b""
                    client.acknowledge_received_data(event.flow_controlled_length or 0, 1)
    if headers["grpc-status"] == _UNIMPLEMENTED:
        raise UnimplementedError(f"{method} is not served")
    if headers["grpc-status"] != _OK:
        raise Failed(f"it is not ready: gRPC status {headers['grpc-status']}")
    return body[5:]


def fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the number and content of each length-delimited field. Any other field has to be a varint."""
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
