"""Reading the tars that come out of a sandbox, none of which is trusted."""

import posixpath
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from agentbench._blob import Blob
from agentbench.errors import SandboxError, TooLargeError

MAX_ENTRIES = 1_000_000


class Tree:
    """The sound entries of a tar, by path below its root, which is itself `""`. This blocks.

    A hard link reads as the file that it names. What is left out is listed in `skipped`.
    """

    def __init__(self, blob: Blob | None) -> None:
        self.entries: dict[str, tarfile.TarInfo] = {}
        self.skipped: list[str] = []
        if blob is None:
            return
        with _readable():
            self._tar = tarfile.open(fileobj=blob.open(), mode="r:")  # noqa: SIM115
            for count, info in enumerate(self._tar):
                if count >= MAX_ENTRIES:
                    raise TooLargeError(f"a folder holds more than {MAX_ENTRIES} entries")
                self._add(info)

    def open(self, path: str) -> IO[bytes]:
        file = self._tar.extractfile(self.entries[path])
        assert file is not None
        return file

    def _add(self, info: tarfile.TarInfo) -> None:
        path = _below_root(info.name)
        target = self.entries.get(_below_root(info.linkname), info) if info.islnk() else info
        parent = self.entries.get(posixpath.dirname(path))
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
        ups = next((index for index, part in enumerate(parts) if part != ".."), len(parts))
        # A later '..' could climb out of wherever another link has led.
        return not path or not parts[0] or ups > path.count("/") or ".." in parts[ups:]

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
                target.unlink()
            if info.isdir():
                target.mkdir(exist_ok=True)
            elif info.issym():
                target.symlink_to(info.linkname)
            else:
                with _readable(), target.open("wb") as file:
                    shutil.copyfileobj(self.open(path), file)
                target.chmod(info.mode & 0o755 | 0o600)
        return skipped


def _below_root(name: str) -> str:
    return posixpath.normpath(name).partition("/")[2]


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except tarfile.TarError as error:
        raise SandboxError(f"the sandbox gave a damaged tar: {error}") from None
