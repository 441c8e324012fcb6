"""Taking an agent through a task's steps, in one sandbox and with one gateway session."""

from contextlib import suppress
from typing import Any

import attrs
from anyio import to_thread

from agentbench._internal.machine import shortage_behind
from agentbench.contracts import (
    Launch,
    StagedAgent,
    execute_agent,
    network_of,
    rules_of,
    stage_agent,
    stop_agent,
    with_usage,
)
from agentbench.errors import InfrastructureError, SandboxError, SetupError, StoreError
from agentbench.gateway import AgentSession, Usage
from agentbench.outcomes import Failure, Outcome
from agentbench.sandbox import Sandbox, service_warnings
from agentbench.tasks import Task, as_user, parts_of, with_work
from agentbench.trials.blame import StageError, excused, weighed
from agentbench.trials.draft import Draft
from agentbench.trials.grading import Grading, Judgement
from agentbench.trials.metering import metered
from agentbench.trials.records import GRADER_LOG, SETUP_LOG
from agentbench.trials.request import TrialRequest
from agentbench.trials.result import JOURNAL, excerpt
from agentbench.trials.stages import FoundJournal, Prepared, collect, launch_of
from agentbench.trials.step_result import StepResult, in_folder, step_folder
from agentbench.trials.steps import outputs, sums
from agentbench.trials.steps.controls import Control
from agentbench.trials.steps.handover import AgentPaths
from agentbench.trials.steps.scoring import (
    final_judgement,
    judgement_without_grading,
    reason_to_stop,
)
from agentbench.trials.steps.storing import StepWork, save_step_work
from agentbench.trials.steps.workspace import Workspace
from agentbench.trials.strain import Watch, is_suspect


async def run_steps(request: TrialRequest, sandbox: Sandbox, draft: Draft, watch: Watch) -> Outcome:
    """Run and grade the steps, and store all but the trial's two records."""
    async with draft.stage("setup", watch):
        parts = await to_thread.run_sync(parts_of, request.task_for_grading())
        launches = [await launch_of(request, part, sandbox) for part in parts]
    # The provider's own tools are withheld throughout if any step's network is restricted.
    strictest = min(launches, key=lambda launch: network_of(launch, request.gateway) == "open")
    trial = _Trial(request, sandbox, draft, watch, Workspace(sandbox))
    if any(rules_of(launch).user for launch in launches):
        trial.agent_paths = AgentPaths(sandbox.owner[0], {request.contract.bundle_path})
    try:
        async with metered(request, strictest, sandbox, draft, watch) as trial.session:
            for step, part, launch in zip(request.task.steps, parts, launches, strict=True):
                result = await trial.take(step.name, part, outputs.with_optional_outputs(launch))
                if reason_to_stop(step, result):
                    break
    except StageError:
        if trial.has_work:
            with suppress(StoreError, OSError):
                await trial.sum_up()
        raise
    with draft.timing("collect"):
        outcome = await trial.sum_up()
    log = b"".join(trial.grader_logs)
    await draft.add_judgement(final_judgement(request.task, draft.result.steps, log))
    return outcome


