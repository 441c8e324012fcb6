import ast
import textwrap
from pathlib import Path

import pytest

import agentbench as ab
from support.agents import write

DIFF = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n"
CHECK = ab.graders.Command('[ "$(cat *.txt)" = new ]')


async def run(driver, folder, body, head="", **options):
    source = f"import os, subprocess\n{head}\ndef agent_main(input):\n"
    write(folder, {"agent.py": source + textwrap.indent(textwrap.dedent(body), "    ")})
    task = ab.Task("t", "Make it new.", CHECK, workspace={"a.txt": "old\n"}, **options)
    return await ab.run_trial(ab.ContractLoader().load(folder), task, driver=driver, store=None)


async def test_the_agent_is_called_in_a_repository_with_its_variables(driver, tmp_path):
    head = "import dataclasses, threading\n@dataclasses.dataclass\nclass Note:\n    text: 'str'"
    body = f"""
        threading.Thread(target=threading.Event().wait).start()
        names = "SANDBOX_PROXY_URL RIDGES_MAX_COST_USD AGENT_TIMEOUT".split()
        print(input, os.getcwd(), *map(os.getenv, names), "EVALUATION_RUN_ID" in os.environ, flush=True)
        subprocess.run("git log --format=%s; git status --short; tail -n +2 /proc/net/route", shell=True)
        return {DIFF!r}
    """
    result = await run(driver, tmp_path, body, head, timeout=90)

    assert result.stdout.splitlines() == [
        "{'problem_statement': 'Make it new.'} /repo http://sandbox-proxy:80 0.29 90 True",
        "Baseline",
    ]
    assert (result.ending, result.passed) == ("exited", True)
    assert "no gateway" in result.warnings[0]


@pytest.mark.parametrize("grading", ["fresh", "in_place"])
async def test_only_the_returned_diff_counts(local, tmp_path, grading):
    body = f"os.system('echo mess | tee a.txt >b.txt')\nreturn {DIFF!r}"
    result = await run(local, tmp_path, body, grading=grading)

    assert result.passed
    assert "as the agent left it" in result.warnings[0]


@pytest.mark.parametrize("grading", ["fresh", "in_place"])
async def test_repo_is_a_real_folder_that_shows_the_tasks_own(driver, tmp_path, grading):
    body = """
        os.system("echo new >/repo/a.txt; find /repo -name '*.txt'; cat /testbed/a.txt")
        return subprocess.check_output(["git", "diff"], text=True)
    """
    spec = ab.SandboxSpec(workdir="/testbed")
    result = await run(driver, tmp_path, body, sandbox=spec, grading=grading)

    assert (result.stdout, result.passed) == ("/repo/a.txt\nnew\n", True)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("return None", "patch_not_text"),
        ("return ' \\n'", "patch_empty"),
        ("return 'x' * 8_000_001", "patch_too_large"),
        ("return 'prose'", "patch_inapplicable"),
        (f"return {DIFF.replace('old', 'other')!r}", "patch_inapplicable"),
        (f"return {DIFF.replace('/a.txt', '/../etc/x')!r}", "patch_inapplicable"),
        ("raise KeyError('engine is down')", "agent_exception"),
        ("raise SystemExit(0)", "agent_exception"),
        ("os._exit(0)", "patch_missing"),
    ],
)
async def test_each_way_of_returning_no_diff_scores_zero(local, tmp_path, body, kind):
    result = await run(local, tmp_path, f"os.system('echo new >a.txt')\n{body}")

    assert (result.passed, result.error.kind, result.error.blame) == (False, kind, "agent")


async def test_an_image_without_python_is_the_setups_fault(docker, tmp_path):
    spec = ab.SandboxSpec(image="agentbench-test:busybox")
    result = await run(docker, tmp_path, "return ''", sandbox=spec)

    assert (result.passed, result.error.blame) == (None, "setup")
    assert "needs python3" in result.error.message


@pytest.mark.parametrize("name", ["ridges_runner.py", "ridges_install.py"])
def test_what_runs_in_the_image_keeps_to_the_syntax_of_python_3_6(name):
    source = (Path(ab.__file__).parent / "contracts" / name).read_text()

    assert ast.parse(source, feature_version=(3, 6)).body
