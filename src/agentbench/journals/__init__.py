"""What an agent says of its own work: turns, tokens, cost and tools."""

from agentbench.journals.journal import Journal, PatchReference, Phase, Step
from agentbench.journals.parser import JournalParser

__all__ = ["Journal", "JournalParser", "PatchReference", "Phase", "Step"]
