"""A journal, whatever format it came in."""

import attrs


@attrs.frozen(kw_only=True)
class Phase:
    """A named stretch of an agent's work. `duration` is in seconds."""

    name: str | None = None
    session_id: str | None = None
    turns: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    duration: float | None = None
    tool_uses: dict[str, int] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Step:
    """One entry of a trajectory, without its messages. `duration` is in seconds.

    `kind` is ATIF's source (`"system"`, `"user"`, `"agent"`) or Benchspan's type
    (`"tool_call"`, `"model_call"`, `"observation"`). `tools` names the tools that it called.
    """

    kind: str | None = None
    tools: tuple[str, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    duration: float | None = None


@attrs.frozen(kw_only=True)
class PatchReference:
    """The artifact that a trajectory names as its diff. Neither field has been checked on it."""

    path: str | None = None
    sha256: str | None = None


@attrs.frozen(kw_only=True)
class Journal:
    """What an agent claims to have used. A figure that it did not give is `None`.

    `input_tokens` includes `cached_tokens`, those read from a cache. `duration` is in seconds.
    `tool_uses` maps a tool's name to its count. `warnings` names the keys that were ignored.
    """

    turns: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None
    duration: float | None = None
    model: str | None = None
    tool_uses: dict[str, int] = attrs.Factory(dict)
    phases: tuple[Phase, ...] = attrs.field(default=(), repr=False)
    steps: tuple[Step, ...] = attrs.field(default=(), repr=False)
    model_patch: PatchReference | None = None
    warnings: tuple[str, ...] = ()
