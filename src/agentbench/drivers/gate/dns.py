"""As much of DNS as it takes to answer one question with one IPv4 address."""

import socket
import struct
from collections.abc import Awaitable, Callable

from agentbench.drivers.gate.relay.link import ResetError

_A = b"\0\1\0\1"  # Type and class.
_ANSWERED, _NO_SUCH_NAME = 0x8580, 0x8583


async def answer(query: bytes, look_up: Callable[[str], Awaitable[str | None]]) -> bytes:
    labels, position = [], 12
    while position < min(len(query), 12 + 255) and 0 < (size := query[position]) < 64:
        labels.append(query[position + 1 : position + 1 + size])
        position += 1 + size
    question = query[12 : position + 5]
    if len(query) < position + 5 or query[position]:
        raise ResetError
    address = await look_up(b".".join(labels).decode("latin-1"))
    record = b""
    if address and question.endswith(_A):
        # It points at the question's name, and may not be cached: the rules change by phase.
        record = b"\xc0\x0c" + _A + struct.pack("!IH", 0, 4) + socket.inet_aton(address)
    flags = _ANSWERED if address else _NO_SUCH_NAME
    return query[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0) + question + record
