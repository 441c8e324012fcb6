"""A trial's files under `_trial/`, and its two commit points."""

import asyncio
import re
import tarfile
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress

import attrs
from anyio import to_thread

from agentbench import _records
from agentbench._async import uninterrupted
from agentbench._blob import Blob
from agentbench._records import DamagedRecordError
from agentbench.errors import NotFoundError, StoreError
from agentbench.gateway import Usage
from agentbench.outcomes import Failure, Outcome
from agentbench.outcomes.changes import from_stored, stored_form
from agentbench.secrets import Mask
from agentbench.stores import read
from agentbench.trials.folders import Folder
from agentbench.trials.result import TrialResult, Try

OUTCOME, RESULT = "_trial/outcome.json", "_trial/result.json"
STDOUT, STDERR = "_trial/stdout.log", "_trial/stderr.log"
INSTALL_LOG, GRADER_LOG, CALLS = "_trial/install.log", "_trial/grader.log", "_trial/calls.jsonl"
CHANGES, PATCH = "_trial/changes.tar.gz", "_trial/changes.patch"
TRY = re.compile(r"_trial/tries/(\d+)\.json")
INTERRUPTED = Failure("interrupted", "infrastructure", "the caller stopped before the agent ended")


@attrs.define
class Earlier:
    """What a trial's folder holds. A damaged record is missing here, and named in `warnings`."""

    keys: list[str] = attrs.Factory(list)
    result: TrialResult | None = None
    ended: TrialResult | None = None
    tries: list[Try] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)

    @property
    def next_try(self) -> int:
        numbers = [int(match[1]) for key in self.keys if (match := TRY.fullmatch(key))]
        return 1 + max([*numbers, self.ended.try_number if self.ended else 0])


@attrs.frozen
class Records:
    """With no `folder`, nothing is read or kept."""

    folder: Folder | None

    async def earlier(self) -> Earlier:
        if self.folder is None:
            return Earlier()
        found = Earlier(list(await self.folder.list()))
        for key in found.keys:
            try:
                if key == RESULT:
                    found.result = await self.load(RESULT)
                elif key == OUTCOME:
                    found.ended = await self.load(OUTCOME)
                elif TRY.fullmatch(key):
                    data = await read(self.folder, key)
                    found.tries.append(_records.loads(Try, data, self.folder.prefix + key))
            except DamagedRecordError as error:
                found.warnings.append(str(error))
        # The try that ended is no abandoned one, even if the caller was killed before it said so.
        own = found.ended and found.ended.try_number
        found.tries = sorted((t for t in found.tries if t.number != own), key=lambda t: t.number)
        return found

    async def load(self, key: str) -> TrialResult:
        assert self.folder is not None
        result = _records.loads(TrialResult, await read(self.folder, key), self.folder.prefix + key)
        return attrs.evolve(result, folder=self.folder)

    async def load_outcome(self, ended: TrialResult) -> Outcome:
        """The work that `ended` commits. Raises `DamagedRecordError` if it cannot be read."""
        assert self.folder is not None
        try:
            archive = await Blob.of(self.folder.get(CHANGES))
            stdout, stderr, patch = [await read(self.folder, k) for k in (STDOUT, STDERR, PATCH)]
            changes = await to_thread.run_sync(from_stored, archive, patch)
        except (NotFoundError, *_DAMAGE) as error:
            message = f"the work in {self.folder.prefix}_trial/ is damaged: {error}"
            raise DamagedRecordError(message) from None
        return Outcome(
            ending=ended.ending,
            exit_code=ended.exit_code,
            stdout=stdout,
            stderr=stderr,
            changes=changes,
            usage=ended.usage,
            refused_hosts=ended.refused_hosts,
            trajectory_ref=ended.trajectory_ref,
            error=ended.error,
            duration=ended.timings.get("agent", 0.0),
        )

    async def begin(self, number: int, stale: list[str]) -> None:
        """Note that a try has begun, and clear what an earlier one left."""
        if self.folder is not None:
            await self.save_try(Try(number=number, error=INTERRUPTED))
            for key in sorted(stale, key=lambda key: key not in (RESULT, OUTCOME)):
                if not TRY.fullmatch(key):
                    await self.folder.delete(key)

    async def save_try(self, abandoned: Try) -> None:
        if self.folder is not None:
            await self.folder.put(_try_key(abandoned.number), _records.dumps(abandoned))

    async def save(self, files: Mapping[str, bytes | Blob | None]) -> None:
        for key, data in files.items():
            if self.folder is not None and data is not None:
                await attrs.evolve(self.folder, patient=True).put(key, data)

    async def save_work(self, outcome: Outcome, mask: Mask) -> None:
        if self.folder is not None:
            await self.save(
                {
                    STDOUT: outcome.stdout,
                    STDERR: outcome.stderr,
                    CALLS: outcome._calls,
                    CHANGES: await to_thread.run_sync(stored_form, outcome.changes, mask),
                    PATCH: outcome.changes.patch.encode(),
                }
            )

    async def commit_outcome(self, ended: TrialResult) -> None:
        """From here on the agent never runs again."""
        await self.save({OUTCOME: _records.dumps(ended)})
        if self.folder is not None:
            with suppress(StoreError):
                await self.folder.delete(_try_key(ended.try_number))

    async def commit_result(self, result: TrialResult) -> None:
        await self.save({RESULT: _records.dumps(result)})

    @asynccontextmanager
    async def spending(self, number: int) -> AsyncIterator[Callable[[Usage], None]]:
        """A callback that keeps a try's record up with its spend, in case the caller is killed."""
        unsaved: list[Usage] = []
        writers: list[asyncio.Task[None]] = []

        async def write() -> None:
            while unsaved:
                with suppress(StoreError):
                    await self.save_try(Try(number=number, error=INTERRUPTED, usage=unsaved.pop()))

        def note(usage: Usage) -> None:
            unsaved[:] = [usage]
            if not writers or writers[0].done():
                writers[:] = [asyncio.create_task(write())]

        try:
            yield note
        finally:
            if writers:
                await uninterrupted(writers[0])


_DAMAGE = (tarfile.TarError, zlib.error, EOFError, OSError, ValueError, LookupError, TypeError)


def _try_key(number: int) -> str:
    return f"_trial/tries/{number}.json"
