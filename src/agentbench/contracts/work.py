"""Capturing an agent's work: the files before it starts, and what differs once it has ended."""

import json
from contextlib import suppress

import attrs
from anyio import to_thread

from agentbench._internal.values import within
from agentbench.contracts.returned_patch import ReportedError, replace_edits
from agentbench.errors import EngineError, NotFoundError, SandboxError, SandboxLostError
from agentbench.outcomes import (
    MASKED_OUTPUT_WARNING,
    ROOT_FOLDER_WARNING,
    Baseline,
    Failure,
    Outcome,
    RootCopy,
    SharedCopy,
)
from agentbench.sandbox import Sandbox

_MAX_NOTE = 64 << 10
_CACHES = ("__pycache__", ".pytest_cache")


@attrs.frozen(kw_only=True)
class WorkRules:
    """What counts as an agent's work, and where it leaves its notes.

    Attributes:
        after: An argv to run once the agent has ended, before anything is read.
        ignore: Patterns for changes that are no part of the work.
        carry: Paths outside the working folder that are part of it, and perhaps `.git`.
        protect: Patterns for the paths that grading in place must put back.
        staged: The absolute paths of what the library puts there for the agent.
        patch_file: Where the agent leaves a diff that replaces its edits.
        error_file: Where it may explain a failure, as JSON with a `message`.
        trajectory_ref_file: Where it may say where its trace is.
    """

    after: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    carry: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    staged: tuple[str, ...] = ()
    patch_file: str | None = None
    error_file: str | None = None
    trajectory_ref_file: str | None = None


@attrs.frozen
class CapturedWork:
    """An outcome with its changes. `files_now` is `None` if they could not be read."""

    outcome: Outcome
    files_now: Baseline | None = None

    def lacks(self, path: str) -> bool:
        """Whether the capture has shown a path to be absent, which saves asking the sandbox."""
        return self.files_now is not None and self.files_now.lacks(path)


async def take_baseline(
    sandbox: Sandbox, rules: WorkRules, shared: SharedCopy | None = None
) -> Baseline:
    """Record the files as they are before the agent starts."""
    carry = [path for path in rules.carry if path.startswith("/")]
    if sandbox.workdir == "/":  # The root folder is no part of the work, so it covers no path.
        baseline = await Baseline.take(sandbox, carry)
        return attrs.evolve(baseline, root=await RootCopy.take(sandbox, rules.staged))
    carry = [path for path in carry if not within(path, sandbox.workdir)]
    return await Baseline.take(sandbox, carry, shared)


async def capture_work(
    sandbox: Sandbox, baseline: Baseline, rules: WorkRules, outcome: Outcome
) -> CapturedWork:
    """Add the agent's work to `outcome`, or the reason why it cannot be captured."""
    if sandbox.workdir == "/":
        outcome = warned(outcome, ROOT_FOLDER_WARNING)
    if await to_thread.run_sync(sandbox.mask.seems_applied_to, outcome.stdout):
        outcome = warned(outcome, MASKED_OUTPUT_WARNING)
    if outcome.error is not None:
        return CapturedWork(outcome)
    try:
        outcome = await _wind_up(sandbox, baseline, rules, outcome)
        now = await baseline.again(sandbox)
        outcome = await with_changes(sandbox, baseline, now, rules, outcome)
        return CapturedWork(await _with_reference(sandbox, now, rules, outcome), now)
    except EngineError:
        raise
    except SandboxError as error:
        return CapturedWork(failed(outcome, error))


def _ignored(rules: WorkRules) -> tuple[str, ...]:
    patterns = (*_CACHES, *rules.ignore)
    return patterns if ".git" in rules.carry else (*patterns, "/.git")


async def _wind_up(
    sandbox: Sandbox, baseline: Baseline, rules: WorkRules, outcome: Outcome
) -> Outcome:
    """Take the dialect's last steps, after which the files are the agent's answer."""
    if rules.after:
        await sandbox.exec(rules.after, cwd="/", timeout=900, bashrc=False)
    reported = await _reported_error(sandbox, rules.error_file) if rules.error_file else None
    if rules.patch_file:
        error, warnings = await replace_edits(
            sandbox, baseline, rules.patch_file, reported, _ignored(rules)
        )
        return attrs.evolve(warned(outcome, *warnings), error=error)
    if reported:
        return warned(outcome, f"the agent reported an error: {reported.message}")
    return outcome


async def with_changes(
    sandbox: Sandbox, baseline: Baseline, now: Baseline, rules: WorkRules, outcome: Outcome
) -> Outcome:
    """`outcome` with the changes from `baseline` to `now`, which is what the sandbox holds."""
    changes, warnings = await baseline.changes_to(
        now, sandbox, ignore=_ignored(rules), mask=sandbox.mask
    )
    protected = await to_thread.run_sync(changes.matching, rules.protect)
    undo = await baseline.undo(now, protected)
    return attrs.evolve(warned(outcome, *warnings), changes=changes, undo=undo, mask=sandbox.mask)


async def _with_reference(
    sandbox: Sandbox, now: Baseline, rules: WorkRules, outcome: Outcome
) -> Outcome:
    if not rules.trajectory_ref_file or now.lacks(rules.trajectory_ref_file):
        return outcome
    reference = await _note(sandbox, rules.trajectory_ref_file)
    return attrs.evolve(outcome, trajectory_ref=reference.strip() or None)


async def _note(sandbox: Sandbox, path: str) -> str:
    """A small text that the agent may have left."""
    try:
        data = await sandbox.read_file(path, limit=_MAX_NOTE, follow_links=False)
    except (EngineError, SandboxLostError):
        raise
    except (SandboxError, NotFoundError):
        return ""
    return sandbox.mask(data).decode("utf-8-sig", errors="replace")


async def _reported_error(sandbox: Sandbox, path: str) -> ReportedError | None:
    """What the agent says went wrong, if it left a well-formed note."""
    text = await _note(sandbox, path)
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        fields = json.loads(text)
        message = str(fields["message"])[:2000]
        return ReportedError(kind=str(fields.get("kind")), message=message)
    return None


def warned(outcome: Outcome, *warnings: str) -> Outcome:
    """`outcome` with more warnings."""
    return attrs.evolve(outcome, warnings=(*outcome.warnings, *warnings))


def failed(outcome: Outcome, error: SandboxError) -> Outcome:
    """`outcome` for an agent that left its sandbox unusable or its work unreadable."""
    if isinstance(error, SandboxLostError):
        failure = Failure("sandbox_lost", "agent", str(error))
        return attrs.evolve(outcome, ending="sandbox_lost", exit_code=None, error=failure)
    return attrs.evolve(outcome, error=Failure("capture", "agent", str(error)))
