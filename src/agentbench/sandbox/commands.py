"""One command on a backend: its variables, its time limit and its bounded output."""

import asyncio
import functools
import re
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, Protocol, runtime_checkable

import anyio
import attrs

from agentbench._internal import scripts
from agentbench._internal.concurrency import abandon, uninterrupted
from agentbench._internal.text import HeadAndTail
from agentbench.errors import EngineError, SandboxError, SandboxLostError, SandboxRemovedError
from agentbench.sandbox.protocols import SandboxBackend, Sink, SupportsKillAll, discard
from agentbench.secrets import Mask

KILLED = 137  # A shell's exit code for a process that SIGKILL ended.
_HEADER = re.compile(rb"\x02(\d{1,10}) (\d{1,20})\x03")
_MAX_BEFORE_HEADER = 4096
_STOP_SECONDS = 20
# It is given a stream's name and its next bytes, which are masked. It must not block or raise.
OutputListener = Callable[[Literal["stdout", "stderr"], bytes], None]


@attrs.frozen
class ExecResult:
    """How a command ended, and what it wrote."""

    exit_code: int
    stdout: bytes = attrs.field(default=b"", repr=lambda data: repr(clip(data, 200)))
    stderr: bytes = attrs.field(default=b"", repr=lambda data: repr(clip(data, 200)))
    timed_out: bool = False
    out_of_memory: bool = False

    @property
    def ok(self) -> bool:
        """Whether it exited with 0, in time."""
        return self.exit_code == 0 and not self.timed_out

    def describe(self) -> str:
        """Say how the command ended and what it wrote last, for use in a message."""
        description = "timed out" if self.timed_out else f"exited with {self.exit_code}"
        if self.out_of_memory:
            description += " (out of memory)"
        output = (self.stdout[-500:] + self.stderr[-500:]).decode(errors="replace").strip()
        if output:
            description += f": {output}"
        return description


