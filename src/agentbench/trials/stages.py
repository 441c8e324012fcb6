"""What each stage of a trial does, up to its grading. `trial.py` puts them in order."""

from collections.abc import Awaitable, Callable, Mapping

import attrs
from anyio import to_thread

from agentbench.artifacts import Artifact, ArtifactCollector, Artifacts
from agentbench.contracts import (
    CapturedWork,
    Contract,
    Launch,
    capture_work,
    rules_of,
    take_baseline,
)
from agentbench.errors import AgentBenchError, ArtifactError
from agentbench.journals import Journal, find_journal
from agentbench.outcomes import Baseline, Failure, Outcome, SharedCopy
from agentbench.sandbox import Sandbox, SandboxSpec
from agentbench.stores import LocalStore, Store
from agentbench.tasks import Task
from agentbench.trials.blame import blame_for
from agentbench.trials.draft import Draft
from agentbench.trials.installs import Installed, SharedInstalls, open_and_install
from agentbench.trials.request import TrialRequest
from agentbench.trials.strain import Watch


def spec_for_agent(request: TrialRequest) -> SandboxSpec:
    """The spec of a sandbox in which the agent's own code may run."""
    spec = request.contract.sandbox_spec(request.task)
    if isinstance(request.store, LocalStore):  # It holds other trials' work.
        return attrs.evolve(spec, hidden=(*spec.hidden, request.store.path))
    return spec


async def open_sandbox(
    request: TrialRequest,
    installs: SharedInstalls | None,
    draft: Draft,
    watch: Watch,
) -> Installed:
    """A sandbox with the agent in it. An install that it has to run is a stage of its own."""
    contract, task = request.contract, request.task
    spec = spec_for_agent(request)

    def adopt(sandbox: Sandbox) -> None:
        sandbox.mask = request.mask
        watch.add(sandbox)
        draft.live.follow(sandbox)

    async def install(sandbox: Sandbox) -> bytes:
        adopt(sandbox)
        async with draft.stage("install", watch):
            return await contract.install(
                sandbox, secrets=request.secrets, gateway=request.gateway, driver=request.driver
            )

    if installs and contract.install_command:
        installed = await installs.open(task, request.driver, spec, install)
    else:
        installed = await open_and_install(request.driver, spec, install)
    adopt(installed.sandbox)  # It is another sandbox if it started from a snapshot.
    return installed


@attrs.frozen
class Prepared:
    """How to run the agent, and the task's files as they are before it runs."""

    launch: Launch
    baseline: Baseline


async def set_up_task(
    request: TrialRequest, installs: SharedInstalls | None, sandbox: Sandbox
) -> Prepared:
    task = request.task
    await task.prepare(sandbox, secrets=request.secrets)
    launch = await launch_of(request, task, sandbox)
    # A shared copy relies on the sandbox's `find`, which the agent could replace to hide a change.
    # A hidden change never reaches a clean room, but it would count in grading in place.
    shared = None
    if task.grading == "fresh":
        shared = installs.folder_copy(task) if installs else SharedCopy()
    return Prepared(launch, await take_baseline(sandbox, rules_of(launch).work, shared))


async def launch_of(request: TrialRequest, task: Task, sandbox: Sandbox) -> Launch:
    """How to run the agent on `task`, which is the request's or one of its steps'."""
    return await to_thread.run_sync(
        lambda: request.contract.launch(
            task, workdir=sandbox.workdir, run_id=request.run_id, attempt=request.attempt
        )
    )


@attrs.frozen(kw_only=True)
class FoundJournal:
    """The agent's journal, if it left one.

    `conversation` is its file, if that has messages. `error` is set if reading it has failed the
    agent.
    """

    journal: Journal | None = None
    conversation: bytes = b""
    error: Failure | None = None
    warnings: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Collected:
    """All that an agent has left. `files_now` is `None` if its files could not be read."""

    outcome: Outcome
    files_now: Baseline | None
    artifacts: Mapping[str, Artifact]


