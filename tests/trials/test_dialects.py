import hashlib
import json

import pytest

import agentbench as ab
from support.agents import DIALECTS, package

pytestmark = pytest.mark.parametrize("dialect", DIALECTS)
LEAP = ab.Task(
    id="leap-year",
    instruction="Fix is_leap() in leap.py.",
    workspace={"leap.py": "def is_leap(year):\n    return year % 4 == 0\n"},
    grader=ab.graders.Tests(
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest --junitxml={report}",
        files={"test_leap.py": "import leap\ndef test_1900(): assert not leap.is_leap(1900)\n"},
    ),
)
FIX = "sed -i 's/== 0/== 0 and year != 1900/' leap.py; echo done"


@pytest.mark.parametrize("script", [FIX, "echo done"], ids=["fixing", "idle"])
async def test_the_pieces_wired_by_hand_agree_with_run_trial(dialect, script, driver, tmp_path):
    contract, task, secrets, gateway = package(tmp_path, dialect, script), LEAP, {}, None

    async with driver.open(contract.sandbox_spec(task)) as sandbox:
        await contract.install(sandbox, secrets=secrets)
        await task.prepare(sandbox)
        launch = contract.launch(task, workdir=sandbox.workdir)
        outcome = await launch.run(sandbox, secrets=secrets, gateway=gateway)
        artifacts = await ab.ArtifactCollector(tmp_path / "out").collect(sandbox, launch.outputs)
        journal = await ab.JournalParser().read(sandbox, launch.journals)
    grade = await task.grade(outcome, driver=driver)
    result = await ab.run_trial(contract, task, driver=driver, store=tmp_path / "runs")

    assert contract.dialect == dialect
    assert grade.passed is (script == FIX)
    assert (result.grade, result.error, result.journal) == (grade, outcome.error, journal)
    assert (result.ending, result.exit_code) == (outcome.ending, outcome.exit_code) == ("exited", 0)
    assert result.stdout == outcome.stdout.decode() == "done\n"
    assert result.artifacts.keys() == artifacts.keys()
    assert await result.read("_trial/changes.patch") == outcome.changes.patch.encode()
    assert outcome.changes.paths == (("leap.py",) if script == FIX else ())
    assert json.loads(await result.read("_trial/result.json"))["format"] == 1


async def test_a_megabyte_of_shell_syntax_arrives_byte_for_byte(dialect, driver, tmp_path):
    statement = "-n '\"$(touch /tmp/ran)` \\ é😀 {task_id}\r\n" * 25_000 + "\n\n"
    digest = hashlib.sha256(statement.encode()).hexdigest()
    agent = package(tmp_path, dialect, 'sha256sum <"$STATEMENT" >sum; ls /tmp/ran >>sum')
    task = ab.Task("big", statement, ab.graders.FileContent("sum", f"{digest}  -\n"))

    result = await ab.run_trial(agent, task, driver=driver, store=None)

    assert len(statement.encode()) > 1_000_000
    assert result.passed, result.grade


async def test_an_agent_works_in_the_tasks_own_folder_as_its_user(dialect, docker, tmp_path):
    agent = package(tmp_path, dialect, "./tool >new.txt && echo x >~/note && echo x >>old.txt")
    task = ab.Task(
        "elsewhere",
        "",
        ab.graders.Command('[ "$PWD $(cat new.txt old.txt | xargs)" = "/app/src ran old x" ]'),
        workspace={"tool": "#!/bin/sh\necho ran\n", "old.txt": "old\n"},
        sandbox=ab.SandboxSpec(workdir="/app/src", user="1234"),
    )

    result = await ab.run_trial(agent, task, driver=docker, store=None)

    assert result.passed, (result.grade, result.stderr)