@attrs.define
class _Trial:
    """The steps so far. Their results are in the draft, so a try that fails reports them too."""

    request: TrialRequest
    sandbox: Sandbox
    draft: Draft
    watch: Watch
    workspace: Workspace
    agent_paths: AgentPaths | None = None
    session: AgentSession | None = None
    _work: list[StepWork] = attrs.Factory(list)
    grader_logs: list[bytes] = attrs.Factory(list)
    _spent: Usage = attrs.Factory(Usage)

    async def take(self, name: str, part: Task, launch: Launch) -> StepResult:
        """Take one step. Raises `StageError` for a failure that is not the agent's."""
        draft, earlier = self.draft, self.draft.result.steps
        result = StepResult(
            name=name,
            number=len(earlier) + 1,
            instruction=excerpt(draft.mask.text(part.instruction).encode(errors="replace")),
            resumed=rules_of(launch).continues,
            first_call=sum(step.call_count for step in earlier),
        )
        draft.update(steps=(*earlier, result))
        timings = draft.clock.timings()
        try:
            await self._accept(await self._judged(part, launch))
        except StageError as error:
            self._note(error=error.failure)
            message = f"in the step {name!r}, {error.failure.message}"
            failure = attrs.evolve(error.failure, message=message)
            raise StageError(error.stage, failure, error.log) from error
        finally:
            self._note(timings=sums.seconds_since(timings, draft.clock.timings()))
        return self._current

    async def sum_up(self) -> Outcome:
        """Store the steps' work as the trial's. The gateway's session has ended."""
        draft, steps = self.draft, self.draft.result.steps
        outcome = sums.whole_outcome([work.so_far for work in self._work])
        if self.session:
            warnings = tuple(self.session.warnings)
            outcome = attrs.evolve(outcome, usage=self.session.usage, warnings=warnings)
        draft.add_outcome(outcome, self.watch)
        draft.warn(*await draft.live.hand_over())
        await draft.records.save_work(outcome, self.sandbox.mask)
        last, folder = steps[len(self._work) - 1], draft.records.patient_folder
        artifacts = await outputs.copy_to_usual_names(folder, last.artifacts, last.number)
        for step in steps:
            artifacts |= step.artifacts
        draft.update(journal=sums.whole_journal(steps), artifacts=artifacts)
        return outcome

    @property
    def has_work(self) -> bool:
        """Whether an agent has run."""
        return bool(self._work)

    @property
    def _current(self) -> StepResult:
        return self.draft.result.steps[-1]

    def _note(self, **fields: Any) -> None:
        """Add to the result of the step that is under way."""
        *earlier, current = self.draft.result.steps
        self.draft.update(steps=(*earlier, attrs.evolve(current, **fields)))

    def _key(self, key: str) -> str:
        return in_folder(key, step_folder(self._current.number))

    async def _judged(self, part: Task, launch: Launch) -> Judgement:
        async with self.draft.stage("setup", self.watch):
            ready = await self._set_up(part, launch)
        if isinstance(ready, Failure):
            if ready.blame != "agent":
                raise StageError("setup", weighed(ready, self.watch, by_the_agent=True))
            return judgement_without_grading(part, ready)
        work = await self._run_agent(*ready)
        if part.grader is None:
            return Judgement(error=work.own.error)
        with self.draft.timing("grade"):
            return await self._grade(part, work)

    async def _set_up(
        self, part: Task, launch: Launch
    ) -> tuple[Prepared, Sandbox, StagedAgent] | Failure:
        """Once an agent has run it may be why this fails, so a control then decides the blame."""
        request, prepared = self.request, None
        try:
            prepared = Prepared(launch, await self.workspace.begin(part, launch, request.secrets))
            view = await as_user(self.sandbox, rules_of(launch).user)
            if self.agent_paths:
                await self.agent_paths.hand_over(view, launch)
            staged = await stage_agent(launch, view, request.secrets, request.gateway, self.session)
        except (SetupError, SandboxError) as error:
            if (
                not self.has_work
                or isinstance(error, InfrastructureError)
                or shortage_behind(error)
            ):
                raise
            await self.watch.look()
            log = error.log if isinstance(error, SetupError) else b""
            await self.draft.save_log(self._key(SETUP_LOG), log)
            driver, earlier = self.watch.driver(request.driver), self.draft.result.steps
            control = Control(str(error), part, earlier, request, driver)
            if prepared is None:  # The task's own setup failed, before the agent's staging.
                return await control.blame_for_setup()
            return await control.blame_for_staging(launch, self.session)
        self.sandbox.mask = view.mask
        return prepared, view, staged

    async def _run_agent(self, prepared: Prepared, view: Sandbox, staged: StagedAgent) -> StepWork:
        """Run the agent in `view`, which is the sandbox as its user has it, and store its work."""
        draft, watch = self.draft, self.watch
        outcome = Outcome(exit_code=None)
        work = None
        try:
            async with draft.stage("agent", watch):
                outcome = await execute_agent(prepared.launch, view, staged)
            async with draft.stage("collect", watch):
                work = await self._collect(prepared, view, outcome)
        except StageError as error:
            outcome = attrs.evolve(outcome, error=error.failure)
        work = work or StepWork(outcome, outcome)

        await watch.look()
        failure = work.own.error
        if failure and failure.blame != "agent":
            failure = weighed(failure, watch, by_the_agent=True)
        elif watch.charge:  # The machine is not left to it for another step.
            failure = Failure("resources", "agent", watch.charge)
        work = StepWork(*(attrs.evolve(each, error=failure) for each in (work.own, work.so_far)))
        self._add(work)
        if watch.hogged:
            await self.sandbox.aclose()  # The store may be on the disk that it has filled.
        with draft.timing("collect"):
            await save_step_work(draft.records, self._current.number, work, self.sandbox.mask)
        if failure and failure.blame != "agent":
            raise StageError("agent", failure)
        return work

    async def _collect(self, prepared: Prepared, view: Sandbox, outcome: Outcome) -> StepWork:
        launch, number = prepared.launch, self._current.number
        outcome = await stop_agent(launch, view, outcome)
        self.draft.warn(*service_warnings(self.sandbox))
        if self.session:
            await self.session.settle()

        def add_usage(outcome: Outcome) -> Outcome:
            measured = with_usage(launch, outcome, self.session)
            # A session's warnings are of all its calls, so they wait for its end.
            return attrs.evolve(measured, warnings=outcome.warnings) if self.session else measured

        folder = outputs.outputs_folder(self.draft.records.patient_folder, number)
        collected = await collect(
            self.request, prepared, view, outcome, add_usage, folder, self._keep_journal
        )
        self._note(artifacts=outputs.by_path_in_trial(collected.artifacts, number))
        so_far = await self.workspace.end(launch, collected.outcome, collected.files_now)
        return StepWork(collected.outcome, so_far)

    async def _keep_journal(self, found: FoundJournal) -> None:
        self._note(journal=found.journal)
        if found.conversation:
            await self.draft.records.save(self._key(JOURNAL), found.conversation)

    def _add(self, work: StepWork) -> None:
        self._work.append(work)
        outcome, recorder = work.so_far, self.draft.live.recorder
        self.draft.warn(*outcome.warnings)
        self._note(
            ending=outcome.ending,
            exit_code=outcome.exit_code,
            stdout=excerpt(outcome.stdout),
            stderr=excerpt(outcome.stderr),
        )
        if self.session and recorder:
            self._note(
                usage=sums.usage_since(self._spent, self.session.usage),
                call_count=recorder.count - self._current.first_call,
            )
            self._spent = self.session.usage

    async def _grade(self, part: Task, work: StepWork) -> Judgement:
        request = self.request
        if work.own.error:
            return judgement_without_grading(part, work.own.error)
        part = with_work(part, [each.own for each in self._work])
        grading = Grading(part, work.so_far, request.driver, request.secrets)
        if part.grading == "in_place":
            judgement = await grading.in_place(self.sandbox, self.watch)
            if self.watch.hogged:
                await self.sandbox.aclose()
            return judgement
        if len(self._work) == len(request.task.steps):
            await self.sandbox.aclose()  # Nothing more happens there.
        suspect = is_suspect(abandoned.error for abandoned in self.draft.result.tries)
        return await grading.in_a_clean_room(suspect=suspect)

    async def _accept(self, judgement: Judgement) -> None:
        """Take a grade as the step's, unless there is none or the machine may have caused it."""
        grade, error = judgement.grade, judgement.error
        if error and error.blame != "agent":
            raise StageError("grade", error, judgement.log)
        has_failed = error or (grade and not grade.passed)
        if self.watch.excuse and has_failed:
            reason = error.message if error else "it did not pass"
            raise StageError("grade", excused(self.watch.excuse, reason), judgement.log)
        if self.watch.charge and not error:  # Its sandbox is closed, so no step can follow.
            error = Failure("resources", "agent", self.watch.charge)
        self._note(grade=grade, error=error)
        self.draft.warn(*judgement.warnings)
        self.grader_logs.append(judgement.log)
        if grade:
            await self.draft.save_log(self._key(GRADER_LOG), judgement.log)
