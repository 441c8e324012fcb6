"""One agent's run on one task, as plain data, and running it."""

import json
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress

import attrs
from anyio import to_thread

from agentbench._files import Entry
from agentbench._values import within
from agentbench.artifacts import Outputs
from agentbench.contracts import returned_patch
from agentbench.errors import EngineError, NotFoundError, SandboxError, SandboxLostError, SetupError
from agentbench.gateway import Gateway, GatewaySession, ProxyRules, Usage
from agentbench.outcomes import Baseline, Ending, Failure, Outcome
from agentbench.sandbox import Sandbox
from agentbench.sandbox.network import Network
from agentbench.sandbox.sandbox import grant, put
from agentbench.secrets import Secrets, resolve

PRIVATE = "/var/tmp/agentbench"  # For files of ours, which stay out of the working folder.
MAX_OUTPUT = 8 << 20
_MAX_NOTE = 64 << 10
_CACHES = ("__pycache__", ".pytest_cache")


@attrs.frozen(kw_only=True, repr=False)
class Launch:
    """How to run an agent on a task. `Contract.launch` makes these.

    Attributes:
        command: The agent's argv.
        cwd: Where it starts.
        env: Its plain variables.
        secret_names: Its secret variables, each with its secret's name.
        timeout: Its time limit, in seconds.
        network: What it may reach, besides the gateway.
        outputs: For `ArtifactCollector.collect`.
        journals: For `JournalParser.read`.
        warnings: What is known beforehand to be doubtful.
    """

    command: tuple[str, ...] = ()
    cwd: str
    env: Mapping[str, str] = attrs.Factory(dict)
    secret_names: Mapping[str, str] = attrs.Factory(dict)
    timeout: float
    network: Network = "open"
    outputs: Outputs = attrs.Factory(Outputs)
    journals: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    # What is peculiar to a dialect or a task is data too.
    _optional_secrets: tuple[str, ...] = ()
    _proxy: ProxyRules = attrs.Factory(ProxyRules)
    _needs_gateway: bool = False  # It has no other way to a model.
    _files: tuple[Entry, ...] = ()  # Written first, by absolute path.
    _folders: tuple[str, ...] = ()  # It must be able to write to these.
    _before: tuple[str, ...] = ()  # An argv, as is the next.
    _after: tuple[str, ...] = ()
    _ignore: tuple[str, ...] = ()  # Patterns for changes that are no part of its work.
    _carry: tuple[str, ...] = ()
    _protect: tuple[str, ...] = ()
    _keep_processes: bool = False  # For grading in place.
    _patch_file: str | None = None  # Where it leaves a diff that replaces its edits.
    _error_file: str | None = None  # Where it may explain a failure, as JSON with a `message`.
    _trajectory_ref_file: str | None = None

    def __repr__(self) -> str:
        return f"<Launch {shlex.join(self.command)[:200]} in {self.cwd}>"

    async def run(
        self,
        sandbox: Sandbox,
        *,
        secrets: Secrets = None,
        gateway: Gateway | None = None,
        on_spend: Callable[[Usage], None] | None = None,
    ) -> Outcome:
        """Run the agent in a prepared sandbox, and capture its work.

        What goes wrong once the agent has started is in the outcome, unless the engine is unwell.
        `on_spend` is called whenever the gateway's count changes.
        """
        names = self._proxy.not_supplied(self.secret_names) if gateway else self.secret_names
        values = await resolve(names, secrets, optional=self._optional_secrets)
        sandbox._mask = sandbox._mask.including(
            [*values.values(), gateway.api_key if gateway else ""]
        )
        at_root = sandbox.workdir == "/"  # Then only what is carried is compared.
        carry = [
            p for p in self._carry if p[0] == "/" and (at_root or not within(p, sandbox.workdir))
        ]
        baseline = await Baseline.take(sandbox, carry)
        await self._place(sandbox)
        env, session = {**sandbox.env, **self.env, **values}, None
        async with AsyncExitStack() as stack:
            if gateway:
                session = await stack.enter_async_context(gateway._serve(self._proxy, on_spend))
            origin = await sandbox.set_network(
                self.network, gateway_port=session.port if session else None
            )
            if gateway and session and origin:
                env = _with_stand_in(env, gateway.api_key, session.key) | session.environment(
                    origin
                )
            outcome = await self._agent(sandbox, env)
        if at_root:
            outcome = _warned(outcome, "the working folder is /, so its changes are not recorded")
        if outcome.error is None:
            outcome = await self._work(sandbox, baseline, outcome)
        if session:
            return await _with_usage(outcome, session, sandbox)
        note = "there is no gateway, so the agent had no model to call: pass gateway="
        return _warned(outcome, note) if self._needs_gateway else outcome

    async def _place(self, sandbox: Sandbox) -> None:
        await grant(sandbox, *self._folders)
        await put(sandbox, self._files)
        if self._before:
            result = await sandbox.exec(self._before, timeout=900)
            if not result.ok:
                raise SetupError(f"readying the sandbox {result.describe()}", result.stderr)

    async def _agent(self, sandbox: Sandbox, env: Mapping[str, str]) -> Outcome:
        started = time.monotonic()
        try:
            result = await sandbox.exec(
                self.command, cwd=self.cwd, env=env, timeout=self.timeout, max_output=MAX_OUTPUT
            )
        except EngineError:
            raise
        except SandboxError as error:
            outcome = _failed(Outcome(stdout=error.stdout, stderr=error.stderr), error)
        else:
            ending: Ending = "out_of_memory" if result.out_of_memory else "exited"
            outcome = Outcome(
                ending="timed_out" if result.timed_out else ending,
                exit_code=None if result.timed_out else result.exit_code,
                stdout=result.stdout,
                stderr=result.stderr,
            )
        outcome = attrs.evolve(outcome, duration=time.monotonic() - started, warnings=self.warnings)
        try:
            if not (self._keep_processes or outcome.error):
                await sandbox.kill_all()
        except EngineError:
            raise
        except SandboxError as error:
            outcome = _failed(outcome, error)
        return attrs.evolve(outcome, refused_hosts=sandbox.refused_hosts)

    async def _work(self, sandbox: Sandbox, baseline: Baseline, outcome: Outcome) -> Outcome:
        ignore = (*_CACHES, *self._ignore, *(() if ".git" in self._carry else ("/.git",)))
        try:
            if self._after:
                await sandbox.exec(self._after, cwd="/", timeout=900, bashrc=False)
            explanation = await _explanation(sandbox, self._error_file)
            if self._patch_file:
                error, warnings = await returned_patch.replace_edits(
                    sandbox, baseline, self._patch_file, explanation, ignore
                )
                outcome = attrs.evolve(_warned(outcome, *warnings), error=error)
            elif explanation:
                outcome = _warned(outcome, f"the agent reported an error: {explanation['message']}")
            now = await baseline.again(sandbox)
            changes, left_out = await baseline.changes_to(now, ignore=ignore, mask=sandbox._mask)
            undo = await baseline.undo(
                now, await to_thread.run_sync(changes.matching, self._protect)
            )
            path = self._trajectory_ref_file
            reference = await _note(sandbox, None if path and now.lacks(path) else path)
        except EngineError:
            raise
        except SandboxError as error:
            return _failed(outcome, error)
        skipped = sorted(set(now.skipped) - set(baseline.skipped))
        absent = tuple(filter(now.lacks, self.journals))
        work = attrs.evolve(
            outcome, changes=changes, _undo=undo, _absent=absent, _mask=sandbox._mask
        )
        return _warned(
            attrs.evolve(work, trajectory_ref=reference.strip() or None),
            *(f"left out of the changes: {line}" for line in skipped[:20]),
            *(f"too large for the patch, though graded: {path}" for path in left_out[:20]),
        )


