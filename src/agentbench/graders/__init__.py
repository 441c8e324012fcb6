"""Graders: each turns a submission into a `Grade`."""

from agentbench.graders.base import Grade, Grader, Submission
from agentbench.graders.commands import Command, Tests
from agentbench.graders.composite import AllOf, Function
from agentbench.graders.judge import ModelJudge
from agentbench.graders.reward import RewardFile
from agentbench.graders.simple import Answer, FileContent, FileExists

__all__ = [
    "AllOf",
    "Answer",
    "Command",
    "FileContent",
    "FileExists",
    "Function",
    "Grade",
    "Grader",
    "ModelJudge",
    "RewardFile",
    "Submission",
    "Tests",
]
