"""`run_trial`, stage by stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import attrs
from anyio import to_thread

from agentbench._converters import blaming
from agentbench._fingerprint import differences, fingerprint
from agentbench._records import DamagedRecordError
from agentbench.artifacts import ArtifactCollector, Artifacts
from agentbench.contracts import Contract, Launch
from agentbench.errors import AgentBenchError, ArtifactError, ProviderError, RunError, StoreError
from agentbench.gateway import Gateway, Usage
from agentbench.journals import JournalParser
from agentbench.outcomes import Failure, Outcome
from agentbench.sandbox import Sandbox, SandboxDriver
from agentbench.sandbox.commands import clip
from agentbench.secrets import Secrets
from agentbench.stores import LocalStore, Store, StoreLike, as_store
from agentbench.tasks import Task
from agentbench.trials import preflight
from agentbench.trials.blame import blame, judge
from agentbench.trials.folders import Folder, Nowhere, new_run_id, task_key, trial_prefix
from agentbench.trials.installs import Installs, installed
from agentbench.trials.records import GRADER_LOG, INSTALL_LOG, Earlier, Records
from agentbench.trials.result import MAX_TEXT, TrialResult, Try, is_final, masked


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
    """
    return await run_sharing(
        None,
        contract,
        task,
        driver=driver,
        store=store,
        run_id=run_id,
        attempt=attempt,
        secrets=secrets,
        gateway=gateway,
    )


async def run_sharing(
    installs: Installs | None,
    contract: Contract,
    task: Task,
    *,
    driver: SandboxDriver | None = None,
    store: StoreLike | None = "runs",
    run_id: str | None = None,
    attempt: int = 1,
    secrets: Secrets = None,
    gateway: Gateway | None = None,
    fingerprints: dict[str, str] | None = None,
) -> TrialResult:
    """`run_trial`, starting from a snapshot where `installs` has one.

    `fingerprints` are those of the machine that has the contract's and the task's sources.
    """
    preflight.check_kinds(contract, driver, secrets, gateway)
    if not isinstance(task, Task):
        raise RunError(f"task: expected one Task, got {type(task).__name__}; evaluate takes a list")
    if not isinstance(attempt, int) or attempt < 1:
        raise RunError(f"attempt counts from 1, so it cannot be {attempt!r}")
    run_id = new_run_id() if run_id is None else run_id
    prefix = trial_prefix(run_id, task.key or task_key(task.id), attempt)
    folder = None if store is None else Folder(as_store(store), prefix)
    contract = preflight.apart_from(folder and folder.store, contract, "bundle")
    task = preflight.apart_from(folder and folder.store, task, "workspace")
    driver = driver or await preflight.default_driver(task)
    checked = await preflight.check(contract, [(task, driver)], secrets, gateway)
    if folder and not fingerprints:
        fingerprints = await to_thread.run_sync(fingerprints_of, contract, task)
    result = TrialResult(
        task_id=task.id,
        attempt=attempt,
        run_id=run_id,
        agent=contract.name,
        model=contract.model,
        driver=type(driver).__name__,
        fingerprints=fingerprints or {},
        folder=folder,
    )
    return await Trial(checked, task, driver, gateway, installs, Records(folder), result).run()


def fingerprints_of(contract: Contract, task: Task) -> dict[str, str]:
    with blaming(RunError, "files", OSError):
        return {"contract": fingerprint(contract), "task": fingerprint(task)}