async def collect(
    request: TrialRequest,
    prepared: Prepared,
    sandbox: Sandbox,
    outcome: Outcome,
    add_usage: Callable[[Outcome], Outcome],
    store: Store,
    keep_journal: Callable[[FoundJournal], Awaitable[None]],
) -> Collected:
    """Add the agent's changes and usage to its outcome, and put its outputs in `store`."""
    launch = prepared.launch
    work = await capture_work(sandbox, prepared.baseline, rules_of(launch).work, outcome)
    outcome = add_usage(work.outcome)
    found = await read_journal(launch, sandbox, work)
    await keep_journal(found)  # It is reported even if the outputs then cannot be stored.
    stored = StoredArtifacts(artifacts={}, error=found.error, warnings=())
    if outcome.ending != "sandbox_lost" and found.error is None:
        stored = await store_artifacts(launch, sandbox, store, found.journal)
    warnings = (*false_start_warnings(outcome, request.contract), *found.warnings, *stored.warnings)
    outcome = attrs.evolve(
        outcome, error=outcome.error or stored.error, warnings=(*outcome.warnings, *warnings)
    )
    return Collected(outcome=outcome, files_now=work.files_now, artifacts=stored.artifacts)


async def read_journal(launch: Launch, sandbox: Sandbox, work: CapturedWork) -> FoundJournal:
    if work.outcome.ending == "sandbox_lost":
        return FoundJournal()
    paths = [path for path in launch.journals if not work.lacks(path)]
    warnings: list[str] = []
    try:
        found = await find_journal(sandbox, paths, warn=warnings.append)
    except AgentBenchError as error:
        return FoundJournal(error=_agents_failure(error), warnings=tuple(warnings))
    if found is None:
        return FoundJournal(warnings=tuple(warnings))
    warnings += found.journal.warnings
    return FoundJournal(journal=found.journal, conversation=found.data, warnings=tuple(warnings))


@attrs.frozen(kw_only=True)
class StoredArtifacts:
    """The agent's outputs. `error` is set if one that it had to leave could not be collected."""

    artifacts: Mapping[str, Artifact]
    error: Failure | None
    warnings: tuple[str, ...]


async def store_artifacts(
    launch: Launch, sandbox: Sandbox, store: Store, journal: Journal | None
) -> StoredArtifacts:
    failure = None
    try:
        artifacts = await ArtifactCollector(store).collect(sandbox, launch.outputs)
    except AgentBenchError as error:
        failure = _agents_failure(error)
        artifacts = error.collected if isinstance(error, ArtifactError) else Artifacts()
    warnings = (*artifacts.warnings, *_patch_mismatch(journal, artifacts))
    return StoredArtifacts(artifacts=dict(artifacts), error=failure, warnings=warnings)


def _agents_failure(error: AgentBenchError) -> Failure:
    """The failure for an error in collecting. One that is not the agent's is raised again."""
    failure = blame_for(error, "collect")
    if failure.blame != "agent":
        raise error
    return failure


def false_start_warnings(outcome: Outcome, contract: Contract) -> list[str]:
    """An agent that could not start would otherwise look like one that was merely wrong."""
    if not outcome.exit_code or outcome.changes or outcome.changes.patch or outcome.error:
        return []
    warning = f"the agent exited with {outcome.exit_code} and changed nothing"
    lines = outcome.stderr[-300:].decode(errors="replace").strip().split("\n")
    # Some agents, such as Codex, end with their count of tokens whatever has happened.
    errors = [line for line in lines[-3:] if line.lower().startswith("error")]
    reason = (errors or lines)[-1]
    if not reason:
        return [warning]
    if contract.bundle:
        warning += f" (its own files are in {contract.bundle_path})"
    return [f"{warning}: {reason}"]


def _patch_mismatch(journal: Journal | None, artifacts: Artifacts) -> list[str]:
    named = journal.model_patch if journal else None
    if named is None:
        return []
    found = artifacts.get(named.path or "")
    if found and found.sha256 == named.sha256:
        return []
    return [f"the trajectory refers to {named.path}, but no stored artifact has that path and hash"]
