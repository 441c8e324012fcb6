"""The two agents that test a task: its own solution, and one that does nothing."""

import posixpath

import attrs

from agentbench.contracts import Contract, Launch
from agentbench.contracts.contract import Assignment


@attrs.frozen(kw_only=True, repr=False)
class _Idle(Contract):
    dialect = "idle"

    def _shape(self, launch: Launch, assignment: Assignment) -> Launch:
        return attrs.evolve(launch, command=("/bin/sh", "-c", ":"))


@attrs.frozen(kw_only=True, repr=False)
class _Solver(Contract):
    dialect = "solution"

    def _shape(self, launch: Launch, assignment: Assignment) -> Launch:
        solution = assignment.task.solution
        assert solution is not None
        root = posixpath.join(launch.cwd, solution.folder)
        files = tuple(
            attrs.evolve(entry, path=posixpath.normpath(f"{root}/{entry.path}"))
            for entry in solution.files.walk()
        )
        return attrs.evolve(
            launch,
            command=("/bin/sh", "-c", "--", solution.script or ":"),
            files=files,
            folders=tuple(sorted({posixpath.dirname(entry.path) for entry in files})),
        )


IDLE, SOLVER = _Idle(name="idle"), _Solver(name="solution")
