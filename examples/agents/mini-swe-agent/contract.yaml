# mini-swe-agent from PyPI, unmodified. The image needs Python 3.10 or newer, with venv.
#
# Run it with a gateway, and a model that starts with openai/ or anthropic/. That prefix picks the
# protocol, and the rest goes to the provider: for OpenRouter, openai/qwen/qwen3-coder.
name: mini-swe-agent

# An environment of its own leaves the task's packages as they are.
install_cmd: python3 -m venv /opt/mini && /opt/mini/bin/pip install --quiet mini-swe-agent==2.4.6

# The gateway measures and caps the cost, so the agent's own accounting is turned off.
run_cmd: >-
  MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors LITELLM_LOCAL_MODEL_COST_MAP=True
  /opt/mini/bin/mini --yolo --exit-immediately --cost-limit 0 --model "{model}"
  --config mini.yaml --config "agent.step_limit={step_limit}"
  --output /logs/mini-swe-agent/trajectory.json --task "$(cat {problem_statement_path})"

output_artifacts:
  - path: trajectory.json
    source: /logs/mini-swe-agent/trajectory.json
    required: false

kwargs:
  model:
    type: str
    required: true
  step_limit:
    type: int
    required: false
    default: 100
    description: The most model calls that it makes.
