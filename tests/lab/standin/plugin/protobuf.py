"""Enough of Protocol Buffers for kubelet, whose messages hold only strings and messages."""


def field(number, value):
    data = value.encode() if isinstance(value, str) else value
    head, size = [number << 3 | 2], len(data)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + data


def message(*items):
    return b"".join(field(number, value) for number, value in enumerate(items, 1))


def values(data):
    """The values of a message's fields, in the order in which they were sent."""
    position = 0
    while position < len(data):
        size = shift = 0
        while not shift or data[position] & 0x80:
            position += 1
            size |= (data[position] & 0x7F) << shift
            shift += 7
        yield data[position + 1 : position + 1 + size]
        position += 1 + size
