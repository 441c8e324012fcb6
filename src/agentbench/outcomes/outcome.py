"""How an agent's run ended."""

from typing import Literal

import attrs

from agentbench._blob import Blob
from agentbench.gateway import Usage
from agentbench.outcomes.changes import Changes
from agentbench.secrets import Mask

Ending = Literal["exited", "timed_out", "out_of_memory", "sandbox_lost", "not_run"]
Blame = Literal["agent", "setup", "infrastructure"]


@attrs.frozen
class Failure:
    """What went wrong in a trial.

    Attributes:
        kind: A short name to count by, such as `install` or `patch_empty`.
        blame: `agent` scores 0. `setup` and `infrastructure` are ungraded.
        message: The details, for people.
    """

    kind: str
    blame: Blame
    message: str


@attrs.frozen(kw_only=True)
class Outcome:
    """An agent's run, before grading. `Outcome()` is that of an agent that did nothing.

    Attributes:
        ending: `exited`, `timed_out`, `out_of_memory`, `sandbox_lost` or `not_run`.
        exit_code: `None` unless the agent's process ended by itself or for lack of memory.
        stdout: Its head and tail, 8 MiB in all, with secrets masked.
        stderr: Likewise.
        changes: The work.
        usage: What the gateway measured, if there was one.
        refused_hosts: What the agent asked for and the network gate refused.
        trajectory_ref: Where the agent says that its trace is. It is never opened.
        error: A failure that settles the score, or rules one out.
        warnings: What did not change the score, but should be known.
        duration: The agent's time, in seconds.
    """

    ending: Ending = "exited"
    exit_code: int | None = 0
    stdout: bytes = attrs.field(default=b"", repr=False)
    stderr: bytes = attrs.field(default=b"", repr=False)
    changes: Changes = attrs.Factory(Changes)
    usage: Usage | None = None
    refused_hosts: tuple[str, ...] = ()
    trajectory_ref: str | None = None
    error: Failure | None = None
    warnings: tuple[str, ...] = ()
    duration: float = 0.0
    # The gateway's log, and what puts the protected files back for grading in place.
    _calls: Blob | None = attrs.field(default=None, alias="_calls", eq=False, repr=False)
    _undo: Changes = attrs.field(factory=Changes, alias="_undo", eq=False, repr=False)
    # The journals that the capture has shown not to be there, which saves asking the sandbox.
    _absent: tuple[str, ...] = attrs.field(default=(), alias="_absent", eq=False, repr=False)
    # The agent's secrets, which its files may hold, for a grader that sends those files elsewhere.
    _mask: Mask = attrs.field(factory=Mask, alias="_mask", eq=False, repr=False)
