"""What a tar from a sandbox does not say: fractions of a second, and which files have holes.

Docker's archive endpoint and GNU tar both cut dates to whole seconds, and write holes as zeros.
The sandbox is asked for the rest, but only about the files where it could matter.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping

import attrs
from anyio import to_thread

from agentbench._internal.blob import CHUNK, is_zeros
from agentbench.sandbox.archives import TreeFile
from agentbench.sandbox.commands import try_as_root
from agentbench.sandbox.protocols import SandboxBackend

# BusyBox gives the fraction only in %y. A name can hold a line end, but never two slashes.
_SCRIPT = "xargs -0 stat -c '%Y %b %B %y %n//' --"
_ROW = re.compile(rb"(-?\d{1,12}) (\d{1,20}) (\d{1,9}) \S+ [\d:]+(\.\d+) \S+ (.*)", re.DOTALL)


@attrs.frozen
class Details:
    """What the sandbox reported about some files.

    Attributes:
        dates: The exact date of each, by path. A file that it did not report on is missing.
        sparse: The paths of those that have holes.
    """

    dates: dict[str, float] = attrs.Factory(dict)
    sparse: set[str] = attrs.Factory(set)


def in_doubt(files: Mapping[str, TreeFile]) -> dict[str, TreeFile]:
    """Pick the entries whose date two files share, and files that may have holes. This blocks."""
    dates = Counter(file.info.mtime for file in files.values() if file.info.isreg())
    return {
        path: file
        for path, file in files.items()
        if dates[file.info.mtime] > 1 or _may_have_holes(file)
    }


def _may_have_holes(file: TreeFile) -> bool:
    if file.info.size < CHUNK:
        return False
    return any(len(chunk) == CHUNK and is_zeros(chunk) for chunk in file.chunks())


async def read_details(backend: SandboxBackend, files: Mapping[str, TreeFile]) -> Details:
    """Ask about `files`, by absolute path. With none, the sandbox is not asked."""
    if not files:
        return Details()
    names = b"\0".join(map(os.fsencode, files))
    max_output = 2 * (len(names) + 200 * len(files))
    argv = ["/bin/sh", "-c", _SCRIPT]
    result = await try_as_root(backend, argv, max_output=max_output, timeout=300, stdin=names)
    if result is None:
        return Details()
    return await to_thread.run_sync(_parse, result.stdout, files)


def _parse(output: bytes, files: Mapping[str, TreeFile]) -> Details:
    details = Details()
    for line in output.split(b"//\n"):
        row = _ROW.fullmatch(line)
        if row is None:
            continue
        seconds, blocks, block_size, fraction, name = row.groups()
        path = os.fsdecode(name)
        date = int(seconds) + float(fraction)
        if path not in files or abs(date - files[path].info.mtime) > 1:  # It has changed since.
            continue
        details.dates[path] = date
        if int(blocks) * int(block_size) + CHUNK <= files[path].info.size:
            details.sparse.add(path)
    return details
