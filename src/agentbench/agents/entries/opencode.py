"""OpenCode."""

from typing import Any

from agentbench.agents.entry import ALL_TRANSPORTS, STATE, Agent, Job, Setup, as_json, headers_of
from agentbench.agents.providers import ANTHROPIC, GOOGLE, is_openais_own
from agentbench.contracts import McpServer

# The first four are for a task that works in the home folder. They could be moved only by the XDG
# variables, which the task's own commands read too.
_LITTER = (
    *("/.cache/opencode", "/.config/opencode", "/.local/share/opencode", "/.local/state/opencode"),
    *("/.opencode/node_modules", "/.opencode/package*.json", "/.opencode/.gitignore"),
)


def _setup(job: Job) -> Setup:
    name, provider = _provider(job)
    settings = {
        "provider": {name: provider},
        "enabled_providers": [name],
        "small_model": f"{name}/{job.model}",
        "permission": {"*": "allow", "websearch": "deny", "question": "deny"},
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,  # It would copy the working folder at each turn, for its undo command.
        "skills": {"paths": [f"{STATE}/skills"]},
        "mcp": {server.name: _server(server) for server in job.mcp_servers},
    }
    return Setup(
        # With a title, it makes no model call for one.
        arguments=[
            "run",
            "--format=json",
            "--thinking",
            "--title=task",
            f"--model={name}/{job.model}",
        ],
        env={
            "OPENCODE_CONFIG": f"{STATE}/opencode.json",
            "OPENCODE_DB": f"{STATE}/opencode.db",  # Its sessions must outlast a change of user.
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        },
        files={"opencode.json": as_json(settings)},
    )


def _provider(job: Job) -> tuple[str, dict[str, Any]]:
    """Its own providers know their models' limits. Any other is spoken to in Chat Completions."""
    url = f"{{env:{job.provider.url_variable}}}"
    provider: dict[str, Any] = {"models": {job.model: {}}}
    if job.provider == ANTHROPIC:
        name, url = "anthropic", f"{url}/v1"
    elif job.provider == GOOGLE:
        name, url = "google", f"{url}/v1beta"
    elif is_openais_own(job.model):
        name = "openai"
    else:
        name = "trial"
        provider["npm"] = "@ai-sdk/openai-compatible"
    provider["options"] = {"baseURL": url, "apiKey": f"{{env:{job.provider.key_variable}}}"}
    return name, provider


def _server(server: McpServer) -> dict[str, Any]:
    if server.transport == "stdio":
        return {"type": "local", "command": [server.command, *server.args]}
    return {
        "type": "remote",
        "url": server.url,
        "oauth": False,
        "headers": headers_of(server, "{env:%s}"),
    }


AGENT = Agent(
    name="opencode",
    version="1.19.5",
    npm=["opencode-ai@{version}"],
    tools={"rg": "ripgrep"},
    program="opencode",
    setup=_setup,
    scripts=("opencode.sh", "opencode.cjs"),
    journal="opencode.jsonl",
    litter=_LITTER,
    resume=("--continue",),
    skills="skills",
    mcp_transports=ALL_TRANSPORTS,
)
