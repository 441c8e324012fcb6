"""Reading a channel piece by piece."""

import asyncio
from collections.abc import Awaitable, Callable

from agentbench.drivers.gate.relay.link import ResetError


class Reader:
    def __init__(self, read: Callable[[], Awaitable[bytes]]) -> None:
        self._read = read
        self._held = bytearray()
        self._pieces = 0

    async def peek(self, size: int = 1) -> bytes:
        """The next `size` bytes, or fewer at the end, left in place."""
        self._pieces += 1
        if self._pieces % 256 == 0:  # A megabyte of tiny pieces must not hold the event loop.
            await asyncio.sleep(0)
        while len(self._held) < size and (data := await self._read()):
            self._held += data
        return bytes(self._held[:size])

    async def exactly(self, size: int) -> bytes:
        if len(await self.peek(size)) < size:
            raise ResetError
        return self._take(size)

    async def some(self, limit: int | None = None, *, line: bool = False) -> bytes:
        """What has come, up to `limit` bytes and, with `line`, a line feed. Empty at the end."""
        if not (self._held or limit or line):
            return await self._read()
        await self.peek()
        size = (line and self._held.find(b"\n") + 1) or len(self._held)
        return self._take(min(size, limit or size))

    async def line(self, limit: int) -> bytes:
        line = bytearray()
        while not line.endswith(b"\n"):
            if len(line) >= limit or not (data := await self.some(limit, line=True)):
                raise ResetError
            line += data
        return bytes(line)

    def _take(self, size: int) -> bytes:
        data = bytes(self._held[:size])
        del self._held[:size]
        return data
