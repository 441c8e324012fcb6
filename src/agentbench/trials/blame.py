"""Whose fault a failure is. That follows from its stage and its class, never from its text."""

from agentbench.errors import (
    AgentBenchError,
    EngineError,
    GraderError,
    ImageError,
    InfrastructureError,
    ProviderError,
    SandboxLostError,
    SetupError,
    StoreError,
)
from agentbench.graders import Grade
from agentbench.graders.base import verdict
from agentbench.outcomes import Failure, Outcome
from agentbench.sandbox import Sandbox, SandboxDriver
from agentbench.secrets import Secrets
from agentbench.tasks import Task

_KINDS = {EngineError: "engine", StoreError: "store", ProviderError: "provider"}


def blame(error: AgentBenchError | OSError, stage: str) -> Failure:
    """For an error in `start`, `install`, `setup`, `collect` or `grade`."""
    message = str(error)
    if isinstance(error, InfrastructureError):
        kind = next((name for cls, name in _KINDS.items() if isinstance(error, cls)), stage)
        return Failure(kind, "infrastructure", message)
    if not isinstance(error, AgentBenchError):  # This machine is out of disk, or of descriptors.
        return Failure("machine", "infrastructure", message)
    if stage == "collect":
        lost = isinstance(error, SandboxLostError)
        return Failure("sandbox_lost" if lost else "artifact", "agent", message)
    if isinstance(error, SetupError | GraderError):
        return Failure("image" if isinstance(error, ImageError) else stage, "setup", message)
    # A sandbox that does not start, or goes before any agent has run in it, may well next time.
    if stage in ("start", "grade") or isinstance(error, SandboxLostError):
        return Failure("sandbox", "infrastructure", message)
    return Failure(stage, "setup", message)


async def judge(
    task: Task, outcome: Outcome, driver: SandboxDriver, sandbox: Sandbox | None, secrets: Secrets
) -> tuple[Grade, Failure | None]:
    """Grade, in `sandbox` if there is one.

    Where the grader gives no verdict, it is tried on the untouched task. A verdict there blames the
    agent; otherwise this raises `GraderError`.
    """
    where = None if sandbox else driver

    async def grade() -> Grade:
        return await task.grade(outcome, driver=where, sandbox=sandbox, secrets=secrets)

    try:
        try:
            return await grade(), outcome.error
        except (GraderError, ProviderError) as error:
            if isinstance(error, GraderError) and error.__cause__ is None:
                raise
            return await grade(), outcome.error  # It broke, which may be chance.
    except GraderError as error:
        try:
            await task.grade(Outcome(), driver=driver, secrets=secrets)
        except GraderError as control:
            message = f"the grader gives no verdict on the untouched task either: {control}"
            raise GraderError(message, error.log) from None
        message = (
            f"the grader gives a verdict on the untouched task, but none on this work: {error}"
        )
        return verdict(False, message, error.log), Failure("no_verdict", "agent", message)
