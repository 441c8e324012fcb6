"""Asking a container which entries of a folder are still the image's own.

A file in one of the image's layers cannot be written. The kernel first copies it to the container's
own layer, and that gives it a new change time, which not even root can set back. So its inode and
change time stand for its bytes, in every container of that image.

That does not hold for a file that is newer than the container, or is on a volume: a write through
`mmap` can leave its change time as it was. Such a file gets no stamp.
"""

import os
from typing import Protocol, runtime_checkable

from agentbench._internal import scripts
from agentbench.errors import EngineError, SandboxError, SandboxLostError
from agentbench.sandbox.commands import RunningCommand
from agentbench.sandbox.protocols import SandboxBackend
from agentbench.secrets import Mask

_MAX_BYTES = 32 << 20
_TIMEOUT_SECONDS = 60


@runtime_checkable
class StartsFromImage(Protocol):
    """A backend that is a new container of an image."""

    starts_from_image: bool


async def list_folder(backend: SandboxBackend, folder: str) -> set[str]:
    """Return a row for each entry, or none if the image's `find` cannot list them.

    A row is a stamp, a space, and the path below `folder`, which is itself `""`. A folder's stamp
    starts with `d`, that of another entry of the image's with `f`, and any other is `-`. The rows
    are not trusted.
    """
    argv = ["/bin/sh", "-c", scripts.source(__package__, "listing.sh"), "sh", folder]
    # Nothing is masked: the names are only used as paths, and one may hold a secret.
    command = RunningCommand(backend, Mask(), _MAX_BYTES)
    try:
        result = await command.run(argv, user="0", timeout=_TIMEOUT_SECONDS)
    except (EngineError, SandboxLostError):
        raise
    except SandboxError:  # The work can be read even from a sandbox that runs no more commands.
        return set()
    if not result.ok or len(result.stdout) >= _MAX_BYTES:
        return set()
    return set(os.fsdecode(result.stdout).split("\0")[:-1])
