command: python3 agent.py <INSTRUCTION.md
timeout: PT2M
