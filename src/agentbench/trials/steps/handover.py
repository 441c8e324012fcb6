"""Passing the agent's own files on, in a task whose steps run it as different users."""

import attrs

from agentbench._internal import scripts
from agentbench.contracts import Launch, rules_of
from agentbench.sandbox import Sandbox, run_script


@attrs.define
class AgentPaths:
    """The paths that are there for the agent's sake, such as its outputs and its sessions.

    What the image or the task has put in the sandbox is not among them.
    """

    _user_id: int
    _paths: set[str]

    async def hand_over(self, view: Sandbox, launch: Launch) -> None:
        """Give them to the user of `view`, and take note of those that `launch` will add."""
        user_id, group_id = view.owner
        if user_id != self._user_id:
            script = scripts.source(__package__, "handover.sh")
            owners = str(self._user_id), f"{user_id}:{group_id}"
            await run_script(view, script, *owners, *sorted(self._paths))
            self._user_id = user_id
        for path in _paths_of(launch) - self._paths:
            if not (await run_script(view, '[ -e "$1" ]', path, check=False)).ok:
                self._paths.add(path)


def _paths_of(launch: Launch) -> set[str]:
    """The folders that are staged for the agent, and the places where it writes its outputs."""
    staging, outputs = rules_of(launch).staging, launch.outputs
    paths = set(staging.folders)
    paths.update(entry.path for entry in staging.files if entry.content is None and not entry.link)
    paths.update(file.source for file in outputs.files)
    if outputs.archive:
        paths.add(outputs.archive)
    return paths
