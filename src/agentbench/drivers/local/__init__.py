"""Sandboxes made of Linux namespaces, with nothing to install."""

from agentbench.drivers.local.driver import LocalDriver

__all__ = ["LocalDriver"]
