"""Copying a path out of a sandbox, within limits on its size, its entries and our disk."""

import errno
import re
import shutil
import tarfile
import tempfile
from contextlib import suppress

import anyio
from anyio import to_thread

from agentbench._internal.blob import CHUNK, Blob, disk_needed
from agentbench._internal.concurrency import uninterrupted
from agentbench.errors import SandboxError, TooLargeError
from agentbench.sandbox.archives import MAX_ENTRIES, Tree
from agentbench.sandbox.commands import try_as_root
from agentbench.sandbox.protocols import SandboxBackend

MAX_ARCHIVE = 16 << 30
_MANY_ENTRIES = 200_000  # Past this, a folder is counted before any more of it is copied.
_TIMEOUT_SECONDS = 900
_DISK_RESERVE = 4 << 20  # A copy stops short of the last free bytes, which others may need.


async def copy_out(backend: SandboxBackend, path: str, limit: int = MAX_ARCHIVE) -> Tree:
    """Copy what is at `path` now. A link at its end is not followed.

    Raises `NotFoundError`, `TooLargeError`, or `OSError` if this machine has no space for a copy
    that is within the limits.
    """
    with suppress(_TooManyEntriesError):
        return await _copy(backend, path, limit, _MANY_ENTRIES)
    # The sandbox counts entries far faster than it sends them. The copy is given up for that and
    # begun again, because Docker runs no command in a container while it is sending its files.
    if await _count_inside(backend, path) > MAX_ENTRIES:
        raise _too_many(path)
    try:
        return await _copy(backend, path, limit, MAX_ENTRIES)
    except _TooManyEntriesError:
        raise _too_many(path) from None


class _TooManyEntriesError(Exception):
    """A copy has passed the number of entries that it was allowed."""


def _too_many(path: str) -> TooLargeError:
    return TooLargeError(f"{path} holds more than {MAX_ENTRIES} entries")


async def _count_inside(backend: SandboxBackend, path: str) -> int:
    """Have the sandbox count the entries, up to one past the limit. Return 0 if it cannot."""
    script = r"""find "$1" -print0 | tr -cd '\000' | head -c "$2" | wc -c"""
    argv = ["/bin/sh", "-c", script, "sh", path, str(MAX_ENTRIES + 1)]
    result = await try_as_root(backend, argv, max_output=100, timeout=_TIMEOUT_SECONDS)
    try:
        return int(result.stdout) if result else 0
    except ValueError:  # The copy counts too, so only time is lost.
        return 0


async def _copy(backend: SandboxBackend, path: str, limit: int, max_entries: int) -> Tree:
    spool = _Spool(path, max_entries)
    chunks = backend.get_tar(path)
    size = 0
    batch = bytearray()  # Chunks can be small, and each trip to a thread has a cost.
    try:
        while True:
            with anyio.move_on_after(_TIMEOUT_SECONDS) as wait:
                chunk = await anext(chunks, None)
            if wait.cancelled_caught:
                raise SandboxError(f"the sandbox stopped sending {path}")
            if chunk is None:
                return await to_thread.run_sync(spool.finish, bytes(batch))
            size += len(chunk)
            if size > limit:
                raise TooLargeError(f"{path} is larger than the limit of {limit} bytes")
            batch += chunk
            if len(batch) > CHUNK:
                await to_thread.run_sync(spool.write, bytes(batch))
                batch.clear()
    except BaseException:
        spool.discard()  # The error's traceback would hold on to the disk.
        raise
    finally:
        close = getattr(chunks, "aclose", None)  # A backend's iterator need not be a generator.
        if close is not None:
            await uninterrupted(close())


class _Spool:
    """A tar on its way into `TMPDIR`. Its methods block.

    If the disk runs short, the copy is dropped and the rest is only measured. That tells a path
    that would never fit, which is too large, from a disk that something else has filled.
    """

    def __init__(self, path: str, max_entries: int) -> None:
        self._path = path
        self._max_entries = max_entries
        self._blob = Blob()
        self._tree = Tree(self._blob)
        self._entries = _EntryCounter()
        self._disk_needed = 0
        self._shortage: OSError | None = None

    def write(self, data: bytes) -> None:
        self._entries.feed(data)
        if self._entries.count > self._max_entries:
            raise _TooManyEntriesError
        if self._shortage is None and self._blob.size + len(data) <= CHUNK:
            self._blob.write(data)  # This much stays in memory.
            return
        folder = tempfile.gettempdir()
        disk = shutil.disk_usage(folder)
        needed = disk_needed(data)
        self._disk_needed += needed
        has_size = disk.total > 0  # An unlimited tmpfs reports none.
        if has_size and self._disk_needed > disk.total // 2:
            raise TooLargeError(
                f"a copy of {self._path} would take more than {disk.total // 2} bytes, which is"
                f" half of the file system of {folder}: set TMPDIR to a larger one"
            )
        if self._shortage:
            return
        try:
            if has_size and disk.free < needed + _DISK_RESERVE:
                raise OSError(errno.ENOSPC, f"No space left for a copy of {self._path}", folder)
            self._blob.write(data)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self._shortage = error
            self.discard()
        else:
            self._tree.scan(is_whole=False)

    def finish(self, data: bytes) -> Tree:
        self.write(data)
        if self._shortage:
            raise self._shortage
        self._tree.scan(is_whole=True)
        return self._tree

    def discard(self) -> None:
        self._blob.close()


class _EntryCounter:
    """Counts a tar's entries as it passes, far faster than `tarfile` and in no memory.

    It stops at a header that it cannot read, and leaves the rest to `Tree`.
    """

    _EXTENSIONS = b"xgLK"  # The types of header that only describe the next one.
    _SIZE_FIELD = slice(124, 136)
    _TYPE_FIELD = 156
    _PAX_SIZE = re.compile(rb"(?:^|\n)\d+ size=\d+\n")

    def __init__(self) -> None:
        self.count = 0
        self._to_skip = 0
        self._unread = b""
        self._stopped = False

    def feed(self, data: bytes) -> None:
        if self._stopped:
            return
        data = self._unread + data
        position = self._to_skip
        # A header is read together with the block after it, which holds a PAX header's fields.
        while position + 2 * tarfile.BLOCKSIZE <= len(data):
            body = position + tarfile.BLOCKSIZE
            header = data[position:body]
            kind = header[self._TYPE_FIELD]
            size = _size(header[self._SIZE_FIELD])
            # A file of 8 GiB can have its size in a PAX header, and 0 in its own.
            has_pax_size = kind == ord("x") and self._PAX_SIZE.search(
                data[body : body + tarfile.BLOCKSIZE]
            )
            if size is None or has_pax_size:
                self._stopped = True
                return
            if kind not in self._EXTENSIONS:
                self.count += 1
            padding = -size % tarfile.BLOCKSIZE
            position = body + size + padding
        self._to_skip = max(0, position - len(data))
        self._unread = data[position:]


def _size(field: bytes) -> int | None:
    """Read the size in a tar header. Return `None` if it has none, as at the end of the tar."""
    if field[0] == 0x80:  # This marks a binary number. Sizes are otherwise octal text.
        return int.from_bytes(field[1:])
    digits = field.strip(b" \0")
    try:
        return int(digits, 8) if digits.isdigit() else None
    except ValueError:
        return None
