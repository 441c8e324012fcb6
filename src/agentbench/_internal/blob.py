"""Bytes of any size in flat memory."""

import hashlib
import io
import os
import tempfile
import threading
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from typing import IO, Any, Self

from anyio import to_thread

CHUNK = 1 << 20
_BLOCK = 1 << 16  # The length of a run of zeros that becomes a hole.
_ZEROS = bytes(CHUNK)


def is_zeros(data: bytes) -> bool:
    """Whether `data`, of at most `CHUNK` bytes, holds nothing but zeros."""
    return _ZEROS.startswith(data)


def disk_needed(data: bytes) -> int:
    """How much of `data` a blob writes to disk."""
    return sum(len(block) for _, block in _blocks_to_write(data))


def _blocks_to_write(data: bytes) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        if not is_zeros(block):
            yield start, block


class Blob:
    """An append-only buffer that spills to an unlinked file, so no kill leaves it behind.

    It can be iterated any number of times, also at once, and pickles as its bytes. Runs of zeros
    become holes in the file, and take no room.
    """

    def __init__(self, data: bytes = b"") -> None:
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self.size = 0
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
            if self._file is None and self.size + len(data) > CHUNK:
                self._spill()
            if self._file is None:
                self._memory += data
            else:
                self._write_to(self._file, data, self.size)
            self.size += len(data)
        return len(data)

    def _spill(self) -> None:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._write_to(file, bytes(self._memory), 0)
        self._file, self._memory = file, bytearray()

    def _write_to(self, file: IO[bytes], data: bytes, offset: int) -> None:
        for start, block in _blocks_to_write(data):
            written = 0
            while written < len(block):  # A disk that is nearly full takes only a part.
                written += os.pwrite(file.fileno(), block[written:], offset + start + written)

    def close(self) -> None:
        """Free the disk now, and not when the blob is collected. It cannot be used afterwards."""
        with self._lock:
            if self._file is not None:
                self._file.close()

    def tell(self) -> int:
        return self.size

    async def append(self, data: bytes) -> None:
        if self.size + len(data) <= CHUNK:
            self.write(data)
        else:
            await to_thread.run_sync(self.write, data)

    def read_at(self, offset: int, size: int = -1) -> bytes:
        with self._lock:
            left = max(0, self.size - offset)
            size = left if size < 0 else min(size, left)
            if self._file is None:
                return bytes(self._memory[offset : offset + size])
            data = b""
            while len(data) < size:
                part = os.pread(self._file.fileno(), size - len(data), offset + len(data))
                if not part:
                    break
                data += part
            return data.ljust(size, b"\0")  # The file stops short of a hole at its end.

    def open(self, start: int = 0, size: int | None = None) -> io.BufferedReader:
        """A blocking reader with a position of its own, of all of it or of a part."""
        return io.BufferedReader(_BlobReader(self, start, size), 1 << 16)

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


class _BlobReader(io.RawIOBase):
    def __init__(self, blob: Blob, start: int, size: int | None) -> None:
        self._blob = blob
        self._start = start
        self._fixed_size = size
        self._position = 0

    @property
    def _size(self) -> int:
        return self._blob.size - self._start if self._fixed_size is None else self._fixed_size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        left = max(0, self._size - self._position)
        data = self._blob.read_at(self._start + self._position, min(left, len(buffer)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
