"""Finding the changes, by comparing a sandbox's files with a copy taken earlier.

Nothing done to git or to dates can hide a change.
"""

import copy
import posixpath
from collections.abc import Iterator, Mapping, Sequence

import attrs
from anyio import to_thread

from agentbench._internal.values import within
from agentbench.errors import NotFoundError
from agentbench.outcomes import modes, notices
from agentbench.outcomes.archive import Manifest, Member, TaskPlace, write_archive
from agentbench.outcomes.changes import Changes, changes_of, matching
from agentbench.outcomes.folder_copy import FolderCopy, SharedCopy
from agentbench.outcomes.masking import Survey, find_in_contents, find_in_names
from agentbench.outcomes.root_folder import RootCopy
from agentbench.outcomes.tree_patch import tree_patch
from agentbench.sandbox import (
    Details,
    Sandbox,
    Tree,
    TreeFile,
    copy_target,
    in_doubt,
    join,
    read_details,
    read_tree,
    target_of,
)
from agentbench.secrets import Mask

_MAX_WARNINGS = 20
_KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


@attrs.frozen(kw_only=True)
class Baseline:
    """The working folder and the carried paths at one moment.

    Attributes:
        workdir: The working folder, as the sandbox names it.
        working: The copy of it.
        carry: The absolute paths that are compared besides.
        files: The entries, by path from the working folder, or by absolute path if carried.
        skipped: What was left out.
        root: What the patch is made from if the working folder is `/`, which `files` then lacks.
    """

    workdir: str
    working: FolderCopy
    carry: tuple[str, ...]
    files: dict[str, TreeFile] = attrs.field(repr=False)
    skipped: list[str]
    root: RootCopy | None = None

    @property
    def folder(self) -> str | None:
        """Where `workdir` leads, if it is a link. `None` if there is no folder there."""
        return self.working.path

    @classmethod
    async def take(
        cls, sandbox: Sandbox, carry: Sequence[str] = (), shared: SharedCopy | None = None
    ) -> "Baseline":
        """Copy the working folder, and the absolute paths in `carry`, which lie outside it.

        With `shared`, this and `again` may ask the sandbox's own `find` what they need not read.
        """
        trees = {path: await _tree(sandbox, path) for path in carry}
        # What is written through a carried link lands at its target, so that is carried too.
        for path, tree in list(trees.items()):
            root = tree.entries.get("")
            if root and root.issym():
                trees |= await _linked_tree(sandbox, path, root.linkname)
        working = await (shared.take(sandbox) if shared else FolderCopy.read(sandbox))
        return await cls._of(sandbox, working, trees)

    async def again(self, sandbox: Sandbox) -> "Baseline":
        """Copy the same paths as they are now."""
        trees = {path: await _tree(sandbox, path) for path in self.carry}
        return await self._of(sandbox, await self.working.again(sandbox), trees)

    @classmethod
    async def _of(
        cls, sandbox: Sandbox, working: FolderCopy, carried: Mapping[str, Tree]
    ) -> "Baseline":
        def index() -> dict[str, TreeFile]:
            files = dict(working.files)
            files.pop("", None)  # The working folder itself is not part of the work.
            own = {sandbox.workdir, working.path or "/"} - {"/"}
            for root, other in carried.items():
                for name, info in other.entries.items():
                    path = posixpath.join(root, name).rstrip("/")
                    # A carried path can hold the working folder, whose files must not count twice.
                    if not any(within(path, each) for each in own):
                        files[path] = TreeFile(other, name, info)
            return files

        return cls(
            workdir=sandbox.workdir,
            working=working,
            carry=tuple(carried),
            files=await to_thread.run_sync(index),
            skipped=[
                *working.skipped,
                *(line for tree in carried.values() for line in tree.skipped),
            ],
        )

    def lacks(self, path: str) -> bool:
        """Whether an absolute path is known to be absent, which saves asking the sandbox."""
        folder, name = posixpath.split(path)
        # The root folder is never copied, so nothing is known about it.
        return folder == self.folder and folder != "/" and name not in self.files

    async def changes_to(
        self, after: "Baseline", sandbox: Sandbox, *, ignore: Sequence[str], mask: Mask
    ) -> tuple[Changes, list[str]]:
        """The changes from this to `after`, which `sandbox` holds now, and warnings about them."""
        comparison = await to_thread.run_sync(_BaselineComparison, self, after, ignore)
        details = await read_details(sandbox.backend, comparison.doubtful)
        changes, warnings = await to_thread.run_sync(comparison.finish, details, mask)
        if self.root:
            patch, unread = await self.root.patch(sandbox, ignore, mask)
            changes = attrs.evolve(changes, patch=patch.text)
            warnings += [*notices.not_compared(unread), *notices.too_large(patch.left_out)]
        return changes, [mask.text(warning) for warning in warnings]

    async def differences(self, after: "Baseline", ignore: Sequence[str]) -> list[str]:
        """The paths that differ."""
        return await to_thread.run_sync(_differences, self, after, ignore)

    async def undo(self, after: "Baseline", paths: Sequence[str]) -> Changes:
        """The changes that put `paths` back as they were in this baseline."""
        if not paths:
            return Changes()

        def reverse() -> Changes:
            manifest = _manifest(after, self, paths)
            return changes_of(manifest, write_archive(manifest, _members(self, paths, {})))

        return await to_thread.run_sync(reverse)


