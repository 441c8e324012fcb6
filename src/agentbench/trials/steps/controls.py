"""Whose fault it is when a step after the first cannot be set up.

What failed is repeated in a new sandbox, in which solutions stand in for the agent's work.
"""

from collections.abc import Sequence

import attrs

from agentbench.contracts import Launch, rules_of, stage_agent
from agentbench.errors import SetupError
from agentbench.gateway import AgentSession
from agentbench.outcomes import Failure
from agentbench.sandbox import SandboxDriver
from agentbench.tasks import Task, as_user, position_of, untouched
from agentbench.trials.request import TrialRequest
from agentbench.trials.stages import spec_for_agent
from agentbench.trials.step_result import StepResult


@attrs.frozen
class Control:
    """Finds the blame for `problem`, which has kept the step `part` from starting."""

    problem: str
    part: Task
    earlier: Sequence[StepResult]
    request: TrialRequest
    driver: SandboxDriver

    async def blame_for_setup(self) -> Failure:
        """Repeat the task's own setup, and blame the agent if that works."""
        task = untouched(self.part)
        try:
            async with self.driver.open(task.sandbox_spec()) as sandbox:
                await task.prepare(sandbox, secrets=self.request.secrets)
        except SetupError as error:
            return self._missing_work() or self._failed_too(error)
        return self._succeeded()

    async def blame_for_staging(self, launch: Launch, session: AgentSession | None) -> Failure:
        """Repeat the setup and the agent's staging, and blame the agent if both work.

        The agent is installed first, because its staging may use what the install brings.
        """
        request = self.request
        secrets, gateway = request.secrets, request.gateway
        async with self.driver.open(spec_for_agent(request)) as sandbox:
            sandbox.mask = request.mask
            await request.contract.install(
                sandbox, secrets=secrets, gateway=gateway, driver=request.driver
            )
            try:
                await untouched(self.part).prepare(sandbox, secrets=secrets)
            except SetupError as error:
                return self._missing_work() or self._failed_too(error)
            try:
                view = await as_user(sandbox, rules_of(launch).user)
                await stage_agent(launch, view, secrets, gateway, session)
            except SetupError as error:
                return self._failed_too(error)
        return self._succeeded()

    def _missing_work(self) -> Failure | None:
        """With no solution to stand in for it, a step's work is missing from the control too."""
        position = position_of(self.part)
        assert position is not None
        for step, result in zip(position.steps, self.earlier, strict=False):
            if step.solution is None and result.passed is False:
                reason = f"it may need the work of {step.name!r}, which did not pass"
                return Failure("step_setup", "agent", f"{self.problem}; {reason}")
        return None

    def _failed_too(self, error: SetupError) -> Failure:
        return Failure("setup", "setup", f"{self.problem}; without the agent's work too: {error}")

    def _succeeded(self) -> Failure:
        message = f"{self.problem}; it succeeds without the agent's work"
        return Failure("step_setup", "agent", message)
