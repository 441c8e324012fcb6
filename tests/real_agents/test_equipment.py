"""MCP servers, skills and resumed sessions, with the real agents."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web

import agentbench as ab
from agentbench.testing import Reply, ScriptedModel
from support import mcp_server
from support.harbor_steps import as_users
from support.real_agents import gateway_to, installed, told
from support.sandboxes import DEBIAN

SKILL = (
    "---\nname: knots\ndescription: How to tie a bowline.\n---\nThe rabbit goes round the tree.\n"
)
TOKEN = "Bearer of-the-mcp-server"
# What each agent calls the tool of a server.
TOOL_NAMES = {
    "claude_code": "mcp__%s__tell",
    "codex": "mcp__%s__tell",
    "gemini_cli": "mcp_%s_tell",
    "opencode": "%s_tell",
    "qwen_code": "mcp__%s__tell",
}


@asynccontextmanager
async def mcp_over_http():
    """Serves /http and /sse to clients that send the token, and gives the port."""
    responses = asyncio.Queue()

    async def streamable(request):
        if request.headers.get("Authorization") != TOKEN:
            return web.Response(status=403)
        response = mcp_server.answer(await request.json(), "password of web")
        return web.json_response(response) if response else web.Response(status=202)

    async def events(request):
        if request.headers.get("Authorization") != TOKEN:
            return web.Response(status=403)
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(b"event: endpoint\ndata: /messages\n\n")
        while True:
            await stream.write(f"event: message\ndata: {await responses.get()}\n\n".encode())

    async def messages(request):
        response = mcp_server.answer(await request.json(), "password of old")
        if response:
            responses.put_nowait(json.dumps(response))
        return web.Response(status=202)

    app = web.Application()
    app.add_routes(
        [web.post("/http", streamable), web.get("/sse", events), web.post("/messages", messages)]
    )
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def equipped(folder, name, port):
    """A Harbor task with a skill, and an MCP server for each transport that the agent has."""
    header = 'headers = { Authorization = "${MCP_TOKEN}" }'
    servers = {
        "pipe": 'transport = "stdio"\ncommand = "python3"\nargs = ["server.py", "password of pipe"]',
        "web": f'transport = "streamable-http"\nurl = "http://mcp.test:{port}/http"\n{header}',
        "old": f'transport = "sse"\nurl = "http://mcp.test:{port}/sse"\n{header}',
    }
    if name == "codex":
        del servers["old"]
    settings = (
        f'[environment]\ndocker_image = "{DEBIAN}"\nworkdir = "/app"\nskills_dir = "/app/skills"\n'
    )
    settings += 'network_mode = "allowlist"\nallowed_hosts = ["mcp.test"]\n'
    for server, lines in servers.items():
        settings += f'[[environment.mcp_servers]]\nname = "{server}"\n{lines}\n'
    files = {
        "task.toml": settings,
        "instruction.md": "Ask for the passwords.",
        "tests/test.sh": "echo 1 >/logs/verifier/reward.txt",
        "environment/server.py": Path(mcp_server.__file__).read_text(),
        "environment/skills/knots/SKILL.md": SKILL,
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    [task] = ab.load_tasks(folder)
    return task, list(servers)


def asking(name, servers):
    """The replies that make an agent call each server's tool, and then read the skill."""
    tools = [TOOL_NAMES[name] % server for server in servers]
    calls = [(tool, {}) for tool in tools]
    search = {"query": f"select:{','.join(tools)}"}
    if name == "claude_code":
        turns = [[("ToolSearch", search)], calls, [("Skill", {"skill": "knots"})]]
    elif name == "qwen_code":
        calls = [("tool_call", {"name": tool, "arguments": {}}) for tool in tools]
        turns = [[("tool_search", search)], calls, [("skill", {"skill": "knots"})]]
    elif name == "codex":
        turns = [calls, [("exec_command", {"cmd": "cat $CODEX_HOME/skills/knots/SKILL.md"})]]
    else:
        skill = "activate_skill" if name == "gemini_cli" else "skill"
        turns = [calls, [(skill, {"name": "knots"})]]
    return [*(Reply(tool_calls=turn) for turn in turns), "Done."]


@pytest.mark.usefixtures("every_name_is_here")
@pytest.mark.parametrize("name", TOOL_NAMES)
async def test_it_uses_a_tasks_mcp_servers_and_skills(name, docker, tmp_path):
    agent = await installed(name)

    async with mcp_over_http() as port:
        task, servers = equipped(tmp_path, name, port)
        async with ScriptedModel(*asking(name, servers)) as provider:
            # Codex keeps these tools in namespaces, which a scripted reply cannot name.
            gateway = gateway_to(provider, "m", **({"protocol": "chat"} if name == "codex" else {}))
            secrets = {"MCP_TOKEN": TOKEN}
            result = await ab.run_trial(
                agent, task, driver=docker, store=None, gateway=gateway, secrets=secrets
            )

    assert (result.exit_code, result.warnings) == (0, ()), result.stderr
    assert told(provider.requests[0], "knots")
    assert not told(provider.requests[0], "The rabbit")
    assert told(provider.requests[-1], "The rabbit")
    assert [s for s in servers if told(provider.requests[-1], f"password of {s}")] == servers


@pytest.mark.parametrize(
    ("name", "resume"), [*((name, True) for name in [*TOOL_NAMES, "aider"]), ("codex", False)]
)
async def test_it_resumes_its_session_where_a_task_asks(name, resume, local):
    agent = await installed(name)
    steps = [
        ab.TaskStep("one", "Remember the word walrus.", ab.graders.Command("true")),
        ab.TaskStep("two", "What was the word?", ab.graders.Command("true")),
    ]
    task = ab.Task("memory", "", steps=steps, resume=resume, sandbox=ab.SandboxSpec(network="none"))

    async with ScriptedModel("Noted well.", "It was that.") as provider:
        gateway = gateway_to(provider, "m")
        result = await ab.run_trial(agent, task, driver=local, store=None, gateway=gateway)

    assert (result.passed, result.exit_code, result.warnings) == (True, 0, ()), result.stderr
    _, second = provider.requests
    assert told(second, "What was the word?")
    assert (told(second, "walrus"), told(second, "Noted well.")) == (resume, resume)
    assert result.usage.output_tokens == 10
    assert result.journal.output_tokens == (8 if name == "aider" else 10)  # It counts by itself.


@pytest.mark.parametrize("name", ["claude_code", "opencode"])
async def test_it_resumes_its_session_as_another_user(name, docker, tmp_path):
    agent = await installed(name)
    task = as_users(tmp_path, "root", "worker").configure(resume=True)

    async with ScriptedModel("Noted well.", "It was that.") as provider:
        gateway = gateway_to(provider, "m")
        result = await ab.run_trial(agent, task, driver=docker, store=None, gateway=gateway)

    assert [step.exit_code for step in result.steps] == [0, 0], result.stderr
    assert told(provider.requests[-1], "Noted well.")
