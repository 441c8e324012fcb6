"""What an agent's run leaves: how it ended, what it said and what it changed."""

from agentbench.outcomes.capture import Baseline
from agentbench.outcomes.changes import Changes
from agentbench.outcomes.outcome import Blame, Ending, Failure, Outcome

__all__ = ["Baseline", "Blame", "Changes", "Ending", "Failure", "Outcome"]
