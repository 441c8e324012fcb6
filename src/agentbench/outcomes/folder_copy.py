"""Copies of the working folder. A large one need not be read again where it is the image's own."""

import posixpath
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from itertools import accumulate

import anyio
import attrs
from anyio import to_thread

from agentbench.errors import EngineError, NotFoundError, SandboxError, SandboxLostError
from agentbench.sandbox import (
    Sandbox,
    StartsFromImage,
    Tree,
    TreeFile,
    copy_target,
    list_folder,
    read_tree,
)

_ENTRY_COST = 16 << 10  # Apart from its content, an entry takes as long to read as this many bytes.
_WORTH_LISTING = 2000 * _ENTRY_COST  # A smaller folder is as quick to read again as to list.
_MAX_PARTS = 8  # Each is a call of its own.
_MAX_PART_BYTES = 128 << 20  # With a larger one all is read again, under the limits for a folder.


@attrs.frozen(kw_only=True)
class FolderCopy:
    """The working folder at one moment.

    Attributes:
        path: Where its name leads, if that is a link. `None` if there is no folder there.
        files: Its entries, by their paths below it.
        skipped: What was left out.
        listed: Rows of `list_folder`, each with its path. An entry is unchanged if a later listing
            has the same row. If this is empty, a later copy reads the whole folder again.
    """

    path: str | None
    files: Mapping[str, TreeFile] = attrs.field(factory=dict, repr=False)
    skipped: tuple[str, ...] = ()
    listed: Mapping[str, str] = attrs.field(factory=dict, repr=False)

    @classmethod
    async def read(cls, sandbox: Sandbox) -> "FolderCopy":
        """Read all of it, which needs nothing of the image on Docker."""
        try:
            path, tree = await copy_target(sandbox.backend, sandbox.workdir)
        except NotFoundError:
            return cls(path=None)
        root = tree.entries.get("")
        if path != "/" and not (root and root.isdir()):
            return cls(path=None)
        files = await to_thread.run_sync(_files_of, tree, "")
        return cls(path=path, files=files, skipped=tuple(tree.skipped))

    async def with_listing(self, sandbox: Sandbox) -> "FolderCopy":
        """Add the listing, if that will save time. The agent must not have run yet."""
        if self.path != sandbox.workdir or self.skipped or not _is_large(self.files.values()):
            return self
        rows = await list_folder(sandbox.backend, sandbox.workdir)
        return attrs.evolve(self, listed=await to_thread.run_sync(_stamped, rows, self.files))

    async def again(self, sandbox: Sandbox) -> "FolderCopy":
        """Copy the folder as it is now, in this sandbox or in another of the same image."""
        if self.listed:
            try:
                updated = await self._updated(sandbox)
            except (EngineError, SandboxLostError):
                raise
            except (SandboxError, OSError):  # Reading all of it will show whose fault that is.
                updated = None
            if updated is not None:
                return updated
        return await self.read(sandbox)

    async def _updated(self, sandbox: Sandbox) -> "FolderCopy | None":
        """Read only the parts that may have changed, or give `None` if that would not do."""
        rows = await list_folder(sandbox.backend, sandbox.workdir)
        kept, parts = await to_thread.run_sync(self._unchanged, rows)
        if "" in parts:
            return None
        files = dict(kept.files)
        for part in parts:
            tree = await read_tree(sandbox, posixpath.join(sandbox.workdir, part), _MAX_PART_BYTES)
            if tree.skipped or not tree.entries:  # The part is, or holds, a special file.
                return None
            files |= await to_thread.run_sync(_files_of, tree, part)
        return attrs.evolve(kept, files=files)

    def _unchanged(self, rows: set[str]) -> tuple["FolderCopy", list[str]]:
        """What a new listing leaves of this copy, and the paths to read for the rest."""
        listed = {row: path for row, path in self.listed.items() if row in rows}
        files = {path: self.files[path] for path in listed.values()}
        changed = [row.partition(" ")[2] for row in rows.difference(listed)]
        return attrs.evolve(self, files=files, listed=listed), _covering(changed, files)


class SharedCopy:
    """The first copy that was taken in a sandbox of one image, for the others to start from."""

    def __init__(self) -> None:
        self._lock = anyio.Lock()
        self._first: FolderCopy | None = None

    async def take(self, sandbox: Sandbox) -> FolderCopy:
        """Copy the working folder of a sandbox in which no agent has run."""
        backend = sandbox.backend
        if not (isinstance(backend, StartsFromImage) and backend.starts_from_image):
            return await FolderCopy.read(sandbox)
        async with self._lock:
            if self._first is None:
                copy = await (await FolderCopy.read(sandbox)).with_listing(sandbox)
                # One with no listing is of no use to the others, and would only hold disk.
                self._first = copy if copy.listed else FolderCopy(path=None)
                return copy
        return await self._first.again(sandbox)


def _covering(changed: Iterable[str], kept: Mapping[str, TreeFile]) -> list[str]:
    """A few paths that hold all the changed ones, each as deep as their number allows.

    The names come from the sandbox. So only folders that were kept are gone into, and never a link.
    """
    # For each folder, those of its entries that have changed or that hold a change.
    changed_in: defaultdict[str, set[str]] = defaultdict(set)
    for path in changed:
        if path and not {"", ".", ".."}.isdisjoint(path.split("/")):
            return [""]
        while path and path not in changed_in[posixpath.dirname(path)]:
            changed_in[posixpath.dirname(path)].add(path)
            path = posixpath.dirname(path)

    parts: list[str] = []
    waiting = deque([""])
    while waiting:
        path = waiting.popleft()
        is_kept_folder = path in kept and kept[path].info.isdir()
        parts_if_split = len(parts) + len(waiting) + len(changed_in[path])
        if is_kept_folder and parts_if_split <= _MAX_PARTS:
            waiting.extend(sorted(changed_in[path]))
        else:
            parts.append(path)
    return parts


def _files_of(tree: Tree, root: str) -> dict[str, TreeFile]:
    """The entries of a tree that was read at `root`, by their paths below the working folder."""
    return {
        f"{root}/{name}".strip("/"): TreeFile(tree, name, info)
        for name, info in tree.entries.items()
    }


def _stamped(rows: Iterable[str], files: Mapping[str, TreeFile]) -> dict[str, str]:
    """The path for each row with a stamp, or none if too little is the image's to save time."""
    paths = {row: row.partition(" ")[2] for row in rows if not row.startswith("-")}
    listed = {row: path for row, path in paths.items() if path in files}
    from_image = (files[path] for row, path in listed.items() if row.startswith("f"))
    return listed if _is_large(from_image) else {}


def _is_large(files: Iterable[TreeFile]) -> bool:
    costs = accumulate(_ENTRY_COST + file.info.size for file in files)
    return any(cost >= _WORTH_LISTING for cost in costs)
