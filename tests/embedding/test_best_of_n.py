import runpy
import tempfile
import uuid
from pathlib import Path

import anyio

import agentbench as ab
from support.agents import package
from support.sandboxes import owned, scratch_folders

best_of_n = runpy.run_path(Path(__file__).parents[2] / "examples/best_of_n.py")["best_of_n"]


def processes_with(word):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] * file.read_bytes().startswith(word.encode())
        except OSError:
            continue
    return found


async def test_the_first_pass_ends_the_others_and_nothing_is_left(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    mark = uuid.uuid4().hex
    agent = package(tmp_path, "valkyrie", f'[ "$ATTEMPT_ID" = 2 ] || exec -a {mark} sleep 500')

    async def once_the_others_are_running(submission):
        while len(processes_with(mark)) < 2:
            await anyio.sleep(0.05)
        return True

    task = ab.Task("race", "", ab.graders.Function(once_the_others_are_running))
    containers = owned() if isinstance(driver, ab.DockerDriver) else None

    with anyio.fail_after(120):
        best = await best_of_n(agent, task, 3, driver=driver, store=tmp_path / "runs")

    assert (best.attempt, best.passed) == (2, True)
    assert len(list(tmp_path.rglob("result.json"))) == 1
    assert processes_with(mark) == scratch_folders(tmp_path) == []
    assert containers is None or set(owned()) <= set(containers)


async def test_with_no_pass_the_highest_score_wins(local, tmp_path):
    agent = package(tmp_path, "valkyrie", "echo $((ATTEMPT_ID % 3))")

    async def by_answer(submission):
        return ab.Grade(score=int(submission.outcome.stdout) / 10, passed=False)

    task = ab.Task("scores", "", ab.graders.Function(by_answer))

    best = await best_of_n(agent, task, 3, driver=local, store=None)

    assert (best.attempt, best.grade.score) == (2, 0.2)
