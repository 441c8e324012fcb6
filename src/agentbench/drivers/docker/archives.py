"""Tars into and out of a container.

Podman's endpoint for reading is not used. It takes the path as a pattern, follows a link at its
end, leaves out whatever is named `dev`, `proc` or `sys`, and does not report a copy that fails
halfway. The image's own `tar` reads in its place. That `tar` is also used on Docker for a path that
is not UTF-8, since Docker 20.10 changes such a path and so looks for the wrong file.
"""

import posixpath
import re
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing

import aiodocker
from aiodocker.containers import DockerContainer

from agentbench._internal import scripts
from agentbench.drivers import containers
from agentbench.drivers.docker.engine import Engine
from agentbench.drivers.docker.execs import STDOUT, Execution
from agentbench.errors import NotFoundError
from agentbench.sandbox import Capture
from agentbench.secrets import Mask

_MISSING = 44  # An exit code of pack.sh.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")  # How `os.fsdecode` keeps such a byte.


async def put(
    engine: Engine, container: DockerContainer, path: str, chunks: AsyncIterable[bytes]
) -> None:
    """Unpack a tar at `path`, with the owners that it names."""
    endpoint = f"containers/{container.id}/archive"
    # This is Docker's default. Podman's would give every file to root.
    async with await engine.send(
        "PUT", endpoint, chunks, path=path, copyUIDGID="false"
    ) as response:
        message = await response.text()
        if not response.ok:
            raise aiodocker.DockerError(response.status, message)


async def get(engine: Engine, container: DockerContainer, path: str) -> AsyncGenerator[bytes]:
    """Stream a tar of `path`. Raises `NotFoundError` if that, or the container, is not there."""
    needs_tar = (await engine.describe()).is_podman or _NOT_UTF8.search(path)
    source = _from_tar(container, path) if needs_tar else _from_endpoint(engine, container, path)
    async with aclosing(source) as chunks:
        async for chunk in chunks:
            yield chunk


async def _from_endpoint(
    engine: Engine, container: DockerContainer, path: str
) -> AsyncGenerator[bytes]:
    async with await engine.get(f"containers/{container.id}/archive", path=path) as response:
        if not response.ok:
            message = await response.text()
            if response.status == 404 or "not a directory" in message:
                raise NotFoundError(f"the sandbox has no {path}")
            raise aiodocker.DockerError(response.status, message)
        async for chunk in response.content.iter_any():
            yield chunk


async def _from_tar(container: DockerContainer, path: str) -> AsyncGenerator[bytes]:
    script = scripts.source(containers.__name__, "pack.sh")
    argv = ["/bin/sh", "-c", script, "sh", *posixpath.split(path)]
    packing, errors = Execution(container, argv, b"", "0"), Capture(1000, Mask())
    async with aclosing(packing.output()) as output:
        async for stream, data in output:
            if stream == STDOUT:
                yield data
            else:
                errors(data)
    code = packing.ending.code
    if code == _MISSING:
        raise NotFoundError(f"the sandbox has no {path}")
    if code != 0:
        cause = bytes(errors).decode(errors="replace").strip() or f"it exited with {code}"
        raise aiodocker.DockerError(500, f"the image's tar could not read {path}: {cause}")
