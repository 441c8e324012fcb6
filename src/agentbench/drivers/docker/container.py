"""A container as a sandbox's backend."""

import uuid
from collections.abc import AsyncIterable, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import aiodocker
import anyio
from aiodocker.stream import Stream

from agentbench._internal.concurrency import uninterrupted
from agentbench._internal.machine import shortage_behind
from agentbench.drivers.containers import init_script
from agentbench.drivers.docker import archives, execs, footprint
from agentbench.drivers.docker.engine import FAILURES, Engine
from agentbench.drivers.docker.network import BorrowedNetwork, ContainerNetwork
from agentbench.drivers.docker.ownership import tied_config
from agentbench.errors import (
    EngineError,
    ImageError,
    NotFoundError,
    SandboxError,
    SandboxLostError,
    SandboxRemovedError,
)
from agentbench.sandbox import KILLED, Footprint, Network, Sink

_SECONDS_TO_CLAIM = 120  # A container that hears nothing from its owner ends itself: see init.sh.


class Container:
    """A backend whose commands run as `user`.

    Its PID 1 is init.sh, which runs as root so that it can end anyone's processes.
    """

    starts_from_image = True

    def __init__(self, engine: Engine, network: ContainerNetwork | BorrowedNetwork) -> None:
        self.engine = engine
        self.user = ""
        self._network = network
        self._container = engine.docker.containers.container(f"agentbench-{uuid.uuid4().hex[:20]}")
        self._init: Stream | None = None
        self._is_closing = False
        self._request_lock = anyio.Lock()
        self.disk_path: str | None = None
        self.overrun: str | None = None  # The driver sets no bounds of its own on disk or memory.

    def __repr__(self) -> str:
        return self._container.id

    @property
    def name(self) -> str:
        return self._container.id

    async def create(self, image: str, workdir: str, host_config: Mapping[str, Any]) -> None:
        self.disk_path = await self.engine.data_folder()
        await self.engine.watch(self._container.id)
        is_podman = (await self.engine.describe()).is_podman
        # Podman reports a removal by force as it does its own. So its containers never remove
        # themselves, and a stopped one that a killed caller leaves goes with the next sweep.
        host = {**host_config, **self._network.host_config(is_podman), "AutoRemove": not is_podman}
        config = self._config(image, workdir, host)
        await self.engine.docker.containers.create(config, name=self._container.id)

    async def start(self) -> None:
        # Attached before it starts, so that it never runs without a tie to this process.
        self._init = await self._container.attach(stdin=True, stdout=True).__aenter__()
        try:
            await self._container.start()
        except aiodocker.DockerError as error:
            if "/bin/sh" in error.message:
                message = f"the image has no /bin/sh, which a sandbox needs: {error.message}"
                raise ImageError(message) from None
            raise
        await self._tell_init(b"kill\n")  # Claims it: see init.sh.

    def _config(self, image: str, workdir: str, host_config: Mapping[str, Any]) -> dict[str, Any]:
        program = ["/bin/sh", "-c", init_script(), "sh", str(_SECONDS_TO_CLAIM)]
        config = tied_config(image, program, workdir, host_config)
        return config | {"Hostname": self._network.hostname}

    async def run(
        self, argv: Sequence[str], *, stdin: bytes, user: str | None, stdout: Sink, stderr: Sink
    ) -> int:
        async with self._diagnosed():
            ending = await execs.run(
                self._container, argv, stdin, user or self.user, stdout, stderr
            )
            # The command may have ended because the whole container did.
            if not ending.is_programs_own or ending.code == KILLED:
                await self._tell_init(b"ping\n")
        self._network.check()
        return KILLED if ending.code is None else ending.code

    async def put_tar(self, chunks: AsyncIterable[bytes]) -> None:
        async with self._diagnosed():
            await archives.put(self.engine, self._container, "/", chunks)

    async def get_tar(self, path: str) -> AsyncIterator[bytes]:
        source = archives.get(self.engine, self._container, path)
        async with self._diagnosed(), aclosing(source) as chunks:
            try:
                async for chunk in chunks:
                    yield chunk
            except NotFoundError:
                await self._tell_init(b"ping\n")  # It may be the container that is gone.
                raise

    async def kill_all(self) -> None:
        async with self._diagnosed():
            await self._tell_init(b"kill\n")

    @property
    def refused_hosts(self) -> Sequence[str]:
        return self._network.refused_hosts

    def divert(self, hosts: Sequence[str], port: int) -> None:
        self._network.divert(hosts, port)

    async def set_network(self, network: Network, gateway_port: int | None) -> str | None:
        async with self._diagnosed():
            return await self._network.set(self._container, network, gateway_port)

    async def footprint(self) -> Footprint:
        held = Footprint(descriptors=self._network.connections)
        if self.disk_path is None:  # The engine is on another machine.
            return held
        async with self._diagnosed():
            return await footprint.measured(self.engine, self._container, held)

    async def commit(self) -> str:
        """Save the container's files as an image, and return the image's id."""
        async with self._diagnosed():
            # An engine that has no cgroups cannot pause, and Podman 4 needs a body.
            can_pause = not (await self.engine.describe()).unenforced
            image = await self._container.commit(pause=can_pause, config={})
            return str(image["Id"])

    async def aclose(self) -> None:
        self._is_closing = True
        try:
            await self._network.aclose()
        finally:
            await self.engine.remove(self._container)
            if self._init:
                with suppress(*FAILURES, AssertionError):  # aiodocker asserts a live connection.
                    await self._init.close()
            await self.engine.aclose()

    async def _tell_init(self, line: bytes) -> None:
        """Send PID 1 a line and wait for its echo. Raises an `OSError` if none comes."""
        assert self._init is not None
        async with self._request_lock:
            with anyio.fail_after(60):
                # aiodocker raises one of these if the connection has ended.
                with suppress(AssertionError, RuntimeError):
                    await self._init.write_in(line)
                    while reply := await self._init.read_out():
                        if line in reply.data:
                            return
        raise ConnectionError("its first process has ended")

    @asynccontextmanager
    async def _diagnosed(self) -> AsyncIterator[None]:
        """Tell a sick engine from a lost container, and both from a call that merely failed."""
        try:
            yield
        except NotFoundError:
            raise
        except FAILURES as error:
            raise await self._diagnose(error) from error
        except RuntimeError as error:  # aiohttp raises this once its client is closed.
            if not self._is_closing:
                raise
            raise await self._diagnose(error) from error

    async def _diagnose(self, error: Exception) -> SandboxError:
        if self._is_closing:
            return SandboxError(f"the sandbox was closed during a call: {error}")
        if shortage_behind(error):
            return EngineError(f"this machine could not make a call to Docker: {error}")
        try:
            await self._tell_init(b"ping\n")
            is_alive = True
        except FAILURES:
            is_alive = False
        if not await uninterrupted(self.engine.is_well()):
            return EngineError(f"the Docker engine stopped or restarted: {error}")
        if is_alive:
            return SandboxError(f"the sandbox refused a call: {error}")
        if await self.engine.saw_a_kill():
            return SandboxRemovedError(f"the sandbox was removed from outside: {error}")
        return SandboxLostError(f"the sandbox is gone: {error}")
