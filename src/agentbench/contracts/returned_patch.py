"""For agents whose work is the diff that they return, whatever they did to the tree."""

import posixpath
from collections.abc import Mapping, Sequence

from agentbench.errors import NotAFileError, NotFoundError, TooLargeError
from agentbench.outcomes import Baseline, Failure
from agentbench.sandbox import ExecResult, Sandbox

MAX_PATCH = 8_000_000
_REPORTED_KINDS = ("agent_exception", "patch_not_text")


async def replace_edits(
    sandbox: Sandbox,
    baseline: Baseline,
    patch_file: str,
    explanation: Mapping[str, str],
    ignore: Sequence[str],
) -> tuple[Failure | None, list[str]]:
    """Put the tree back as it was and apply the diff. Gives the agent's error, and warnings."""
    patch = await _read(sandbox, patch_file, explanation)
    left = await baseline.again(sandbox)
    edits = await baseline.differences(left, ignore)
    if isinstance(patch, Failure):
        await (await baseline.undo(left, edits)).apply(sandbox)
        return patch, []
    fits_as_left = not edits or (await _git_apply(sandbox, patch, "--check")).ok
    await (await baseline.undo(left, edits)).apply(sandbox)
    if not (applied := await _git_apply(sandbox, patch)).ok:
        message = f"the returned diff does not apply: git apply {applied.describe()}"
        return Failure("patch_inapplicable", "agent", message), []
    warning = (
        "the diff was applied to a pristine copy. It does not apply to the tree as the agent left"
        " it, which is where its own platform would apply it: restore the tree before returning"
    )
    return None, [] if fits_as_left else [warning]


async def _read(sandbox: Sandbox, path: str, explanation: Mapping[str, str]) -> bytes | Failure:
    if explanation.get("kind") in _REPORTED_KINDS:
        return Failure(explanation["kind"], "agent", explanation["message"])
    try:
        patch = await sandbox.read_file(path, limit=MAX_PATCH, follow_links=False)
    except TooLargeError:
        return Failure("patch_too_large", "agent", f"the returned diff is over {MAX_PATCH} bytes")
    except (NotFoundError, NotAFileError):
        return Failure("patch_missing", "agent", "the agent ended without returning a diff")
    return patch if patch.strip() else Failure("patch_empty", "agent", "the returned diff is empty")


async def _git_apply(sandbox: Sandbox, patch: bytes, *options: str) -> ExecResult:
    # Inside a larger repository, git would silently skip the paths that it takes to be elsewhere.
    env = {"GIT_CEILING_DIRECTORIES": posixpath.dirname(sandbox.workdir)}
    command = ["git", "apply", "--whitespace=nowarn", *options]
    return await sandbox.exec(command, env=env, stdin=patch, timeout=300)
