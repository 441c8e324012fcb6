"""Graders: each turns a submission into a `Grade`."""

from agentbench.graders.base import Grade, Grader, Submission
from agentbench.graders.commands import Command, Tests
from agentbench.graders.composite import AllOf, Function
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
    "Submission",
    "Tests",
]
