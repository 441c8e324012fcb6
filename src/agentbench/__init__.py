"""Run coding agents on tasks, in sandboxes, and grade their work."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentbench import graders
    from agentbench.analysis import Comparison, compare, write_predictions, write_report
    from agentbench.artifacts import Artifact, ArtifactCollector, Artifacts, OutputFile, Outputs
    from agentbench.contracts import Contract, ContractLoader, Finding, Launch, Parameter, screen
    from agentbench.drivers import DockerDriver, LocalDriver
    from agentbench.errors import (
        AgentBenchError,
        AgentBenchWarning,
        ArtifactError,
        ContractError,
        EngineError,
        Fault,
        GraderError,
        ImageError,
        InfrastructureError,
        InputError,
        JournalError,
        NotAFileError,
        NotFoundError,
        NotPermittedError,
        ProviderError,
        RunError,
        SandboxError,
        SandboxLostError,
        SecretError,
        SetupError,
        StoreError,
        TaskError,
        TooLargeError,
        UnsupportedTaskError,
    )
    from agentbench.gateway import Gateway, GatewaySession, Usage
    from agentbench.graders import Grade, Grader, Submission
    from agentbench.journals import Journal, JournalParser, PatchReference, Phase, Step
    from agentbench.outcomes import Changes, Failure, Outcome
    from agentbench.runs import (
        Budget,
        Run,
        Spread,
        Summary,
        Validation,
        evaluate,
        ingest,
        list_runs,
        load_run,
        regrade,
        restore,
        validate_tasks,
    )
    from agentbench.sandbox import (
        ExecResult,
        Opening,
        Sandbox,
        SandboxBackend,
        SandboxDriver,
        SandboxSpec,
        Snapshot,
        SupportsKillAll,
        SupportsNetwork,
        SupportsSnapshots,
    )
    from agentbench.secrets import AwsSecrets, SecretSource
    from agentbench.stores import LocalStore, S3Store, Store
    from agentbench.tasks import Solution, Task, load_tasks
    from agentbench.trials import TrialResult, Try, run_trial

__all__ = [
    "AgentBenchError",
    "AgentBenchWarning",
    "Artifact",
    "ArtifactCollector",
    "ArtifactError",
    "Artifacts",
    "AwsSecrets",
    "Budget",
    "Changes",
    "Comparison",
    "Contract",
    "ContractError",
    "ContractLoader",
    "DockerDriver",
    "EngineError",
    "ExecResult",
    "Failure",
    "Fault",
    "Finding",
    "Gateway",
    "GatewaySession",
    "Grade",
    "Grader",
    "GraderError",
    "ImageError",
    "InfrastructureError",
    "InputError",
    "Journal",
    "JournalError",
    "JournalParser",
    "Launch",
    "LocalDriver",
    "LocalStore",
    "NotAFileError",
    "NotFoundError",
    "NotPermittedError",
    "Opening",
    "Outcome",
    "OutputFile",
    "Outputs",
    "Parameter",
    "PatchReference",
    "Phase",
    "ProviderError",
    "Run",
    "RunError",
    "S3Store",
    "Sandbox",
    "SandboxBackend",
    "SandboxDriver",
    "SandboxError",
    "SandboxLostError",
    "SandboxSpec",
    "SecretError",
    "SecretSource",
    "SetupError",
    "Snapshot",
    "Solution",
    "Spread",
    "Step",
    "Store",
    "StoreError",
    "Submission",
    "Summary",
    "SupportsKillAll",
    "SupportsNetwork",
    "SupportsSnapshots",
    "Task",
    "TaskError",
    "TooLargeError",
    "TrialResult",
    "Try",
    "UnsupportedTaskError",
    "Usage",
    "Validation",
    "compare",
    "evaluate",
    "graders",
    "ingest",
    "list_runs",
    "load_run",
    "load_tasks",
    "regrade",
    "restore",
    "run_trial",
    "screen",
    "validate_tasks",
    "write_predictions",
    "write_report",
]

# Lowest first, so that using a piece loads none of the layers above it.
_LAYERS = (
    *("errors", "secrets", "stores", "sandbox", "journals", "drivers", "artifacts", "gateway"),
    *("outcomes", "graders", "tasks", "contracts", "trials", "runs", "analysis"),
)

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> object:
        for layer in _LAYERS if name in __all__ else ():
            module = import_module(f"{__name__}.{layer}")
            if name == layer or hasattr(module, name):
                globals()[name] = module if name == layer else getattr(module, name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
