"""What runs sandboxes."""

from agentbench.drivers.docker import DockerDriver
from agentbench.drivers.local import LocalDriver

__all__ = ["DockerDriver", "LocalDriver"]
