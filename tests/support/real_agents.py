"""The built-in agents, and what a scripted model must say to make each of them work.

Run this file once before the tests, to install the agents in the library's cache (about 4 GB, and
as much again once they have run). The tests have no network, and so never install one.
"""

import asyncio
import sys
from unittest import mock

import agentbench as ab
from agentbench.testing import Reply

NAMES = tuple(ab.agents.__all__)
# Each agent's tool for running a command, and that tool's argument. Aider has none.
SHELLS = {
    "claude_code": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "gemini_cli": ("run_shell_command", "command"),
    "mini_swe_agent": ("bash", "command"),
    "opencode": ("bash", "command"),
    "qwen_code": ("run_shell_command", "command"),
}
KEY = "sk-the-real-provider-key"
BROKEN = "def is_leap(year):\n    return year % 4 == 0\n"
FIXED = "def is_leap(year):\n    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)\n"
FIX = "sed -i 's/== 0/== 0 and (year % 100 != 0 or year % 400 == 0)/' leap.py && cat leap.py"
INSTRUCTION = '--fix leap.py: it says that "1900" is a leap year; it isn\'t $(true) {{ x }} @é.'


async def installed(name, model="m", **options):
    """The agent's contract. The test is skipped if the agent is not in the cache."""
    from support import unavailable

    contract = getattr(ab.agents, name)(model=model, **options)
    builder = "agentbench.contracts.runtimes.runtime.build_in_a_sandbox"
    try:
        with mock.patch(builder, side_effect=LookupError):
            await contract.runtime.build()
    except LookupError:
        unavailable(f"needs {contract.name}: run python tests/support/real_agents.py")
    return contract


def leap(instruction=INSTRUCTION, *, network="none", user=None, env=None, **options):
    """A task with a bug."""
    tests = {"test_leap.py": "import leap\ndef test_1900(): assert not leap.is_leap(1900)\n"}
    return ab.Task(
        "leap",
        instruction,
        ab.graders.Tests("python3 -m pytest --junitxml={report}", files=tests),
        **{"workspace": {"leap.py": BROKEN}, "timeout": 400} | options,
        sandbox=ab.SandboxSpec(network=network, user=user, env=env or {}),
    )


def running(name, command):
    """A reply that makes an agent run a command."""
    tool, argument = SHELLS[name]
    return Reply("Next.", tool_calls=[(tool, {argument: command})])


def fixing(name, *commands):
    """The replies that make an agent run `commands`, fix the bug and stop."""
    if name == "aider":
        return [Reply(f"leap.py\n```\n{FIXED}```\n")]
    replies = [running(name, command) for command in (*commands, FIX)]
    if name == "mini_swe_agent":
        return [*replies, running(name, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")]
    return [*replies, Reply("Done.")]


def texts(value):
    """Every string in a request."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in texts(item)]
    return [value] if isinstance(value, str) else []


def told(request, words):
    return any(words in text for text in texts(request.body))


def gateway_to(provider, model, **options):
    prices = {model: (1000, 2000)}  # A default Reply costs 0.02.
    return ab.Gateway(base_url=provider.base_url, api_key=KEY, prices=prices, **options)


async def install(names):
    slots = asyncio.Semaphore(2)  # One downloads while the other unpacks.

    async def build(name):
        contract = getattr(ab.agents, name)(model="m")
        async with slots:
            await contract.runtime.build()
        print(contract.name, contract.version, flush=True)

    await asyncio.gather(*map(build, names))


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1:] or NAMES))
