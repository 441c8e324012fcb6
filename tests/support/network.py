"""A small internet for the network tests, inside a network namespace that has no way out."""

import asyncio
import ctypes
import os
import subprocess
from contextlib import contextmanager, suppress

from support import unavailable

_NEW_NETWORK = 0x40000000
PUBLIC = "44.0.0.1"
HOSTS = {
    "allowed.test": "127.0.0.1",
    "other.test": "127.0.0.1",
    "intranet.test": "10.1.2.3",
    "public.test": PUBLIC,
    "wild.test": PUBLIC,
    "notwild.test": PUBLIC,
    "a.wild.test": PUBLIC,
    "b.a.wild.test": PUBLIC,
    "loopback.wild.test": "127.0.0.1",
    "private.wild.test": "10.1.2.3",
    "link-local.wild.test": "169.254.7.7",
    "mapped.wild.test": "::ffff:127.0.0.1",
    "unspecified.wild.test": "0.0.0.0",
}


@contextmanager
def own_network():
    """Move this thread to a new network, in which every IPv4 address is the thread's own."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        if libc.unshare(_NEW_NETWORK):
            unavailable("making a network namespace needs root")
        try:
            commands = b"link set lo up\nroute add local default dev lo\n"
            subprocess.run(["ip", "-batch", "-"], input=commands, check=True)
            yield
        finally:
            assert libc.setns(original.fileno(), _NEW_NETWORK) == 0


class Server:
    """Serves every address of `own_network`, and counts its connections."""

    def __init__(self, handle):
        self._handle = handle
        self._tasks = set()
        self.connections = 0

    async def start(self, port=0, **options):
        self._server = await asyncio.start_server(self._serve, "0.0.0.0", port, **options)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def _serve(self, reader, writer):
        self.connections += 1
        self._tasks.add(asyncio.current_task())
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                await self._handle(reader, writer)
        finally:
            writer.close()

    async def aclose(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)


async def hello(reader, writer):
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello")


async def echo(reader, writer):
    while data := await reader.read(1 << 20):
        writer.write(data)
        await writer.drain()


async def fetch(sandbox, url, *options):
    """The body at `url`, or None."""
    result = await sandbox.exec(["curl", "-sS", "--max-time", "30", *options, url])
    assert result.exit_code not in (28, 127), result.stderr
    return result.stdout.decode() if result.exit_code == 0 else None


async def python(sandbox, code, *arguments, stdin=None):
    command = ["python3", "-c", code, *map(str, arguments)]
    result = await sandbox.exec(command, stdin=stdin, timeout=60)
    assert result.exit_code == 0, result.stderr.decode()
    return result.stdout


async def until(sandbox, condition):
    result = await sandbox.exec(f"until {condition}; do sleep 0.05; done", timeout=30)
    assert result.exit_code == 0, f"never true: {condition}"


def local_relays(parent):
    """The PIDs of the relays that `parent` has started."""
    found = subprocess.run(
        ["pgrep", "-P", str(parent), "-f", r"relay\.main"], capture_output=True, check=False
    )
    return [int(pid) for pid in found.stdout.split()]


def sidecars(owner=None):
    """The names of the gate's containers that a process owns."""
    layout = '{{.Names}} {{.Label "agentbench.owner"}}'
    rows = subprocess.check_output(["docker", "ps", "--all", "--format", layout], text=True)
    return [
        row[0]
        for row in map(str.split, rows.splitlines())
        if row[0].endswith("-gate") and row[-1] == str(owner or os.getpid())
    ]
