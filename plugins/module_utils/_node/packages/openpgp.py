"""Read key files, and take one key out of one: rpm, unlike apt, trusts every key of a file that it is given.

No command does this on every system. EL 10 need not have gpg, and rpm shows no whole fingerprint before version 6.
"""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
from collections.abc import Iterator

BEGIN, END = (f"-----{word} PGP PUBLIC KEY BLOCK-----" for word in ("BEGIN", "END"))
SIGNATURE, PRIMARY_KEY = 2, 6
# How a version 4 signature over a user id, or over the key itself, begins.
CERTIFICATIONS = tuple(bytes([4, kind]) for kind in (0x10, 0x11, 0x12, 0x13, 0x1F))
SIGNED_AT, KEY_LIFETIME = 2, 9


def keys(text: str) -> dict[str, str]:
    """Return each version 4 key with its subkeys and signatures, armoured, by fingerprint, or raise ValueError."""
    found: dict[str, bytes] = {}
    for block in re.findall(f"{BEGIN}([^-]*(?:-(?!----)[^-]*)*){END}", text):
        fingerprint = None
        for tag, body, packet in _packets(_decoded(block)):
            if tag == PRIMARY_KEY:
                fingerprint = _fingerprint(body)
            if fingerprint:
                found[fingerprint] = found.get(fingerprint, b"") + packet
    return {fingerprint: _armoured(data) for fingerprint, data in found.items()}


def expiries(data: bytes) -> dict[str, int | None]:
    """Return when each key ends, by fingerprint, according to its newest own signature, or raise ValueError."""
    if BEGIN.encode() in data:
        data = b"".join(
            _decoded(text[len(BEGIN) :].partition(END)[0]) for text in keys(data.decode("latin-1")).values()
        )
    found: dict[str, int | None] = {}
    fingerprint, made, newest = None, 0, -1
    for tag, body, _packet in _packets(data):
        if tag == PRIMARY_KEY and (fingerprint := _fingerprint(body)):
            found[fingerprint], made, newest = None, int.from_bytes(body[1:5], "big"), -1
        elif (
            tag == SIGNATURE and fingerprint and body[:2] in CERTIFICATIONS and bytes.fromhex(fingerprint[-16:]) in body
        ):
            told = _subpackets(body[6 : 6 + int.from_bytes(body[4:6], "big")])
            if told.get(SIGNED_AT, 0) > newest:
                newest, lifetime = told.get(SIGNED_AT, 0), told.get(KEY_LIFETIME)
                found[fingerprint] = made + lifetime if lifetime else None
    return found


def _subpackets(data: bytes) -> dict[int, int]:
    """Return the values of a signature's subpackets as numbers, by type."""
    found, start = {}, 0
    while start < len(data):
        _tag, header, length = _header((b"\xc0" + data[start : start + 5]).ljust(6, b"\0"))
        body = data[start + header - 1 : start + header - 1 + length]
        if body:
            found[body[0] & 0x7F] = int.from_bytes(body[1:5], "big")
        start += header - 1 + length
    return found


def _fingerprint(body: bytes) -> str | None:
    if body[:1] != b"\x04" or len(body) > 0xFFFF:
        return None
    return hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body, usedforsecurity=False).hexdigest().upper()


def _decoded(block: str) -> bytes:
    lines = (line.strip() for line in block.splitlines())
    try:
        return base64.b64decode("".join(line for line in lines if ":" not in line and line[:1] != "="), validate=True)
    except binascii.Error as error:
        raise ValueError("its text is damaged") from error


def _packets(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    start = 0
    while start < len(data):
        tag, header, length = _header(data[start : start + 6].ljust(6, b"\0"))
        end = start + header + length
        if end > len(data):
            raise ValueError("it is cut short")
        yield tag, data[start + header : end], data[start:end]
        start = end


def _header(head: bytes) -> tuple[int, int, int]:
    """Return the tag, and the lengths of the header and the body, as in section 4.2 of RFC 4880."""
    if head[0] & 0xC0 == 0x80 and head[0] & 3 != 3:
        size = 1 << (head[0] & 3)
        return head[0] >> 2 & 0xF, 1 + size, int.from_bytes(head[1 : 1 + size], "big")
    if head[0] & 0xC0 != 0xC0 or 224 <= head[1] < 255:
        raise ValueError("it holds something other than keys")
    if head[1] < 192:
        return head[0] & 0x3F, 2, head[1]
    if head[1] < 224:
        return head[0] & 0x3F, 3, ((head[1] - 192) << 8) + head[2] + 192
    return head[0] & 0x3F, 6, int.from_bytes(head[2:], "big")


def _armoured(data: bytes) -> str:
    """Return a key as text, with the checksum that older releases of rpm insist on."""
    checksum = 0xB704CE
    for byte in data:
        checksum ^= byte << 16
        for _bit in range(8):
            checksum = (checksum << 1) ^ (0x1864CFB if checksum & 0x800000 else 0)
    body, check = (base64.b64encode(each).decode() for each in (data, checksum.to_bytes(3, "big")))
    return "\n".join([BEGIN, "", *re.findall(".{1,64}", body), f"={check}", END, ""])
