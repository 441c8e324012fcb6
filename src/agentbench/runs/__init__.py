"""Many trials: running them, keeping them, reading them back and summing them up."""

from agentbench.runs.budget import Budget
from agentbench.runs.evaluation import evaluate
from agentbench.runs.ingestion import ingest
from agentbench.runs.regrading import regrade, restore
from agentbench.runs.run import Run
from agentbench.runs.stored import list_runs, load_run
from agentbench.runs.summary import Spread, Summary
from agentbench.runs.validation import Validation, validate_tasks

__all__ = [
    "Budget",
    "Run",
    "Spread",
    "Summary",
    "Validation",
    "evaluate",
    "ingest",
    "list_runs",
    "load_run",
    "regrade",
    "restore",
    "validate_tasks",
]
