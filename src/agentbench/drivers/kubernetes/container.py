"""A pod's container as a sandbox's backend."""

import posixpath
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from agentbench._internal import scripts
from agentbench.drivers import containers
from agentbench.drivers.gate import OK
from agentbench.drivers.kubernetes.api import FAILURES
from agentbench.drivers.kubernetes.execs import Execution
from agentbench.drivers.kubernetes.network import PodNetwork
from agentbench.drivers.kubernetes.pod import Pod
from agentbench.errors import EngineError, NotFoundError, SandboxError
from agentbench.sandbox import KILLED, Capture, Footprint, Network, Sink, discard
from agentbench.secrets import Mask

_NOT_FOUND = 44  # The exit code of pack.sh.
_SECONDS_TO_CLAIM = 120


class PodContainer:
    """A backend whose commands run as `user`. It ends with its pod.

    Of the containers of one pod, only the one that `sets_network` changes the network that they
    share.
    """

    disk_path: str | None = None  # Nothing of it is on this machine.
    overrun: str | None = None
    starts_from_image = True

    def __init__(self, pod: Pod, name: str, network: PodNetwork, *, sets_network: bool) -> None:
        self.pod = pod
        self.name = name
        self.user = "0"
        self._network = network
        self._sets_network = sets_network

    def __repr__(self) -> str:
        return f"{self.pod.name}/{self.name}"

    async def start(self, workdir: str) -> None:
        """Make the working folder, and have the first process become init.sh."""
        script = f'mkdir -p -- "$2"\n{containers.init_script()}'
        _, line = scripts.invocation(script, str(_SECONDS_TO_CLAIM), workdir)
        async with self.diagnosed():
            await self._tell_init(line + b"kill\n")

    async def run(
        self, argv: Sequence[str], *, stdin: bytes, user: str | None, stdout: Sink, stderr: Sink
    ) -> int:
        execution = Execution(self.pod, self.name, argv, user or self.user)
        async with self.diagnosed():
            await execution.run(stdin, stdout, stderr)
            return await self._exit_code(execution)

    async def put_tar(self, chunks: AsyncIterable[bytes]) -> None:
        log = Capture(1000, Mask())
        execution = Execution(self.pod, self.name, ["tar", "-xpf", "-", "-C", "/"], "0")
        async with self.diagnosed():
            await execution.run(chunks, discard, log)
            _check(await self._exit_code(execution), log)

    async def get_tar(self, path: str) -> AsyncIterator[bytes]:
        folder, name = posixpath.split(path)
        argv = ["/bin/sh", "-c", scripts.source(containers.__name__, "pack.sh"), "sh", folder, name]
        try:
            async with aclosing(self.output_of(argv)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except _ScriptError as error:
            if error.code == _NOT_FOUND:
                raise NotFoundError(f"the sandbox has no {path}") from None
            raise

    async def output_of(self, argv: Sequence[str], stdin: bytes = b"") -> AsyncGenerator[bytes]:
        """Run a program as root, no faster than its output is taken. Raises if it fails."""
        execution = Execution(self.pod, self.name, argv, "0")
        log = Capture(1000, Mask())
        chunks: list[bytes] = []
        async with self.diagnosed(), aclosing(execution.steps(stdin, chunks.append, log)) as steps:
            async for _ in steps:
                while chunks:
                    yield chunks.pop(0)
            _check(await self._exit_code(execution), log)

    async def kill_all(self) -> None:
        async with self.diagnosed():
            await self._tell_init(b"kill\n")

    @property
    def refused_hosts(self) -> Sequence[str]:
        return self._network.refused_hosts

    def divert(self, hosts: Sequence[str], port: int) -> None:
        self._network.divert(hosts, port)

    async def set_network(self, network: Network, gateway_port: int | None) -> str | None:
        if not self._sets_network:
            return None
        async with self.diagnosed():
            return await self._network.set(network, gateway_port)

    async def footprint(self) -> Footprint:
        return Footprint(descriptors=self._network.connections if self._sets_network else 0)

    async def aclose(self) -> None:
        pass

    @asynccontextmanager
    async def diagnosed(self) -> AsyncIterator[None]:
        """Turn a call's failure into an error that says whose fault it is."""
        try:
            yield
        except FAILURES as error:
            raise await self.pod.diagnose(self.name, error) from error

    async def _exit_code(self, execution: Execution) -> int:
        """Raises an `OSError` unless the command has ended by the sandbox's own doing."""
        if execution.code in (None, KILLED):  # It may have ended because the whole container did.
            await self._tell_init(b"ping\n")
        try:
            self._network.check()
        except EngineError as error:  # The relay may have ended because the whole pod did.
            raise ConnectionError(str(error)) from None
        code = execution.shells_code if execution.code is None else execution.code
        if code is not None:
            return code
        if execution.status.get("status") == "Success" and await self._shell_is_broken():
            return 0
        raise ConnectionError(execution.status.get("message") or "a command's connection broke")

    async def _shell_is_broken(self) -> bool:
        """Whether /bin/sh has been replaced by something that merely succeeds."""
        control = Execution(self.pod, self.name, ["true"], "0")
        await control.run(b"", discard, discard)
        return control.code is None and control.status.get("status") == "Success"

    async def _tell_init(self, lines: bytes) -> None:
        """Send PID 1 lines, and wait for its echo. Raises an `OSError` if none comes."""
        if await self.pod.keeper.ask(container=self.name, tell=lines.decode("latin-1")) != OK:
            raise ConnectionError("its first process has ended")


class _ScriptError(SandboxError):
    code = 0


def _check(code: int, log: Capture) -> None:
    if code != 0:
        complaint = bytes(log).decode(errors="replace").strip()
        error = _ScriptError(f"copying the sandbox's files exited with {code}: {complaint}")
        error.code = code
        raise error