class _BaselineComparison:
    """Two baselines, compared in two steps, between which the sandbox is asked about `doubtful`.

    Both steps block.
    """

    def __init__(self, before: Baseline, after: Baseline, ignore: Sequence[str]) -> None:
        self._before = before
        self._after = after
        self._ignore = ignore
        self._paths = _differences(before, after, ignore)
        self._redated = self._find_redated()
        dated = [path for path in (*self._paths, *self._redated) if path in after.files]
        self.doubtful = in_doubt({self._absolute(path): after.files[path] for path in dated})

    def finish(self, details: Details, mask: Mask) -> tuple[Changes, list[str]]:
        before, after = self._before, self._after
        paths = self._paths
        dates = {
            path: details.dates.get(self._absolute(path), after.files[path].info.mtime)
            for path in (*paths, *self._redated)
            if path in after.files
        }
        manifest = self._full_manifest(dates, details)
        swept = modes.swept_by_chmod(before.files, after.files, paths)
        unedited = swept.intersection(manifest.mode_only)
        shown = [path for path in paths if path not in unedited]
        patch = tree_patch(before.files, after.files, shown, mask, old_modes=swept)
        masked, secrets_in_task = self._survey(manifest, mask)
        archive = None
        if manifest.paths:
            archive = write_archive(manifest, _members(after, paths, dates))
        warnings = [
            *self._folder_warnings(),
            *self._link_warnings(manifest)[:_MAX_WARNINGS],
            *self._skipped_warnings()[:_MAX_WARNINGS],
            *self._date_warnings(details),
            *notices.swept_by_chmod(len(swept)),
            *notices.too_large(patch.left_out),
            *notices.masked(sorted(masked.union(patch.masked))),
        ]
        return changes_of(manifest, archive, patch.text, secrets_in_task), warnings

    def _absolute(self, path: str) -> str:
        return join(self._after.workdir, path)

    def _find_redated(self) -> list[str]:
        """The files that have a new date, and are otherwise as they were."""
        old, new = self._before.files, self._after.files
        paths = {
            path
            for path, file in new.items()
            if path in old and file.info.mtime != old[path].info.mtime and file.info.isreg()
        }
        paths.difference_update(self._paths)
        return sorted(paths.difference(matching(paths, self._ignore)))

    def _full_manifest(self, dates: Mapping[str, float], details: Details) -> Manifest:
        touched, backdated = {}, {}
        for path in self._redated:
            if dates[path] < self._before.files[path].info.mtime:
                backdated[path] = dates[path]
            else:
                touched[path] = dates[path]
        return attrs.evolve(
            _manifest(self._before, self._after, self._paths),
            touched=touched,
            backdated=backdated,
            sparse=tuple(path for path in self._paths if self._absolute(path) in details.sparse),
        )

    def _survey(self, manifest: Manifest, mask: Mask) -> tuple[set[str], dict[bytes, TaskPlace]]:
        """The paths that masking will change, and where the task's own files hold those secrets."""
        if not mask:
            return set(), {}
        survey = Survey(manifest, _members(self._after, self._paths, {}), mask)
        if not survey.places:
            return survey.paths, {}
        old = self._before.files
        # What is ignored, such as git's index, is the least likely to be the same next time.
        usable = old.keys() - set(matching(old, self._ignore))
        edited_first = sorted(usable, key=lambda path: (path not in survey.paths, path))
        files = {path: old[path] for path in edited_first}
        in_contents = find_in_contents(survey.places.keys(), files, mask)
        in_names = find_in_names(survey.places.keys() - in_contents.keys(), old.keys(), mask)
        return survey.paths, {**in_contents, **in_names}

    def _folder_warnings(self) -> list[str]:
        workdir = self._after.workdir
        was, now = self._before.folder, self._after.folder
        if now == was:
            return []
        if now is None or now == "/":
            return [f"the working folder {workdir} is gone, so all of its files count as deleted"]
        if was is None:
            return []
        return [f"the working folder {workdir} now leads to {now}, whose files count as the work"]

    def _link_warnings(self, manifest: Manifest) -> list[str]:
        """Warn of what was moved away and linked to, since only the link reaches a clean room."""
        after = self._after
        captured = [after.workdir, after.folder, *after.carry]
        roots = [root for root in captured if root and root != "/"]
        changed_carried = set(after.carry) & {*manifest.added, *manifest.modified}
        warnings = []
        for path in (*manifest.retyped, *changed_carried):
            info = after.files[path].info
            if not info.issym():
                continue
            folder = posixpath.dirname(self._absolute(path))
            target = posixpath.normpath(join(folder, info.linkname))
            if not any(within(target, root) for root in roots):
                warnings.append(
                    f"{path} is now a link to {target}. The link is part of the work, but what it"
                    " leads to is not: name that in the task's carry= if it should be"
                )
        return sorted(set(warnings))

    def _skipped_warnings(self) -> list[str]:
        skipped = set(self._after.skipped) - set(self._before.skipped)
        return [f"left out of the changes: {line}" for line in sorted(skipped)]

    def _date_warnings(self, details: Details) -> list[str]:
        if details.dates or not self.doubtful:
            return []
        return [
            "`stat` gave no exact dates in the sandbox, so the changes that were made within one"
            " second have lost their order, and a build that goes by dates may miss one"
        ]


