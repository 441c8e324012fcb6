"""`nox` runs every check. The sessions that measure are run by name: see docs/performance.md."""

import os
from pathlib import Path

import nox

PROJECT = nox.project.load_toml("pyproject.toml")
EVERYTHING = bool(os.environ.get("AGENTBENCH_TEST_EVERYTHING"))
WORKERS = min(os.cpu_count() + 1, 4)  # One more than the cores, as many tests wait.
AWAIT_COMPONENTS = (  # See .ci/run.
    'cd "$AGENTBENCH_TEST_ENGINES"; until [ -s set-up ]; do sleep 1; done; exit "$(cat set-up)"'
)
nox.options.envdir = os.environ.get("AGENTBENCH_NOX_FOLDER", ".nox")
nox.options.default_venv_backend = "uv|venv"
# uv compiles nothing, so with this set each Python that a test starts compiles all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def install(session, *groups, extras="kubernetes,pandas,prices,ray,swebench"):
    wanted = nox.project.dependency_groups(PROJECT, *groups)
    session.install("--quiet", f".[{extras}]", *wanted)


@nox.session
def check(session):
    """Lint, types, layers, docs and tests, in one environment, against the installed package."""
    install(session, "lint", "docs", "test")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run(
        "shellcheck", *map(str, Path("src").rglob("*.sh")), *map(str, Path(".ci").iterdir())
    )
    session.run("lint-imports")
    session.run("mkdocs", "build", "--strict", "-f", ".mkdocs.yml")
    session.run("python", "tests/support/wheels.py")
    session.run("python", "tests/support/runtimes.py")
    pytest = ["pytest", f"--numprocesses={WORKERS}"]
    if not EVERYTHING:
        session.run(*pytest, "-m", "not heavy and not slow", *session.posargs)
        return
    session.run("python", "tests/support/real_agents.py")
    session.run("timeout", "1200", "sh", "-c", AWAIT_COMPONENTS, external=True)
    session.run(*pytest, "--cov", "--cov-fail-under=90", "--durations=25", *session.posargs)
    session.run("pytest", "-q", "-m", "heavy")


@nox.session(default=False)
def benchmark(session):
    """Overhead against bare Engine API calls, Inspect AI and Harbor. Needs `harbor` on PATH."""
    install(session, "test")
    session.run("python", "tests/benchmarks/overhead.py", *session.posargs)


@nox.session(default=False)
def scale(session):
    """Shared installs, long runs, large workspaces, large stored runs and import time."""
    install(session, "test")
    session.run("python", "tests/benchmarks/scale.py", *session.posargs)


@nox.session(default=False)
def soak(session):
    """1,000 trials, while the engine, the machine, the store and the caller fail."""
    install(session, "test")
    session.run("python", "tests/benchmarks/soak.py", *session.posargs)