class Capture:
    """The masked head and tail of a stream, `limit` bytes in all. `copy` gets all of it."""

    def __init__(self, limit: int, mask: Mask, copy: Sink = discard) -> None:
        self._copy = copy
        self._ends = HeadAndTail[bytes](limit // 2, limit // 2)
        self._mask = mask
        self._held = b""  # It may be the start of a secret whose end has not arrived yet.

    def __call__(self, data: bytes) -> None:
        settled, self._held = self._mask.split(self._held + data)
        self._ends.add(settled)
        self._copy(settled)

    def end(self) -> None:
        """The stream has ended, so `copy` need wait no longer for what was held back."""
        self._copy(self._mask(self._held))

    def __bytes__(self) -> bytes:
        note = b"\n[... %d bytes cut ...]\n" % self._ends.cut
        return self._ends.joined(note) + self._mask(self._held)


def clip(data: bytes, limit: int) -> bytes:
    """Keep the head and the tail of `data`, `limit` bytes in all, with a note of the cut."""
    capture = Capture(limit, Mask())
    capture(data)
    return bytes(capture)


@runtime_checkable
class KillsForMemory(Protocol):
    """A backend that bounds memory by itself, so that the kernel's count of kills says nothing."""

    def killed_for_memory_since(self, moment: float) -> bool:
        """Whether it has killed a process for memory since a moment of `time.monotonic`."""


class _HeaderReader:
    """Takes the header that `start.sh` prints off the standard error, and passes on the rest.

    Attributes:
        pid: The command's process id. It is empty until the header has come.
        memory_kills: How many processes the kernel had killed for memory before the command.
    """

    def __init__(self, sink: Sink) -> None:
        self.pid = ""
        self.memory_kills = 0
        self._sink = sink
        self._held = b""

    def __call__(self, data: bytes) -> None:
        is_waiting = not self.pid and len(self._held) < _MAX_BEFORE_HEADER
        self._held += data
        if is_waiting:
            header = _HEADER.search(self._held)
            if header is None:
                return
            self.pid = header[1].decode()
            self.memory_kills = int(header[2])
            self._held = self._held[header.end() :]
        self.flush()

    def flush(self) -> None:
        self._sink(self._held)
        self._held = b""


class RunningCommand:
    """A single use of `start.sh`. Its output so far can be read even if the sandbox is lost."""

    def __init__(
        self,
        backend: SandboxBackend,
        mask: Mask,
        max_output: int,
        listener: OutputListener | None = None,
    ) -> None:
        self.stdout, self.stderr = (
            Capture(max_output, mask, functools.partial(listener, name) if listener else discard)
            for name in ("stdout", "stderr")
        )
        self._backend = backend
        self._header = _HeaderReader(self.stderr)
        # All that the command starts inherits this variable, which is how stop.sh finds it.
        self._mark = f"AGENTBENCH_COMMAND={uuid.uuid4().hex}"

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str = "/",
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        user: str | None = None,
        timeout: float | None = None,
        bashrc: bool = False,
    ) -> ExecResult:
        assignments = [f"{name}={value}" for name, value in (env or {}).items()]
        shell, first_line = _invoke(
            "start.sh", cwd, _flag(bashrc), *assignments, self._mark, "--", *argv
        )
        started = time.monotonic()
        running = asyncio.ensure_future(
            self._backend.run(
                shell, stdin=first_line + stdin, user=user, stdout=self.stdout, stderr=self._header
            )
        )
        try:
            await asyncio.wait([running], timeout=timeout)
            timed_out = not running.done()
            if timed_out:
                await self._stop(grace_tenths=10)
                await asyncio.wait([running], timeout=5)
            code = running.result() if running.done() else KILLED
        except asyncio.CancelledError:
            with suppress(SandboxError, OSError):
                await uninterrupted(self._stop(grace_tenths=0))
            raise
        except SandboxLostError as error:
            if self._header.pid:
                raise
            # Without a header the command never ran, so any output is the engine's, not its own.
            self.stdout = Capture(0, Mask())
            self.stderr = Capture(0, Mask())
            raise SandboxRemovedError(f"a command could not start, as {error}") from error
        finally:
            await abandon(running)
        self._header.flush()
        out_of_memory = code == KILLED and not timed_out and await self._killed_for_memory(started)
        return ExecResult(code, bytes(self.stdout), bytes(self.stderr), timed_out, out_of_memory)

    async def _stop(self, grace_tenths: int) -> None:
        """End the command and all that it started. KILL follows TERM after the grace period."""
        isolated = self._backend if isinstance(self._backend, SupportsKillAll) else None
        shell, first_line = _invoke(
            "stop.sh", self._mark, self._header.pid, str(grace_tenths), _flag(isolated is not None)
        )
        try:
            with anyio.move_on_after(_STOP_SECONDS):
                code = await self._backend.run(
                    shell, stdin=first_line, user="0", stdout=discard, stderr=discard
                )
                if code == 0:
                    return
        except (EngineError, OSError):  # The command may have used up the limit on processes.
            if not isolated:
                raise
        if isolated:  # The command has broken the shell, or forks faster than it can be ended.
            await isolated.kill_all()

    async def _killed_for_memory(self, since: float) -> bool:
        if isinstance(self._backend, KillsForMemory):
            return self._backend.killed_for_memory_since(since)
        # With no program to run, start.sh only prints a header with the kernel's present count.
        header = _HeaderReader(discard)
        shell, first_line = _invoke("start.sh", "/", _flag(False), "--")
        with anyio.move_on_after(_STOP_SECONDS):
            await self._backend.run(
                shell, stdin=first_line, user=None, stdout=discard, stderr=header
            )
        return header.memory_kills > self._header.memory_kills


async def try_as_root(
    backend: SandboxBackend,
    argv: Sequence[str],
    *,
    max_output: int,
    timeout: float,
    stdin: bytes = b"",
) -> ExecResult | None:
    """Run a command that helps to read a sandbox's files, or return `None` if it is refused.

    The files can be read even from a sandbox that runs no more commands. Nothing is masked, since
    the output names files, and a name may hold a secret.
    """
    command = RunningCommand(backend, Mask(), max_output)
    try:
        return await command.run(argv, stdin=stdin, user="0", timeout=timeout)
    except (EngineError, SandboxLostError):
        raise
    except SandboxError:
        return None


def _invoke(script_name: str, *arguments: str) -> tuple[list[str], bytes]:
    return scripts.invocation(scripts.source(__package__, script_name), *arguments)


def _flag(value: bool) -> str:
    """Spell a boolean for a script, which tests whether its argument is empty."""
    return "yes" if value else ""
