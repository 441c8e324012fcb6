"""A small honest agent: it tries single edits until the visible checks pass.

It knows no answers and calls no model. The files beside it package it for the other three
dialects; `agent_main` is all that Ridges needs.
"""

import re
import subprocess
import sys
from pathlib import Path

GROUPS = [("<", "<=", ">", ">=", "==", "!="), ("+", "-", "*", "//", "%"), ("and", "or")]
TOKEN = re.compile(r"[<>=!]=|//|[-+*%<>]|\b(?:and|or|\d+)\b")


def edits(source):
    """Every text that differs from `source` in one operator or number."""
    for match in TOKEN.finditer(source):
        token = match[0]
        if token.isdigit():
            others = [str(int(token) - 1), str(int(token) + 1)]
        else:
            others = [other for group in GROUPS if token in group for other in group]
        for other in others:
            if other != token:
                yield source[: match.start()] + other + source[match.end() :]


def checks_pass():
    command = [sys.executable, "-B", "-S", "check.py"]
    try:
        return subprocess.run(command, capture_output=True, timeout=2).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def fix(statement):
    """Edit the file that the statement names, and say what happened."""
    path = Path(re.search(r"\w+\.py", statement)[0])
    source = path.read_text()
    for count, candidate in enumerate(edits(source), 1):
        path.write_text(candidate)
        if checks_pass():
            return f"edit {count} of {path} passes the visible checks"
    path.write_text(source)
    return f"no single edit of {path} passes the visible checks"


def agent_main(task):
    print(fix(task["problem_statement"]))
    diff = subprocess.check_output(["git", "diff"], text=True)
    subprocess.run(["git", "checkout", "-q", "."], check=True)
    return diff


if __name__ == "__main__":
    print(fix(sys.stdin.read()))
