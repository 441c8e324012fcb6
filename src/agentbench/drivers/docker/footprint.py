"""What a container holds of the machine that its engine runs on."""

import re

import attrs
from aiodocker.containers import DockerContainer

from agentbench._internal import scripts
from agentbench.drivers.docker import execs
from agentbench.drivers.docker.engine import Engine
from agentbench.sandbox import Capture, Footprint, discard
from agentbench.secrets import Mask

_UNLINKED = re.compile(rb"^0 (\d+:\d+) (\d{1,18})$", re.MULTILINE)


async def measured(engine: Engine, container: DockerContainer, known: Footprint) -> Footprint:
    """Return `known` with the container's memory and disk filled in."""
    endpoint = f"containers/{container.id}/stats"
    async with await engine.get(endpoint, **{"stream": "false", "one-shot": "true"}) as response:
        stats = await response.json() or {}  # The reply is empty if the container ends meanwhile.
    memory = stats.get("memory_stats", {}).get("stats", {})
    own_memory = memory.get("total_rss", memory.get("anon", 0))  # In cgroups v1 and v2.
    named_files = (await container.show(size="true")).get("SizeRw") or 0
    return attrs.evolve(known, memory=own_memory, disk=named_files + await _unlinked(container))


async def _unlinked(container: DockerContainer) -> int:
    """The bytes in files that are open and have no name, which the engine does not count."""
    listing = Capture(1 << 20, Mask())
    argv = ["/bin/sh", "-c", scripts.source(__package__, "unlinked.sh")]
    await execs.run(container, argv, b"", "0", listing, discard)
    blocks = dict(_UNLINKED.findall(bytes(listing)))  # A file that is open twice counts once.
    return 512 * sum(map(int, blocks.values()))
