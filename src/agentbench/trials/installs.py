"""What the trials of one image share: a snapshot of the install, and a copy of the repository."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable

import anyio
import attrs

from agentbench._internal.captures import package_of
from agentbench._internal.concurrency import uninterrupted
from agentbench.errors import InfrastructureError, SandboxError, SandboxLostError
from agentbench.outcomes import SharedCopy
from agentbench.sandbox import Sandbox, SandboxDriver, SandboxSpec, Snapshot, build_options_of
from agentbench.tasks import Task

WORTH_SECONDS = 0.5  # A shorter install costs less than starting from a snapshot saves.
_MAX_COPIES = 8  # Each takes disk, and a budget runs all first attempts before any second.
Install = Callable[[Sandbox], Awaitable[bytes]]


@attrs.frozen
class Installed:
    """An open sandbox with the agent installed, and the output of that install."""

    sandbox: Sandbox
    log: bytes


@attrs.define
class _Shared:
    lock: anyio.Lock = attrs.Factory(anyio.Lock)
    tried: bool = False
    snapshot: Snapshot | None = None
    log: bytes = b""


class SharedInstalls:
    """The snapshots of one contract's run. Close it when the run ends.

    `planned` has a task for each trial to come, and `done` is to be called as each ends for good.
    With no plan, any install that is slow enough is kept until `aclose`.
    """

    def __init__(self, planned: Iterable[Task] | None = None) -> None:
        self._left = None if planned is None else Counter(map(install_key, planned))
        self._shared: dict[Hashable, _Shared] = {}
        self._copies: dict[Hashable, SharedCopy] = {}  # The one that was used last comes last.

    async def open(
        self, task: Task, driver: SandboxDriver, spec: SandboxSpec, install: Install
    ) -> Installed:
        """Open a sandbox from the task's snapshot, or if there is none, install in a new one."""
        key = install_key(task)
        shared = self._shared.setdefault(key, _Shared())
        async with shared.lock:
            is_first = not shared.tried and (self._left is None or self._left[key] > 1)
            if is_first:
                sandbox = await _install_first(shared, driver, spec, install)
                if sandbox is not None:
                    return Installed(sandbox, shared.log)
        if shared.snapshot:
            return Installed(await shared.snapshot.open(spec), shared.log)
        return await open_and_install(driver, spec, install)

    def folder_copy(self, task: Task) -> SharedCopy:
        """The copy of the working folder that the task's trials start their own from."""
        key = install_key(task)
        self._copies[key] = self._copies.pop(key, SharedCopy())
        if len(self._copies) > _MAX_COPIES:
            del self._copies[next(iter(self._copies))]
        return self._copies[key]

    async def done(self, task: Task) -> None:
        if self._left is not None:
            key = install_key(task)
            self._left[key] -= 1
            if self._left[key] <= 0:
                await self._drop(key)

    async def aclose(self) -> None:
        self._copies.clear()
        for key in list(self._shared):
            await self._drop(key)

    async def _drop(self, key: Hashable) -> None:
        self._copies.pop(key, None)
        shared = self._shared.pop(key, None)
        if shared and shared.snapshot:
            await uninterrupted(shared.snapshot.aclose())


async def open_and_install(driver: SandboxDriver, spec: SandboxSpec, install: Install) -> Installed:
    sandbox = await driver.open(spec)
    try:
        return Installed(sandbox, await install(sandbox))
    except BaseException:
        await sandbox.aclose()
        raise


async def _install_first(
    shared: _Shared, driver: SandboxDriver, spec: SandboxSpec, install: Install
) -> Sandbox | None:
    """Gives the sandbox if no snapshot was taken of it, so that all trials start alike."""

    async def and_save(sandbox: Sandbox) -> bytes:
        started = time.monotonic()
        log = await install(sandbox)
        is_slow = time.monotonic() - started >= WORTH_SECONDS
        if is_slow and _is_backends_own(driver, sandbox):
            try:
                shared.snapshot = await sandbox.snapshot()
            except SandboxError as error:  # Not every backend or image allows one.
                if isinstance(error, InfrastructureError | SandboxLostError):
                    raise
        return log

    installed = await open_and_install(driver, spec, and_save)
    shared.log, shared.tried = installed.log, True
    if shared.snapshot is None:
        return installed.sandbox
    await installed.sandbox.aclose()
    return None


def _is_backends_own(driver: SandboxDriver, sandbox: Sandbox) -> bool:
    """Whether a driver comes with the sandbox's backend, and is no wrapper or subclass of one.

    A snapshot opens its sandboxes by itself, so they would lack whatever a wrapper adds.
    """
    return package_of(type(driver)) == package_of(type(sandbox.backend))


def install_key(task: Task) -> Hashable:
    spec = task.sandbox
    limited = bool(spec.cpus or spec.memory_mb)  # This can decide which driver runs the task.
    env = tuple(sorted(spec.env.items()))
    start = spec.entrypoint, spec.as_built
    image = spec.image, spec.build, build_options_of(spec), spec.platform
    # Services can put files of the task's into the agent's container.
    owner = task.id if spec.services else None
    return image, spec.workdir, spec.user, start, env, limited, owner