def _with_stand_in(env: Mapping[str, str], key: str, stand_in: str) -> dict[str, str]:
    return {name: stand_in if value == key else value for name, value in env.items()}


async def _with_usage(outcome: Outcome, session: GatewaySession, sandbox: Sandbox) -> Outcome:
    calls = await to_thread.run_sync(session._calls, sandbox._mask)
    outcome = attrs.evolve(_warned(outcome, *session.warnings), usage=session.usage, _calls=calls)
    if failure := session.provider_failure:
        return attrs.evolve(outcome, error=Failure("provider", "infrastructure", failure))
    return outcome


def _warned(outcome: Outcome, *warnings: str) -> Outcome:
    return attrs.evolve(outcome, warnings=(*outcome.warnings, *warnings))


def _failed(outcome: Outcome, error: SandboxError) -> Outcome:
    if isinstance(error, SandboxLostError):
        failure = Failure("sandbox_lost", "agent", str(error))
        return attrs.evolve(outcome, ending="sandbox_lost", exit_code=None, error=failure)
    return attrs.evolve(outcome, error=Failure("capture", "agent", str(error)))


async def _note(sandbox: Sandbox, path: str | None) -> str:
    """A small text that the agent may have left."""
    try:
        data = await sandbox.read_file(path, limit=_MAX_NOTE, follow_links=False) if path else b""
    except (EngineError, SandboxLostError):
        raise
    except (SandboxError, NotFoundError):
        return ""
    return sandbox._mask(data).decode("utf-8-sig", errors="replace")


async def _explanation(sandbox: Sandbox, path: str | None) -> dict[str, str]:
    text = await _note(sandbox, path)
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        fields = json.loads(text)
        return {"message": str(fields["message"])[:2000], "kind": str(fields.get("kind"))}
    return {}
