# Codex, headless. NOT RUN by this project's tests, which only load this file.
#
# The image needs npm, or apt to get it. With a gateway to a provider of OpenAI's Responses API,
# the secret is not read: the agent gets OPENAI_BASE_URL and a stand-in key.
name: codex

install_cmd: >-
  { command -v npm || { apt-get update && apt-get install -y --no-install-recommends npm; }; }
  && npm install --global @openai/codex

# It is in a sandbox already, so its own is turned off. The last "-" reads the prompt from stdin.
run_cmd: >-
  codex exec --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check --model "{model}"
  -c model_provider=trial
  -c model_providers.trial.name=trial
  -c model_providers.trial.wire_api=responses
  -c model_providers.trial.env_key=OPENAI_API_KEY
  -c "model_providers.trial.base_url=${OPENAI_BASE_URL:-https://api.openai.com/v1}"
  - <{problem_statement_path}

egress_allowlist:
  - api.openai.com

secrets:
  OPENAI_API_KEY: OPENAI_API_KEY

kwargs:
  model:
    type: str
    required: true
