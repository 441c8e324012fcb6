"""Bytes of any size in flat memory."""

import hashlib
import io
import tempfile
import threading
import weakref
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any, Self

from anyio import to_thread

CHUNK = 1 << 20


class Blob:
    """An append-only buffer that spills to an unlinked file, so no kill leaves it behind.

    It can be iterated any number of times, also at once, and pickles as its bytes.
    """

    def __init__(self, data: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(max_size=CHUNK)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0
        weakref.finalize(self, self._file.close)
        self.write(data)

    @classmethod
    async def of(cls, data: bytes | AsyncIterable[bytes]) -> Self:
        blob = cls()
        if isinstance(data, bytes):
            await blob.append(data)
        else:
            async for chunk in data:
                await blob.append(chunk)
        return blob

    def write(self, data: bytes) -> int:
        with self._lock:
            self._file.seek(self.size)
            self.size += self._file.write(data)
        return len(data)

    def tell(self) -> int:
        return self.size

    async def append(self, data: bytes) -> None:
        if self.size + len(data) <= CHUNK:
            self.write(data)
        else:
            await to_thread.run_sync(self.write, data)

    def read_at(self, offset: int, size: int = -1) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def open(self) -> io.BufferedReader:
        """A blocking reader with a position of its own."""
        return io.BufferedReader(_Reader(self), 1 << 16)

    def digest(self) -> str:
        return hashlib.file_digest(self.open(), "sha256").hexdigest()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self.size <= CHUNK:
            yield self.read_at(0)
            return
        for offset in range(0, self.size, CHUNK):
            yield await to_thread.run_sync(self.read_at, offset, CHUNK)

    def __reduce__(self) -> tuple[Any, ...]:
        return Blob, (self.read_at(0),)


class _Reader(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._blob.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._blob.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
