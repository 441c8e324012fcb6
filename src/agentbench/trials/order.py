"""One trial that is asked for, and found sound."""

from collections.abc import Mapping

import attrs

from agentbench._converters import blaming, expect
from agentbench._fingerprint import fingerprint
from agentbench.contracts import Contract
from agentbench.errors import RunError
from agentbench.gateway import Gateway
from agentbench.sandbox import SandboxDriver
from agentbench.secrets import Mask, Secrets
from agentbench.stores import Store, StoreLike, as_store
from agentbench.tasks import Task
from agentbench.trials import preflight
from agentbench.trials.folders import Folder, key_of, new_run_id, run_prefix, trial_prefix
from agentbench.trials.result import TrialResult


@attrs.frozen(kw_only=True)
class Order:
    """All that a trial needs. `fingerprints` are given where the files' sources are elsewhere."""

    contract: Contract
    task: Task
    driver: SandboxDriver
    store: Store | None
    run_id: str
    attempt: int
    gateway: Gateway | None
    secrets: Mapping[str, str]
    mask: Mask
    fingerprints: Mapping[str, str] | None = None

    @property
    def folder(self) -> Folder | None:
        prefix = trial_prefix(self.run_id, key_of(self.task), self.attempt)
        return None if self.store is None else Folder(self.store, prefix)

    def blank(self) -> TrialResult:
        """The result before anything has run."""
        return TrialResult(
            task_id=self.task.id,
            attempt=self.attempt,
            run_id=self.run_id,
            agent=self.contract.name,
            model=self.contract.model,
            driver=type(self.driver).__name__,
            folder=self.folder,
        )


async def checked_order(
    contract: Contract,
    task: Task,
    driver: SandboxDriver | None,
    store: StoreLike | None,
    run_id: str | None,
    attempt: int,
    secrets: Secrets,
    gateway: Gateway | None,
    choose: preflight.Choose = preflight.default_driver,
) -> Order:
    """The arguments of `run_trial`, or an error for their misuse."""
    preflight.check_kinds(contract, driver, secrets, gateway)
    expect(RunError, "task", task, Task, "or for a list of them use evaluate")
    if not isinstance(attempt, int) or attempt < 1:
        raise RunError(f"attempt counts from 1, so it cannot be {attempt!r}")
    run_prefix(run_id := new_run_id() if run_id is None else run_id)
    kept = None if store is None else as_store(store)
    contract = preflight.apart_from(kept, contract, "bundle")
    task = preflight.apart_from(kept, task, "workspace")
    driver = driver or await choose(task)
    secrets, mask = await preflight.check(contract, [(task, driver)], secrets, gateway)
    return Order(
        contract=contract,
        task=task,
        driver=driver,
        store=kept,
        run_id=run_id,
        attempt=attempt,
        gateway=gateway,
        secrets=secrets,
        mask=mask,
    )


def fingerprints_of(contract: Contract, task: Task) -> dict[str, str]:
    """This blocks."""
    with blaming(RunError, "files", OSError):
        return {"contract": fingerprint(contract), "task": fingerprint(task)}
