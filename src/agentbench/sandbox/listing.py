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
from agentbench.sandbox.commands import try_as_root
from agentbench.sandbox.protocols import SandboxBackend

_MAX_BYTES = 32 << 20
_TIMEOUT_SECONDS = 60


@runtime_checkable
class StartsFromImage(Protocol):
    """A backend that can say whether it is a new container of an image."""

    starts_from_image: bool


async def list_folder(backend: SandboxBackend, folder: str) -> set[str]:
    """Return a row for each entry, or none if the image's `find` cannot list them.

    A row is a stamp, a space, and the path below `folder`, which is itself `""`. A folder's stamp
    starts with `d`, that of another entry of the image's with `f`, and any other is `-`. The rows
    are not trusted.
    """
    argv = ["/bin/sh", "-c", scripts.source(__package__, "listing.sh"), "sh", folder]
    result = await try_as_root(backend, argv, max_output=_MAX_BYTES, timeout=_TIMEOUT_SECONDS)
    if result is None or not result.ok or len(result.stdout) >= _MAX_BYTES:
        return set()
    return set(os.fsdecode(result.stdout).split("\0")[:-1])
