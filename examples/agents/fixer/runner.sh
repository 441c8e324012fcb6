#!/bin/bash
# Benchspan agent: fixer
cd "$WORKING_DIR" && python3 /runner/agent.py <<<"$PROBLEM_STATEMENT"
