"""A trial as the list of its stages: start, install, setup, agent, collect and grade."""

from contextlib import suppress
from functools import partial

import attrs

from agentbench.contracts import (
    Contract,
    execute_agent,
    stage_agent,
    stop_agent,
    with_usage,
)
from agentbench.errors import AgentBenchError, StoreError
from agentbench.events import OnEvent, listening
from agentbench.gateway import Gateway
from agentbench.outcomes import Outcome
from agentbench.sandbox import Sandbox, SandboxDriver, service_warnings
from agentbench.secrets import Secrets
from agentbench.stores import StoreLike
from agentbench.tasks import Task
from agentbench.trials.blame import StageError, blame_for, excused, weighed
from agentbench.trials.draft import Draft
from agentbench.trials.facts import Try
from agentbench.trials.grading import Grading, Judgement
from agentbench.trials.installs import SharedInstalls
from agentbench.trials.live import Live
from agentbench.trials.metering import metered
from agentbench.trials.records import (
    GRADER_LOG,
    INSTALL_LOG,
    SETUP_LOG,
    Records,
)
from agentbench.trials.request import TrialRequest, checked_request
from agentbench.trials.result import JOURNAL, TrialResult, without_store
from agentbench.trials.resuming import refuse_changes, resume, where_to_start
from agentbench.trials.stages import (
    FoundJournal,
    Prepared,
    collect,
    open_sandbox,
    set_up_task,
)
from agentbench.trials.status import STATUS
from agentbench.trials.steps import run_steps
from agentbench.trials.strain import Watch, is_suspect, watching


async def run_trial(
    contract: Contract,
    task: Task,
    *,
    driver: SandboxDriver | None = None,
    store: StoreLike | None = "runs",
    run_id: str | None = None,
    attempt: int = 1,
    secrets: Secrets = None,
    gateway: Gateway | None = None,
    on_event: OnEvent | None = None,
) -> TrialResult:
    """Run an agent on a task in a sandbox, grade its work and store it.

    Misuse raises before any sandbox starts; a trial that fails is a result. The same `run_id` and
    `attempt` again go on from what is stored, so an agent that has ended does not run twice.

    Args:
        contract: The agent.
        task: What it is to do.
        driver: By default `LocalDriver` if that can run the task, else `DockerDriver`.
        store: A store, a path or an `s3://` URL. `None` keeps nothing.
        run_id: By default a new one.
        attempt: Which attempt at the task this is, from 1.
        secrets: A `SecretSource` or a mapping. Only declared names are read.
        gateway: The model proxy, if the agent is to have one.
        on_event: A function, plain or async, that is given the trial's stages, output and calls as
            they happen. The agent never waits for it, and a plain one runs in a thread.
    """
    request = await checked_request(
        contract,
        task,
        driver=driver,
        store=store,
        run_id=run_id,
        attempt=attempt,
        secrets=secrets,
        gateway=gateway,
        on_event=on_event,
    )
    return await run_checked(request, on_event, store is not None)


async def run_checked(
    request: TrialRequest, on_event: OnEvent | None, is_kept: bool
) -> TrialResult:
    """Run a trial that is no part of a run."""
    async with listening(on_event) as listener:
        result = await run_request(attrs.evolve(request, listener=listener))
    return result if is_kept else without_store(result)


async def run_request(request: TrialRequest, installs: SharedInstalls | None = None) -> TrialResult:
    """Run one try of a trial, starting after its last stored stage."""
    records = Records(request.folder)
    stored = await records.stored()
    start = where_to_start(request.task, stored)
    if start == "finished":
        assert stored.result is not None
        await refuse_changes(request, stored.ended or stored.result)
        return stored.result

    live = Live(records, request.listener)
    draft = Draft(request.blank_result(), records, request.mask, live=live)
    outcome = await resume(request, stored, start, draft)
    suspect = is_suspect(abandoned.error for abandoned in draft.result.tries)
    try:
        async with live.running(draft.result, has_status=STATUS in stored.keys):
            if outcome is None:
                async with watching(suspect=suspect) as watch:
                    outcome = await _in_the_agents_sandbox(request, installs, draft, watch)
            if request.task.grader and draft.result.grade is None:
                with draft.timing("grade"):
                    judgement = await _grading(request, outcome).in_a_clean_room(suspect=suspect)
                await _accept(judgement, draft)
            await records.commit_result(draft.snapshot())
    except StageError as error:
        await _give_up(error, draft, stored.next_try)
    except (AgentBenchError, OSError) as error:  # Between stages, records are being stored.
        await _give_up(StageError("store", blame_for(error, "store")), draft, stored.next_try)
    return draft.snapshot()


