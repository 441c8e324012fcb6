"""An agent's work, exactly: bytes, modes, links and deletions.

The archive is a gzipped tar. `changes.json` comes first, and lists the paths. The new state of
each follows, under `work/` for the working folder and under `root/` for a carried path.
"""

import io
import json
import os
import posixpath
import tarfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO

import attrs
from anyio import to_thread

from agentbench._blob import Blob
from agentbench._files import patterns
from agentbench._tars import write_tar
from agentbench._values import within
from agentbench.sandbox import Sandbox
from agentbench.sandbox.archives import add_masked
from agentbench.sandbox.sandbox import chore
from agentbench.secrets import Mask

Member = tuple[str, tarfile.TarInfo, IO[bytes] | None]
_LISTS = ("added", "modified", "deleted", "retyped")
_MANIFEST = "changes.json"


def _count(paths: tuple[str, ...]) -> str:
    return f"<{len(paths)}>"


@attrs.frozen(kw_only=True)
class Changes:
    """What differs from before the agent ran. Paths are from the working folder, or absolute.

    Attributes:
        added: New files, links and folders.
        modified: Those whose bytes, mode, target or type changed.
        deleted: Those that are gone.
        retyped: Those of `modified` that became, or ceased to be, a folder or a link.
    """

    added: tuple[str, ...] = attrs.field(default=(), repr=_count)
    modified: tuple[str, ...] = attrs.field(default=(), repr=_count)
    deleted: tuple[str, ...] = attrs.field(default=(), repr=_count)
    retyped: tuple[str, ...] = attrs.field(default=(), repr=False)
    _archive: Blob | None = attrs.field(default=None, eq=False, repr=False)
    _patch: bytes = attrs.field(default=b"", repr=False)

    def __bool__(self) -> bool:
        return bool(self.paths)

    @property
    def paths(self) -> tuple[str, ...]:
        """Every changed path, sorted."""
        return tuple(sorted((*self.added, *self.modified, *self.deleted)))

    @property
    def patch(self) -> str:
        """The changes in the working folder as a diff that `git apply` takes, secrets masked."""
        return self._patch.decode()

    def matching(self, globs: Iterable[str]) -> tuple[str, ...]:
        """The changed paths that match gitignore patterns."""
        return tuple(matching(self.paths, globs))

    async def apply(self, sandbox: Sandbox, *, protect: Iterable[str] = ()) -> None:
        """Make the same changes in a sandbox, less those to paths that match `protect`."""
        if not self:
            return
        blocked = await to_thread.run_sync(self._blocked, protect)
        if gone := [path for path in (*self.deleted, *self.retyped) if path not in blocked]:
            names = b"\0".join(os.fsencode(posixpath.join(sandbox.workdir, path)) for path in gone)
            await chore(sandbox, "xargs -0 rm -rf --", stdin=names)
        if self.added or self.modified:
            tar = await to_thread.run_sync(self._placed, sandbox.workdir, sandbox.owner, blocked)
            await sandbox.backend.put_tar(tar)

    def _blocked(self, protect: Iterable[str]) -> set[str]:
        blocked = set(self.matching(protect))
        # Removing a folder would take what is protected in it along.
        removed = {*self.deleted, *self.retyped}
        return blocked | {up for path in blocked for up in _ancestors(path) if up in removed}

    def _placed(self, workdir: str, owner: tuple[int, int], blocked: Collection[str]) -> Blob:
        blob = Blob()
        with self._members() as members:
            dates = sorted({info.mtime for _, info, _ in members})
        # Newer than all that the setup built, and in the agent's own order, as `make` needs.
        now = time.time()
        redated = {date: now - 1e-6 * age for age, date in enumerate(reversed(dates))}
        with write_tar(blob, fine_dates=True) as tar, self._members() as members:
            for path, info, file in members:
                if path not in blocked:
                    info.name = posixpath.join(workdir, path).lstrip("/")
                    info.mtime, (info.uid, info.gid) = redated[info.mtime], owner
                    tar.addfile(info, file)
        return blob

    @contextmanager
    def _members(self) -> Iterator[Iterator[Member]]:
        with tarfile.open(fileobj=stored_form(self, Mask()).open(), mode="r:gz") as tar:
            yield (
                (_path(info.name), info, tar.extractfile(info) if info.isreg() else None)
                for info in tar
                if info.name != _MANIFEST
            )


def matching(paths: Iterable[str], globs: Iterable[str]) -> list[str]:
    spec = patterns(globs)

    def matches(path: str) -> bool:
        plain = path.replace("\n", "?")  # The patterns' wildcards stop at a line end.
        return spec.match_file(plain) or spec.match_file(plain + "/")

    return list(filter(matches, paths))


def archive_of(lists: Mapping[str, Iterable[str]], members: Iterable[Member], mask: Mask) -> Blob:
    """This blocks."""
    blob = Blob()
    manifest = json.dumps({name: list(map(mask.text, lists[name])) for name in _LISTS}).encode()
    with write_tar(blob, "w:gz", compresslevel=1) as tar:
        info = tarfile.TarInfo(_MANIFEST)
        info.size = len(manifest)
        tar.addfile(info, io.BytesIO(manifest))
        for path, info, file in members:
            add_masked(tar, "root" + path if path[0] == "/" else "work/" + path, info, file, mask)
    return blob


def stored_form(changes: Changes, mask: Mask) -> Blob:
    """The archive, with secrets masked. This blocks."""
    lists = {name: getattr(changes, name) for name in _LISTS}
    if changes._archive is None:
        return archive_of(lists, (), mask)
    if not mask:
        return changes._archive
    with changes._members() as members:
        return archive_of(lists, members, mask)


def from_stored(archive: Blob, patch: bytes) -> Changes:
    """This blocks. A damaged archive raises what `tarfile`, `gzip` and `json` raise."""
    with tarfile.open(fileobj=archive.open(), mode="r:gz") as tar:
        manifest = json.load(tar.extractfile(_MANIFEST) or io.BytesIO())
    lists = {name: tuple(manifest[name]) for name in _LISTS}
    return Changes(**lists, archive=archive, patch=patch)


def _path(name: str) -> str:
    return name.removeprefix("root") if within(name, "root") else name.removeprefix("work/")


def _ancestors(path: str) -> Iterator[str]:
    while (path := posixpath.dirname(path)).strip("/"):
        yield path
