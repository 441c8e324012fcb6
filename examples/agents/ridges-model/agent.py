"""A Ridges agent that gives a model a shell, and returns the diff of what it did there.

With an OpenRouter key, and any model there that can call tools:

    agent = ab.ContractLoader().load("examples/agents/ridges-model")
    agent = agent.configure(env={"AGENT_MODEL": "qwen/qwen3-coder"})
    gateway = ab.Gateway(api_key=os.environ["OPENROUTER_API_KEY"], max_cost_usd=0.29)
    result = await ab.run_trial(agent, task, gateway=gateway)
"""

import json
import os
import subprocess
import tempfile
import time
import urllib.request

MAX_STEPS = 40
MAX_OUTPUT = 8000
COMMAND_SECONDS = 60
SYSTEM = (
    "You are in a git repository, with no network. Use the bash tool to read the code, resolve the"
    " problem and check your change. When you are done, answer without calling the tool."
)
BASH = {
    "name": "bash",
    "description": "Run a command at the top of the repository.",
    "parameters": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
    },
}


def ask(messages, timeout):
    body = {
        "model": os.environ.get("AGENT_MODEL", "qwen/qwen3-coder"),
        "messages": messages,
        "tools": [{"type": "function", "function": BASH}],
    }
    request = urllib.request.Request(
        os.environ["SANDBOX_PROXY_URL"] + "/api/v1/chat/completions",
        json.dumps(body).encode(),
        {
            "Authorization": "Bearer " + os.environ["OPENROUTER_API_KEY"],
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request, timeout=timeout) as response:
        reply = json.load(response)
    if "error" in reply:  # OpenRouter can put one inside a 200.
        raise OSError(reply["error"])
    return reply["choices"][0]["message"]


def bash(arguments, timeout):
    try:
        command = str(json.loads(arguments)["command"])
    except (ValueError, KeyError, TypeError):
        return 'The arguments must be JSON, such as {"command": "ls"}.'
    with tempfile.TemporaryFile() as log:  # A pipe would wait for what runs on in the background.
        limited = ["timeout", "-s", "KILL", str(timeout), "bash", "-c", command]
        code = subprocess.call(limited, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        log.seek(max(0, log.tell() - MAX_OUTPUT))
        return f"{log.read().decode(errors='replace')}\n[exit code {code}]"


def work(statement, deadline):
    def seconds_left():
        return max(1, int(deadline - time.monotonic()))

    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": statement}]
    for _ in range(MAX_STEPS):
        message = ask(messages, seconds_left())
        messages.append(message)
        for call in message.get("tool_calls") or ():
            output = bash(call["function"]["arguments"], min(COMMAND_SECONDS, seconds_left()))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        if not message.get("tool_calls") or time.monotonic() > deadline:
            return


def git(*arguments):
    return subprocess.check_output(["git", *arguments]).decode("utf-8", "surrogateescape")


def snapshot():
    git("add", "--all", "--", ".", ":!*.pyc")
    return git("write-tree").strip()


def agent_main(problem):
    deadline = time.monotonic() + 0.9 * float(os.environ["AGENT_TIMEOUT"])
    before = snapshot()
    try:
        work(problem["problem_statement"], deadline)
    except OSError as error:  # Such as the 429 of a spent budget. The work so far still counts.
        print("No more model calls:", error)
    diff = git("diff", "--binary", before, snapshot())
    git("read-tree", "--reset", "-u", before)  # Ridges applies the diff to the tree as it is left.
    return diff
