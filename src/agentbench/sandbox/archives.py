"""Reading the tars that come out of a sandbox, none of which is trusted."""

import os
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import IO

import attrs

from agentbench._internal.blob import CHUNK, Blob, is_zeros
from agentbench.errors import SandboxError, TooLargeError
from agentbench.secrets import Mask

MAX_ENTRIES = 1_000_000
_MAX_HEADERS = 1 << 20  # What the headers of one entry can take, with its name and attributes.


class Tree:
    """The entries of a tar that are safe to use. Scanning it and reading from it both block.

    It is empty until `scan` is called. After that, several threads can read it at once. A hard link
    reads as the file that it names.

    Attributes:
        entries: Each entry, by its path below the tar's root. The root itself is `""`.
        skipped: A message for each entry that was left out.
    """

    def __init__(self, blob: Blob | None) -> None:
        self.entries: dict[str, tarfile.TarInfo] = {}
        self.skipped: list[str] = []
        self._blob = blob or Blob()
        self._scanned_to = 0

    @cached_property
    def _tar(self) -> tarfile.TarFile:
        # It stays open for as long as the tree lives, and holds no resource but the blob.
        return tarfile.open(fileobj=self._blob.open(), mode="r:")

    def scan(self, *, is_whole: bool) -> None:
        """Add the entries that the blob holds so far. It can be called while the blob grows.

        Until the tar `is_whole`, those near its end are left, since their headers may be cut off.
        """
        with _readable():
            while is_whole or self._scanned_to + _MAX_HEADERS <= self._blob.size:
                info = self._tar.next()
                if info is None:
                    return
                if len(self.entries) + len(self.skipped) >= MAX_ENTRIES:
                    raise TooLargeError(f"a folder holds more than {MAX_ENTRIES} entries")
                self._add(info)
                self._scanned_to = self._tar.offset

    def open(self, path: str) -> IO[bytes] | None:
        """Open a regular file. Return `None` for a folder or a link."""
        info = self.entries[path]
        return self._blob.open(info.offset_data, info.size) if info.isreg() else None

    def read(self, path: str, offset: int = 0, size: int | None = None) -> bytes:
        info = self.entries[path]
        left = info.size - offset
        return self._blob.read_at(info.offset_data + offset, min(left, size or left))

    def _add(self, info: tarfile.TarInfo) -> None:
        path = _below_root(info.name)
        target = self.entries.get(_below_root(info.linkname), info) if info.islnk() else info
        parent = self.entries.get(path.rpartition("/")[0])
        if info.name.startswith("/") or ".." in info.name.split("/") or path in self.entries:
            self.skipped.append(f"{info.name} is not a safe path")
        elif path and not (parent and parent.isdir()):
            self.skipped.append(f"{info.name} does not lie in a folder")
        elif target.issparse() or not (target.isreg() or target.isdir() or target.issym()):
            self.skipped.append(f"{info.name} is a FIFO, device or other special file")
        else:
            self.entries[path] = target

    def leads_out(self, path: str) -> bool:
        """Whether the entry is a link that could end outside the tree."""
        info = self.entries[path]
        if not info.issym():
            return False
        parts = info.linkname.split("/")
        is_absolute = parts[0] == ""
        if path == "" or is_absolute:
            return True
        descent = list(dropwhile(lambda part: part == "..", parts))
        levels_up = len(parts) - len(descent)
        # A later '..' could climb out of wherever another link has led.
        return levels_up > path.count("/") or ".." in descent

    def extract(self, destination: Path) -> list[str]:
        """Write the tree to this machine, and list what was left out."""
        skipped = list(self.skipped)
        destination.parent.mkdir(parents=True, exist_ok=True)
        for path, info in self.entries.items():
            target = destination / path
            if self.leads_out(path):
                skipped.append(f"{info.name} is a link that leads outside")
                continue
            if path and (target.is_symlink() or target.is_file()):
                target.unlink()  # Writing through a link that is there could land anywhere.
            content = self.open(path)
            if content is not None:
                with target.open("wb") as file:
                    _copy_with_holes(content, file)
                # The caller can always read and write it, and it is never setuid.
                target.chmod(info.mode & 0o755 | 0o600)
            elif info.issym():
                target.symlink_to(info.linkname)
            else:
                target.mkdir(exist_ok=True)
        return skipped


@attrs.frozen
class TreeFile:
    """One entry of a tree: a file, a folder or a link. Reading it blocks."""

    tree: Tree
    name: str
    info: tarfile.TarInfo

    def open(self) -> IO[bytes] | None:
        return self.tree.open(self.name)

    def read(self) -> bytes:
        return self.tree.read(self.name)

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.info.size, CHUNK):
            yield self.tree.read(self.name, offset, CHUNK)

    def equals(self, other: "TreeFile") -> bool:
        """Whether the two have the same type, mode and content. Dates do not count."""
        mine, theirs = self.info, other.info
        if mine is theirs:
            return True
        if mine.issym() or theirs.issym():
            return mine.linkname == theirs.linkname
        return (mine.isdir(), mine.mode) == (theirs.isdir(), theirs.mode) and self.same_bytes(other)

    def same_bytes(self, other: "TreeFile") -> bool:
        if self.info.size != other.info.size:
            return False
        if self.info.size <= CHUNK:
            return self.read() == other.read()
        return all(a == b for a, b in zip(self.chunks(), other.chunks(), strict=True))


def add_masked(
    tar: tarfile.TarFile, name: str, source: tarfile.TarInfo, file: IO[bytes] | None, mask: Mask
) -> None:
    """Copy an entry under a new name, with no owner and no secret."""
    info = tarfile.TarInfo(mask.text(name))
    info.mode = source.mode
    info.mtime = int(source.mtime)
    info.linkname = mask.text(source.linkname)
    if file is None:
        info.type = source.type
        tar.addfile(info)
    else:
        info.size = source.size
        tar.addfile(info, mask.reader(file))


def _copy_with_holes(source: IO[bytes], target: IO[bytes]) -> None:
    while chunk := source.read(CHUNK):
        if len(chunk) == CHUNK and is_zeros(chunk):
            # Writing the last byte gives its length to a file that ends in a hole.
            target.seek(CHUNK - 1, os.SEEK_CUR)
            target.write(b"\0")
        else:
            target.write(chunk)


def _below_root(name: str) -> str:
    return posixpath.normpath(name).partition("/")[2]


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except tarfile.TarError as error:
        raise SandboxError(f"the sandbox gave a damaged tar: {error}") from None
