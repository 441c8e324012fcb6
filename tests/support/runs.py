"""Small runs, and drivers and runners that watch or disturb them."""

import asyncio
import pickle
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anyio

import agentbench as ab
from support.agents import shell

# It runs its instruction, after printing a number by which a second run would show.
OBEDIENT = shell("cat /proc/sys/kernel/random/uuid; . ./INSTRUCTION.md", name="obedient")
CALL = (
    'curl -s "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY"'
    """ -H 'Content-Type: application/json' -d '{"model": "m", "messages": []}'; echo; """
)


def task(name, script="echo yes", grader=None, **options):
    return ab.Task(str(name), script, grader or ab.graders.Answer("yes"), **options)


def tasks(count, script="echo yes", **options):
    return [task(f"t{number}", script, **options) for number in range(count)]


async def evaluate(listed, store, agent=OBEDIENT, **options):
    defaults = {"run_id": "run", "driver": ab.LocalDriver(), "progress": False}
    return await ab.evaluate(agent, listed, store=store, **defaults | options)


def gateway(model, cap=None):
    return ab.Gateway(base_url=model.base_url, api_key="sk-the-real-key", max_cost_usd=cap)


class Watched:
    """A driver that counts its sandboxes, and fails to start those for which `fails` says so."""

    def __init__(self, fails=lambda number, spec: False):
        self.opened, self._fails = 0, fails

    def check(self, spec):
        return ab.LocalDriver().check(spec)

    def open(self, spec):
        self.opened += 1
        if self._fails(self.opened, spec):
            raise ab.EngineError("the engine is down")
        return ab.LocalDriver().open(spec)


async def instant(contract, task, *, run_id, attempt, **_):
    """A runner that passes every trial with no sandbox."""
    await anyio.sleep(0)
    return ab.TrialResult(
        task_id=task.id, attempt=attempt, run_id=run_id, ending="exited", grade=ab.Grade(1, True)
    )


async def until(condition):
    """Wait for an async function to give something true."""
    with anyio.fail_after(120):
        while not await condition():
            await anyio.sleep(0.05)


@contextmanager
def elsewhere(*arguments, **options):
    """`evaluate` in another process, which gets SIGKILL when the block ends."""
    command = [sys.executable, "-m", "support.runs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[1]) as child:
        try:
            pickle.dump((arguments, options), child.stdin)
            child.stdin.close()
            yield child
        finally:
            child.kill()


if __name__ == "__main__":
    given, keywords = pickle.load(sys.stdin.buffer)
    asyncio.run(evaluate(*given, **keywords))