@attrs.define
class Trial:
    """One go at a trial. `result` grows as the stages pass."""

    checked: preflight.Checked
    task: Task
    driver: SandboxDriver
    gateway: Gateway | None
    installs: Installs | None
    records: Records
    result: TrialResult
    _stage: str = "start"
    _stored: bool = False
    _timings: dict[str, float] = attrs.Factory(dict)

    async def run(self) -> TrialResult:
        earlier = await self.records.earlier()
        self._refuse_changes(earlier)
        if earlier.result and is_final(earlier.result):
            return earlier.result
        outcome = await self._resume(earlier)
        if outcome is None:
            await self.records.begin(earlier.next_try, earlier.keys)
        try:
            outcome = outcome or await self._run_agent()
            if self._stored and self.result.grade is None:
                await self._grade(outcome, None)
            await self.records.commit_result(self._finished())
        except (AgentBenchError, OSError) as error:
            await self._give_up(blame(error, self._stage), earlier.next_try, error)
        return self._finished()

    def _refuse_changes(self, earlier: Earlier) -> None:
        done = earlier.ended or (earlier.result and is_final(earlier.result) and earlier.result)
        if done and (changed := differences(done.fingerprints, self.result.fingerprints)):
            raise RunError(
                f"the run {done.run_id} already holds this attempt at {done.task_id}, with another"
                f" {' and '.join(changed)}: use a new run_id or attempt"
            )

    async def _resume(self, earlier: Earlier) -> Outcome | None:
        """The stored work of an agent that has ended, if there is any."""
        outcome, tries, warnings = None, earlier.tries, earlier.warnings
        if ended := earlier.ended:
            try:
                outcome = await self.records.load_outcome(ended)
            except DamagedRecordError as error:
                failure = Failure("damaged", "infrastructure", str(error))
                tries.append(Try(number=ended.try_number, error=failure, usage=ended.usage))
                await self.records.save_try(tries[-1])
                warnings.append(str(error))
        if ended and outcome:
            self.result, self._stored, self._timings = ended, True, dict(ended.timings)
        else:
            self._update(try_number=earlier.next_try)
        self._update(tries=tuple(tries))
        self._warn(*warnings)
        return outcome

    async def _run_agent(self) -> Outcome:
        contract, secrets = self.checked.contract, self.checked.secrets
        with self._timed("start"):
            sandbox, log = await self._open()
        async with sandbox:
            sandbox.mask = self.checked.mask
            await self.records.save({INSTALL_LOG: log})
            with self._timed("setup"):
                await self.task.prepare(sandbox, secrets=secrets)
                launch = await to_thread.run_sync(
                    lambda: contract.launch(
                        self.task,
                        workdir=sandbox.workdir,
                        run_id=self.result.run_id,
                        attempt=self.result.attempt,
                    )
                )
                outcome = await self._launch(launch, sandbox)
            with self._timed("collect"):
                outcome = await self._collect(launch, sandbox, outcome)
                await self.records.save_work(outcome, sandbox.mask)
            if outcome.error and outcome.error.blame != "agent":
                raise ProviderError(outcome.error.message)
            ended = self._finished()
            # A running system cannot be stored, so such an outcome counts only once it is graded.
            if self.task.grading == "in_place":
                await self._grade(outcome, sandbox)
            await self.records.commit_outcome(ended)
            self._stored = True
        return outcome

    async def _open(self) -> tuple[Sandbox, bytes]:
        contract = self.checked.contract
        spec = contract.sandbox_spec(self.task)
        spec = attrs.evolve(spec, hidden=(*spec.hidden, *_folders_of(self.records.folder)))

        async def install(sandbox: Sandbox) -> bytes:
            sandbox.mask = self.checked.mask
            with self._timed("install"):
                return await contract.install(
                    sandbox, secrets=self.checked.secrets, gateway=self.gateway
                )

        if self.installs and contract.install_command:
            return await self.installs.open(self.task, self.driver, spec, install)
        return await installed(self.driver, spec, install)

    async def _launch(self, launch: Launch, sandbox: Sandbox) -> Outcome:
        async with self.records.spending(self.result.try_number) as save:

            def on_spend(usage: Usage) -> None:
                self._update(usage=usage)
                save(usage)

            outcome = await launch.run(
                sandbox, secrets=self.checked.secrets, gateway=self.gateway, on_spend=on_spend
            )
        self._timings["agent"] = outcome.duration
        self._update(
            ending=outcome.ending,
            exit_code=outcome.exit_code,
            stdout=clip(outcome.stdout, MAX_TEXT).decode(errors="replace"),
            stderr=clip(outcome.stderr, MAX_TEXT).decode(errors="replace"),
            usage=outcome.usage,
            trajectory_ref=outcome.trajectory_ref,
            refused_hosts=outcome.refused_hosts,
        )
        self._warn(*outcome.warnings)
        return outcome

    async def _collect(self, launch: Launch, sandbox: Sandbox, outcome: Outcome) -> Outcome:
        folder, artifacts, error = self.records.folder, Artifacts(), outcome.error
        collector = ArtifactCollector(attrs.evolve(folder, patient=True) if folder else Nowhere())
        try:
            if outcome.ending != "sandbox_lost":
                journal = await JournalParser().read(sandbox, launch.journals, warn=self._warn)
                self._update(journal=journal)
                self._warn(*(journal.warnings if journal else ()))
                artifacts = await collector.collect(sandbox, launch.outputs)
        except AgentBenchError as cause:
            if (failure := blame(cause, "collect")).blame != "agent":
                raise
            artifacts = cause.collected if isinstance(cause, ArtifactError) else artifacts
            error = error or failure
        self._update(artifacts=dict(artifacts) if folder else {}, error=error)
        self._warn(*artifacts.warnings, *_patch_mismatch(self.result, artifacts))
        return attrs.evolve(outcome, error=error)

    async def _grade(self, outcome: Outcome, sandbox: Sandbox | None) -> None:
        if self.task.grader is None:
            return
        with self._timed("grade"):
            grade, error = await judge(
                self.task, outcome, self.driver, sandbox, self.checked.secrets
            )
        await self.records.save(
            {GRADER_LOG: await to_thread.run_sync(self.checked.mask, grade.log)}
        )
        self._update(grade=attrs.evolve(grade, log=b""), error=error)
        if paths := grade.metrics.get("protected_changes"):
            self._warn(f"changes to protected paths were left out: {', '.join(paths)}")

    async def _give_up(self, failure: Failure, number: int, cause: Exception) -> None:
        self._update(grade=None, error=failure)
        result = self._finished()
        assert result.error is not None
        usage = None if self._stored else result.usage
        if self._stored:  # The try that ran the agent stands; only what came after it has failed.
            number = max(number, result.try_number + 1)
        with suppress(StoreError):
            await self.records.save_try(Try(number=number, error=result.error, usage=usage))
            if log := getattr(cause, "log", b""):
                key = GRADER_LOG if self._stage == "grade" else INSTALL_LOG
                await self.records.save({key: self.checked.mask(log)})
            await self.records.commit_result(result)

    def _finished(self) -> TrialResult:
        timings = {name: round(time, 4) for name, time in self._timings.items() if name != "total"}
        result = attrs.evolve(
            self.result, timings=timings | {"total": round(sum(timings.values()), 4)}
        )
        return masked(result, self.checked.mask)

    def _update(self, **fields: Any) -> None:
        self.result = attrs.evolve(self.result, **fields)

    def _warn(self, *warnings: str) -> None:
        self._update(warnings=(*self.result.warnings, *warnings))

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        """Time a stage, less any that is timed within it. After an error `_stage` is still its."""
        outer, self._stage = self._stage, stage
        started = time.monotonic() - sum(self._timings.values())
        try:
            yield
        finally:
            own = time.monotonic() - sum(self._timings.values()) - started
            self._timings[stage] = self._timings.get(stage, 0.0) + own
        self._stage = outer


def _folders_of(store: Store | None) -> list[str]:
    while isinstance(store, Folder):
        store = store.store
    return [str(store.path)] if isinstance(store, LocalStore) else []


def _patch_mismatch(result: TrialResult, artifacts: Artifacts) -> list[str]:
    named = result.journal and result.journal.model_patch
    if not named or ((found := artifacts.get(named.path or "")) and found.sha256 == named.sha256):
        return []
    return [f"the trajectory refers to {named.path}, but no stored artifact has that path and hash"]