def _differences(before: Baseline, after: Baseline, ignore: Sequence[str]) -> list[str]:
    old, new = before.files, after.files
    paths = old.keys() ^ new.keys()
    paths |= {path for path, file in new.items() if path in old and not old[path].equals(file)}
    return sorted(paths.difference(matching(paths, ignore)))


def _manifest(before: Baseline, after: Baseline, paths: Sequence[str]) -> Manifest:
    old, new = before.files, after.files
    modified = tuple(path for path in paths if path in old and path in new)
    same_size = {path for path in modified if old[path].info.size == new[path].info.size}
    return Manifest(
        added=tuple(path for path in paths if path not in old),
        modified=modified,
        deleted=tuple(path for path in paths if path not in new),
        retyped=tuple(path for path in modified if old[path].info.type != new[path].info.type),
        mode_only=modes.only_mode_changed(old, new, modified),
        stale=_compiled_copies(same_size, before),
    )


def _compiled_copies(sources: set[str], before: Baseline) -> tuple[str, ...]:
    """The `.pyc` files of sources that were modified and kept their size.

    Python trusts one if its source has the same size and the same date in whole seconds, and a
    clean room can take less than a second from its setup to the changes.
    """
    stale = []
    for path in before.files:
        if path.endswith(".pyc") and posixpath.basename(posixpath.dirname(path)) == "__pycache__":
            folder = posixpath.dirname(posixpath.dirname(path))
            module = posixpath.basename(path).partition(".")[0]
            if posixpath.join(folder, f"{module}.py") in sources:
                stale.append(path)
    return tuple(sorted(stale))


def _members(
    source: Baseline, paths: Sequence[str], dates: Mapping[str, float]
) -> Iterator[Member]:
    for path in paths:
        if path in source.files:
            file = source.files[path]
            info = copy.copy(file.info)
            info.mtime = dates.get(path, info.mtime)
            yield Member(path, info, file.open())


async def _linked_tree(sandbox: Sandbox, path: str, link: str) -> dict[str, Tree]:
    """What a link leads to, by its path. It is empty if nothing is there yet."""
    try:
        target = await target_of(sandbox.backend, path, link)
    except NotFoundError:
        return {}
    if any(within(target, folder) for folder in _KERNEL_FOLDERS):
        return {}
    try:
        target, tree = await copy_target(sandbox.backend, target)
    except NotFoundError:
        tree = Tree(None)
    return {target: tree}


async def _tree(sandbox: Sandbox, path: str) -> Tree:
    """The files at a path. It is empty if nothing is there."""
    if path == "/":  # A whole system is too much to compare.
        return Tree(None)
    try:
        return await read_tree(sandbox, path)
    except NotFoundError:
        return Tree(None)
