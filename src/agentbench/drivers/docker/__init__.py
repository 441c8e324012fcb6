"""Sandboxes as containers on a Docker engine."""

from agentbench.drivers.docker.driver import DockerDriver

__all__ = ["DockerDriver"]
