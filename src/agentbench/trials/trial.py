"""`run_trial`, stage by stage."""

from contextlib import suppress
from typing import Any

import attrs
from anyio import to_thread

from agentbench._fingerprint import differences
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
from agentbench.stores import LocalStore, StoreLike
from agentbench.tasks import Task
from agentbench.trials.blame import blame, judge
from agentbench.trials.folders import Nowhere
from agentbench.trials.installs import Installs, installed
from agentbench.trials.order import Order, checked_order, fingerprints_of
from agentbench.trials.records import GRADER_LOG, INSTALL_LOG, Earlier, Records
from agentbench.trials.result import MAX_TEXT, TrialResult, Try, is_final, masked
from agentbench.trials.stopwatch import Stopwatch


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
    order = await checked_order(contract, task, driver, store, run_id, attempt, secrets, gateway)
    return await run_order(order)


async def run_order(order: Order, installs: Installs | None = None) -> TrialResult:
    """Have one go at a trial, starting from a snapshot where `installs` has one."""
    prints = order.fingerprints
    if prints is None and order.store is not None:
        prints = await to_thread.run_sync(fingerprints_of, order.contract, order.task)
    result = attrs.evolve(order.blank(), fingerprints=prints or {})
    return await _Trial(order, installs, Records(order.folder), result).run()


@attrs.define
class _Trial:
    """`result` grows as the stages pass."""

    order: Order
    installs: Installs | None
    records: Records
    result: TrialResult
    _stored: bool = False
    _watch: Stopwatch = attrs.Factory(Stopwatch)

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
            await self._give_up(blame(error, self._watch.stage), earlier.next_try, error)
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
            self.result, self._stored, self._watch = ended, True, Stopwatch(dict(ended.timings))
        else:
            self._update(try_number=earlier.next_try)
        self._update(tries=tuple(tries))
        self._warn(*warnings)
        return outcome

    async def _run_agent(self) -> Outcome:
        order, task = self.order, self.order.task
        with self._watch.timing("start"):
            sandbox, log = await self._open()
        async with sandbox:
            sandbox._mask = order.mask
            await self.records.save({INSTALL_LOG: log})
            with self._watch.timing("setup"):
                await task.prepare(sandbox, secrets=order.secrets)
                launch = await to_thread.run_sync(
                    lambda: order.contract.launch(
                        task, workdir=sandbox.workdir, run_id=order.run_id, attempt=order.attempt
                    )
                )
                outcome = await self._launch(launch, sandbox)
            with self._watch.timing("collect"):
                outcome = await self._collect(launch, sandbox, outcome)
                await self.records.save_work(outcome, sandbox._mask)
            if outcome.error and outcome.error.blame != "agent":
                raise ProviderError(outcome.error.message)
            ended = self._finished()
            # A running system cannot be stored, so such an outcome counts only once it is graded.
            if task.grading == "in_place":
                await self._grade(outcome, sandbox)
            await self.records.commit_outcome(ended)
            self._stored = True
        return outcome

    async def _open(self) -> tuple[Sandbox, bytes]:
        order, contract = self.order, self.order.contract
        spec = contract.sandbox_spec(order.task)
        if isinstance(order.store, LocalStore):
            spec = attrs.evolve(spec, hidden=(*spec.hidden, order.store.path))

        async def install(sandbox: Sandbox) -> bytes:
            sandbox._mask = order.mask
            with self._watch.timing("install"):
                return await contract.install(sandbox, secrets=order.secrets, gateway=order.gateway)

        if self.installs and contract.install_command:
            return await self.installs.open(order.task, order.driver, spec, install)
        return await installed(order.driver, spec, install)

    async def _launch(self, launch: Launch, sandbox: Sandbox) -> Outcome:
        async with self.records.spending(self.result.try_number) as save:

            def on_spend(usage: Usage) -> None:
                self._update(usage=usage)
                save(usage)

            outcome = await launch.run(
                sandbox, secrets=self.order.secrets, gateway=self.order.gateway, on_spend=on_spend
            )
        self._watch.seconds["agent"] = outcome.duration
        self._update(
            ending=outcome.ending,
            exit_code=outcome.exit_code,
            stdout=clip(outcome.stdout, MAX_TEXT).decode(errors="replace"),
            stderr=clip(outcome.stderr, MAX_TEXT).decode(errors="replace"),
            usage=outcome.usage,
            trajectory_ref=outcome.trajectory_ref,
            refused_hosts=outcome.refused_hosts,
        )
        self._warn(*outcome.warnings, *_false_start(outcome, self.order.contract))
        return outcome

    async def _collect(self, launch: Launch, sandbox: Sandbox, outcome: Outcome) -> Outcome:
        folder, artifacts, error = self.records.folder, Artifacts(), outcome.error
        collector = ArtifactCollector(attrs.evolve(folder, patient=True) if folder else Nowhere())
        try:
            if outcome.ending != "sandbox_lost":
                paths = [path for path in launch.journals if path not in outcome._absent]
                journal = await JournalParser().read(sandbox, paths, warn=self._warn)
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
        order = self.order
        if order.task.grader is None:
            return
        with self._watch.timing("grade"):
            grade, error = await judge(order.task, outcome, order.driver, sandbox, order.secrets)
        await self.records.save({GRADER_LOG: await to_thread.run_sync(order.mask, grade.log)})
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
                key = GRADER_LOG if self._watch.stage == "grade" else INSTALL_LOG
                await self.records.save({key: self.order.mask(log)})
            await self.records.commit_result(result)

    def _finished(self) -> TrialResult:
        return masked(attrs.evolve(self.result, timings=self._watch.timings()), self.order.mask)

    def _update(self, **fields: Any) -> None:
        self.result = attrs.evolve(self.result, **fields)

    def _warn(self, *warnings: str) -> None:
        self._update(warnings=(*self.result.warnings, *warnings))


def _false_start(outcome: Outcome, contract: Contract) -> list[str]:
    """An agent that could not start would otherwise look like one that was merely wrong."""
    if not outcome.exit_code or outcome.changes or outcome.error:
        return []
    said = outcome.stderr[-300:].decode(errors="replace").strip().rpartition("\n")[2]
    hint = f" (its own files are in {contract.bundle_path})" * bool(contract.bundle)
    warning = f"the agent exited with {outcome.exit_code} and changed nothing"
    return [f"{warning}{hint}: {said}" if said else warning]


def _patch_mismatch(result: TrialResult, artifacts: Artifacts) -> list[str]:
    named = result.journal and result.journal.model_patch
    if not named or ((found := artifacts.get(named.path or "")) and found.sha256 == named.sha256):
        return []
    return [f"the trajectory refers to {named.path}, but no stored artifact has that path and hash"]
