"""Sandboxes, apart from what runs them."""

from agentbench.sandbox.commands import ExecResult
from agentbench.sandbox.protocols import (
    SandboxBackend,
    SupportsKillAll,
    SupportsNetwork,
)
from agentbench.sandbox.sandbox import Opening, Sandbox, SandboxDriver, Snapshot, SupportsSnapshots
from agentbench.sandbox.spec import SandboxSpec

__all__ = [
    "ExecResult",
    "Opening",
    "Sandbox",
    "SandboxBackend",
    "SandboxDriver",
    "SandboxSpec",
    "Snapshot",
    "SupportsKillAll",
    "SupportsNetwork",
    "SupportsSnapshots",
]
