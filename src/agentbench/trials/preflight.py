"""Choosing a driver, and finding misuse before any sandbox starts."""

from collections.abc import Mapping, Sequence

import attrs
from anyio import to_thread
from anyio.lowlevel import RunVar

from agentbench.contracts import Contract
from agentbench.drivers import DockerDriver, LocalDriver
from agentbench.errors import (
    ContractError,
    Fault,
    InputError,
    SandboxError,
    TaskError,
    UnsupportedTaskError,
)
from agentbench.gateway import Gateway
from agentbench.sandbox import SandboxDriver, SandboxSpec
from agentbench.sandbox.spec import DEFAULT_WORKDIR
from agentbench.secrets import Mask, Secrets, resolve
from agentbench.secrets.source import fetch
from agentbench.secrets.templates import expand, referenced
from agentbench.tasks import Task

_local_works = RunVar[bool]("LocalDriver works", False)


@attrs.frozen
class Checked:
    """What trials need that were found sound.

    `installer` is `contract` without the variables that would give it the gateway's key.
    `secrets` holds the declared secrets and no others.
    """

    contract: Contract
    installer: Contract
    secrets: Mapping[str, str]
    mask: Mask


async def default_driver(task: Task) -> SandboxDriver:
    """LocalDriver if it can run the task here, else Docker, else a `SandboxError`."""
    local = LocalDriver()
    problems = local.check(task.sandbox)
    if not problems and not _local_works.get():
        try:
            async with local.open(SandboxSpec()):
                _local_works.set(True)
        except SandboxError as error:
            problems = [str(error)]
    if not problems:
        return local
    from agentbench.drivers.docker.engine import answers

    if not await answers(None):
        raise SandboxError(
            f"no driver can run {task.id}. {problems[0]}. No Docker engine answers: install and"
            " start Docker, or name an engine with DOCKER_HOST"
        )
    return DockerDriver()


async def check(
    contract: Contract,
    pairs: Sequence[tuple[Task, SandboxDriver]],
    secrets: Secrets,
    gateway: Gateway | None,
) -> Checked:
    """Raise one error with every fault of the contract, the secrets and the tasks."""
    faults, refused, supplied = await to_thread.run_sync(_inspect, contract, pairs, gateway)
    names = {name: value for name, value in contract.secret_names.items() if name not in supplied}
    templates = [env for task, _ in pairs for env in (task.secret_env, task.grading_env) if env]
    declared = await fetch(referenced(*templates) | names, secrets)
    values: dict[str, str] = {}
    mask = Mask().including([gateway.api_key] if gateway else [])
    try:
        values.update((await resolve(names, declared, optional=contract.optional_secrets)).values)
    except ContractError as error:
        faults += error.faults
    for env in templates:
        try:
            mask = mask.including((await expand(env, declared))[1].values.values())
        except TaskError as error:
            refused += error.faults
    if faults or refused:
        kind: type[InputError] = ContractError if faults else UnsupportedTaskError
        raise kind(dict.fromkeys(faults + refused))
    key = gateway and gateway.api_key
    installer = attrs.evolve(
        contract,
        secret_names={name: names[name] for name in values if values[name] != key},
        env={name: value for name, value in contract.env.items() if value != key},
    )
    return Checked(contract, installer, declared, mask.including(values.values()))


def _inspect(
    contract: Contract, pairs: Sequence[tuple[Task, SandboxDriver]], gateway: Gateway | None
) -> tuple[list[Fault], list[Fault], set[str]]:
    faults, refused, supplied = list[Fault](), list[Fault](), set[str]()
    for task, driver in pairs:
        try:
            launch = contract.launch(task, workdir=task.sandbox.workdir or DEFAULT_WORKDIR)
            supplied.update(launch.proxy.variables if gateway else ())
        except ContractError as error:
            faults += error.faults
        specs = [contract.sandbox_spec(task), *[task.sandbox_spec()] * (task.grading == "fresh")]
        refused += [Fault(text, key=task.id) for spec in specs for text in driver.check(spec)]
    return faults, refused, supplied
