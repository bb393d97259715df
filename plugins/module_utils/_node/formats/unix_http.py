"""Ask a daemon a question over HTTP on its Unix socket."""

from __future__ import annotations

import http.client
import json
import socket
from collections.abc import Callable
from typing import Any

from ..._core import files, wait
from ..._core.errors import Failed


def get(address: str, path: str, seconds: float, require_alive: Callable[[], None] = lambda: None) -> bytes:
    """Return the body of the answer. Keep trying until the daemon answers or the time is up."""
    for left in wait.attempts(seconds, 0.2):
        try:
            return _get(address, path, max(left, 1))
        except (OSError, http.client.HTTPException) as error:
            require_alive()
            reason = str(error)
    raise Failed(f"{address} did not answer within {seconds:g} s: {reason}.")


def send(address: str, method: str, path: str, timeout: float, body: Any = None) -> tuple[int, bytes]:
    """Make one request, with `body` as JSON, and return the status and the content of the answer."""
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(timeout)
        stream.connect(address)
        connection = http.client.HTTPConnection("localhost")
        connection.sock = stream
        content = None if body is None else json.dumps(body)
        connection.request(method, path, content, {"Content-Type": "application/json"} if content else {})
        with connection.getresponse() as response:
            return response.status, response.read(files.MAX_BYTES)


def _get(address: str, path: str, timeout: float) -> bytes:
    status, content = send(address, "GET", path, timeout)
    if status != http.client.OK:
        raise http.client.HTTPException(f"status {status}")
    return content
