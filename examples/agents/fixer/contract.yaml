name: fixer
install_cmd: ""
run_cmd: python3 /bundle/fixer/agent.py <"{problem_statement_path}"
