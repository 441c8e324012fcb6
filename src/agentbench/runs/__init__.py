"""Many trials: running them, keeping them, reading them back and summing them up."""

from agentbench.runs.budget import Budget
from agentbench.runs.evaluation import evaluate
from agentbench.runs.run import Run
from agentbench.runs.stored import list_runs, load_run
from agentbench.runs.summary import Spread, Summary

__all__ = ["Budget", "Run", "Spread", "Summary", "evaluate", "list_runs", "load_run"]
