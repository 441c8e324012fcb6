"""Tasks, and loading them from the formats that benchmarks come in."""

from agentbench.tasks.loader import load_tasks
from agentbench.tasks.task import Solution, Task

__all__ = ["Solution", "Task", "load_tasks"]
