"""A set of namespaces as a sandbox's backend."""

import asyncio
import os
import posixpath
import shutil
import sys
import tempfile
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import suppress

import anyio

from agentbench._async import abandon, uninterrupted
from agentbench.drivers.local.network import NamespaceNetwork
from agentbench.drivers.local.process import Process, python_variables
from agentbench.errors import EngineError, NotFoundError, SandboxError, SandboxLostError
from agentbench.sandbox import scripts
from agentbench.sandbox.commands import KILLED, Capture
from agentbench.sandbox.network import Network
from agentbench.sandbox.protocols import Sink
from agentbench.secrets import Mask

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MISSING = 44
# As a script it would be compiled anew each time, which costs a fifth of a sandbox's start.
_RUN_INIT = "import sys; sys.path.append(sys.argv[1]); import init; init.main()"


class Namespaces:
    """`init.py` makes the namespaces and is their PID 1; `nsenter` takes each command there."""

    def __init__(self, *, private_network: bool) -> None:
        self._network = NamespaceNetwork(private=private_network)
        self._scratch = _scratch_path()
        self._init = Process()
        self._commands: set[Process] = set()
        self._talking = anyio.Lock()
        self._nsenter = shutil.which("nsenter") or "nsenter"
        python = "" if sys.prefix in ("/usr", "/usr/local") else f"{sys.prefix}/bin:"
        self._env = {"PATH": python + _SYSTEM_PATH, "HOME": "/root", "LANG": "C.UTF-8"}
        self._env |= python_variables()

    def __repr__(self) -> str:
        return os.path.basename(self._scratch)

    async def start(
        self, workdir: str, expose: Sequence[str], hidden: Sequence[str], layers: Sequence[str]
    ) -> None:
        options = {
            "scratch": [self._scratch],
            "workdir": [workdir],
            "private": ["yes"] * self._network.private,
            "show": [sys.prefix, sys.base_prefix, *expose],
            "hide": [*_callers_folders(), *hidden],
            "layer": layers,
        }
        # Variables, because any process inside could read PID 1's arguments.
        env = {
            f"OPTION_{name}_{index:06}": value
            for name, values in options.items()
            for index, value in enumerate(values)
        }
        command = [sys.executable, "-I", "-S", "-c", _RUN_INIT, os.path.dirname(__file__)]
        await self._init.start(command, self._env | env)
        if not (ready := await self._init.stdout.read()):
            cause = (await self._init.stderr.read()).decode(errors="replace").strip()
            raise EngineError(
                f"LocalDriver cannot run here ({cause}). It needs Linux 5.11 or newer, user"
                " namespaces, and a TMPDIR that is no overlay; otherwise use DockerDriver"
            )
        self._pid, self._inner_user = map(int, ready.split())

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes | AsyncIterable[bytes],
        user: str | None,
        stdout: Sink,
        stderr: Sink,
    ) -> int:
        if user not in (None, "0", "root"):
            raise SandboxError(f"LocalDriver has only root, not {user}: use DockerDriver")
        process = await self._enter(argv)
        process.stdout.pump(stdout)
        process.stderr.pump(stderr)
        feeding = asyncio.ensure_future(process.feed(stdin))
        try:
            code = await process.wait()
        finally:
            await abandon(feeding)
            process.stdin.close()
            process.stdout.settle()
            process.stderr.settle()
        if code in (1, KILLED):  # As nsenter exits when the namespaces have gone.
            await self._tell_init(b"ping\n")
        self._network.check()
        return code

    async def put_tar(self, chunks: AsyncIterable[bytes]) -> None:
        said = Capture(1000, Mask())
        argv = ["tar", "-xpof", "-", "-C", "/"]
        if await self.run(argv, stdin=chunks, user=None, stdout=len, stderr=said):
            raise SandboxError(
                f"cannot write to the sandbox: {bytes(said).decode(errors='replace')}"
            )

    async def get_tar(self, path: str) -> AsyncIterator[bytes]:
        script = (
            f'[ -e "$1/$2" ] || [ -L "$1/$2" ] || exit {_MISSING};'
            ' cd "$1" && exec tar --no-unquote -cf - "./$2"'
        )
        process = await self._enter(["/bin/sh", "-c", script, "sh", *posixpath.split(path)])
        process.stdin.close()
        process.stderr.pump(said := Capture(1000, Mask()))
        try:
            while chunk := await process.stdout.read():
                yield chunk
        finally:
            process.stdout.close()
        code = await process.wait()
        process.stderr.settle()
        if code == _MISSING:
            raise NotFoundError(f"the sandbox has no {path}")
        if code:
            await self._tell_init(b"ping\n")
        if code > 1:  # 1 means that a file changed while it was read.
            raise SandboxError(f"cannot read {path}: {bytes(said).decode(errors='replace')}")

    async def kill_all(self) -> None:
        await self._tell_init(b"kill\n")
        for process in self._commands:
            process.resume()

    @property
    def refused_hosts(self) -> Sequence[str]:
        return self._network.refused_hosts

    async def set_network(self, network: Network, gateway_port: int | None) -> str | None:
        return await self._network.set(self._pid, network, gateway_port)

    async def copy_layer(self) -> tuple[str, Process]:
        """A copy of all that was written, and the process that removes it when its input ends."""
        layer, keeper = _scratch_path(), Process()
        script = scripts.source(__package__, "layer.sh")
        try:
            await keeper.start(
                [*self._as_owner(), "/bin/sh", "-c", script, "sh", f"{self._scratch}/upper", layer],
                self._env,
            )
            keeper.stderr.pump(said := Capture(1000, Mask()))
            if not await keeper.stdout.read():
                raise SandboxError(
                    f"cannot take a snapshot: {bytes(said).decode(errors='replace')}"
                )
        except BaseException:
            await uninterrupted(keeper.finish())
            raise
        return layer, keeper

    async def aclose(self) -> None:
        try:
            await self._network.aclose()
        finally:
            for process in self._commands:
                process.resume()
            await self._init.finish()
            for process in self._commands:
                await process.finish()

    def _as_owner(self) -> list[str]:
        """Enters the outer user namespace, which owns the others."""
        if not self._init.running:
            raise SandboxLostError("the sandbox is gone: its first process has ended")
        return [self._nsenter, f"--target={self._pid}", "--user", "--preserve-credentials"]

    async def _enter(self, argv: Sequence[str]) -> Process:
        """Start a program as root of the inner user namespace, with no power over the mounts."""
        inner = [
            *(self._nsenter, f"--target={self._pid}", "--mount", "--pid", "--ipc"),
            *["--net"] * self._network.private,
            *(f"--user=/proc/{self._pid}/fd/{self._inner_user}", "--preserve-credentials"),
        ]
        process = Process()
        try:
            await process.start([*self._as_owner(), *inner, *argv], self._env)
        finally:
            self._commands = {other for other in (*self._commands, process) if other.running}
        return process

    async def _tell_init(self, line: bytes) -> None:
        async with self._talking:
            with suppress(BrokenPipeError):
                await self._init.stdin.write(line)
                while reply := await self._init.stdout.read():
                    if line in reply:
                        return
        raise SandboxLostError("the sandbox is gone: its first process has ended")


def _scratch_path() -> str:
    return os.path.join(tempfile.gettempdir(), f"agentbench-{uuid.uuid4().hex[:20]}")


def _callers_folders() -> list[str]:
    return [os.path.expanduser("~"), tempfile.gettempdir(), os.getcwd()]
