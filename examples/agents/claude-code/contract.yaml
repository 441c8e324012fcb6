# Claude Code, headless. NOT RUN by this project's tests, which only load this file.
#
# The image needs npm, or apt to get it. With a gateway to a provider of Anthropic's protocol, the
# secret is not read: the agent gets ANTHROPIC_BASE_URL and a stand-in key.
name: claude-code

install_cmd: >-
  { command -v npm || { apt-get update && apt-get install -y --no-install-recommends npm; }; }
  && npm install --global @anthropic-ai/claude-code

# As root, it skips its permission prompts only if IS_SANDBOX says that it is in a sandbox.
run_cmd: >-
  IS_SANDBOX=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
  claude --print --dangerously-skip-permissions --model "{model}" <{problem_statement_path}

egress_allowlist:
  - api.anthropic.com

secrets:
  ANTHROPIC_API_KEY: ANTHROPIC_API_KEY

kwargs:
  model:
    type: str
    required: true