async def _in_the_agents_sandbox(
    request: TrialRequest, installs: SharedInstalls | None, draft: Draft, watch: Watch
) -> Outcome:
    """The stages that end with the agent's outcome in the store."""
    records = draft.records
    async with draft.stage("start", watch):
        installed = await open_sandbox(request, installs, draft, watch)
    async with installed.sandbox as sandbox:
        await records.save(INSTALL_LOG, installed.log)
        if request.task.steps:
            outcome = await run_steps(request, sandbox, draft, watch)
        else:
            outcome = await _run_once(request, installs, sandbox, draft, watch)
        await draft.live.save_service_logs()
        await records.commit_outcome(draft.snapshot())
        draft.has_outcome = True
    return outcome


async def _run_once(
    request: TrialRequest,
    installs: SharedInstalls | None,
    sandbox: Sandbox,
    draft: Draft,
    watch: Watch,
) -> Outcome:
    """Set up a task without steps, run its agent, and store the work."""
    task, records = request.task, draft.records
    async with draft.stage("setup", watch):
        prepared = await set_up_task(request, installs, sandbox)
    outcome = await _agent_and_collection(request, prepared, sandbox, draft, watch)

    if watch.hogged and (task.grading == "fresh" or outcome.error):
        await sandbox.aclose()  # The store may be on the disk that it has filled.
    with draft.timing("collect"):
        draft.warn(*await draft.live.hand_over())
        await records.save_work(outcome, sandbox.mask)
    if outcome.error and outcome.error.blame != "agent":
        raise StageError("agent", outcome.error)

    # A running system cannot be stored, so its grade is stored with the outcome.
    if task.grading == "in_place" and task.grader:
        with draft.timing("grade"):
            judgement = await _grading(request, outcome).in_place(sandbox, watch)
        if watch.hogged:
            await sandbox.aclose()
        await _accept(judgement, draft)
    return outcome


async def _agent_and_collection(
    request: TrialRequest, prepared: Prepared, sandbox: Sandbox, draft: Draft, watch: Watch
) -> Outcome:
    """Run the agent and collect what it leaves."""
    launch, gateway = prepared.launch, request.gateway

    async def keep_journal(found: FoundJournal) -> None:
        draft.update(journal=found.journal)
        if found.conversation:
            await draft.records.save(JOURNAL, found.conversation)

    outcome = Outcome(exit_code=None)
    try:
        async with metered(request, launch, sandbox, draft, watch) as session:
            async with draft.stage("setup", watch):
                staged = await stage_agent(launch, sandbox, request.secrets, gateway, session)
            async with draft.stage("agent", watch):
                outcome = await execute_agent(launch, sandbox, staged)
            async with draft.stage("collect", watch):
                outcome = await stop_agent(launch, sandbox, outcome)
                draft.warn(*service_warnings(sandbox))
        async with draft.stage("collect", watch):
            folder = draft.records.patient_folder
            add_usage = partial(with_usage, launch, session=session)
            collected = await collect(
                request, prepared, sandbox, outcome, add_usage, folder, keep_journal
            )
            outcome = collected.outcome
            draft.update(artifacts=collected.artifacts)
    except StageError as error:
        if error.failure.blame != "agent":
            raise
        outcome = attrs.evolve(outcome, error=error.failure, usage=draft.result.usage)

    await watch.look()
    if outcome.error and outcome.error.blame != "agent":
        outcome = attrs.evolve(outcome, error=weighed(outcome.error, watch, by_the_agent=True))
    draft.add_outcome(outcome, watch)
    return outcome


def _grading(request: TrialRequest, outcome: Outcome) -> Grading:
    return Grading(request.task_for_grading(), outcome, request.driver, request.secrets)


async def _accept(judgement: Judgement, draft: Draft) -> None:
    """Take a grade as the trial's, unless there is none or the machine may have caused it."""
    grade, result = judgement.grade, draft.result
    if grade is None:
        assert judgement.error is not None
        raise StageError("grade", judgement.error, judgement.log)
    if result.shortage and not grade.passed:
        failure = excused(result.shortage, grade.reason)
        # What was spent is saved first, because the outcome is the only other record of it.
        spent = Try(number=result.try_number, error=failure, usage=result.usage)
        await draft.records.save_try(spent)
        await draft.records.withdraw_outcome()
        draft.has_outcome = False
        raise StageError("grade", failure, judgement.log)
    await draft.add_judgement(judgement)


async def _give_up(error: StageError, draft: Draft, next_try: int) -> None:
    """Store a try that ended without a verdict, as far as the store allows."""
    draft.update(grade=None, error=error.failure)
    result = draft.snapshot()
    assert result.error is not None
    if draft.has_outcome:  # The try that ran the agent stands; only what came after it has failed.
        abandoned = Try(number=max(next_try, result.try_number + 1), error=result.error)
    else:
        abandoned = Try(number=result.try_number, error=result.error, usage=result.usage)
    with suppress(StoreError):
        await draft.records.save_try(abandoned)
        if error.stage == "grade":
            await draft.save_log(GRADER_LOG, error.log)
        elif error.log:
            await draft.save_log(SETUP_LOG if error.stage == "setup" else INSTALL_LOG, error.log)
        await draft.records.commit_result(draft.snapshot())
