"""One agent on one task: the public pieces in order, with blame and records."""

from agentbench.trials.result import TrialResult, Try
from agentbench.trials.trial import run_trial

__all__ = ["TrialResult", "Try", "run_trial"]
