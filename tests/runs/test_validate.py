import itertools

import agentbench as ab
from support.runs import task

CHECK = "grep -qx the-right-answer answer\n"
HIDDEN = ab.graders.Command("sh check.sh", files={"check.sh": CHECK})
SOLVE = "echo the-right-answer >answer"


async def flags(*listed, **options):
    found = await ab.validate_tasks(listed, **{"repeats": 1, "progress": False} | options)
    return {each.task_id: each.flags for each in found}


async def test_unsolvable_vacuous_and_flaky_tasks_are_flagged():
    coin = itertools.cycle([True, False])
    flaky = ab.graders.Function(lambda submission: bool(submission.outcome.changes) and next(coin))
    listed = [
        task("sound", grader=HIDDEN, solution=SOLVE),
        task("unsolvable", grader=HIDDEN, solution="echo wrong >answer"),
        task("vacuous", grader=ab.graders.Command("true"), solution=SOLVE),
        task("flaky", grader=flaky, solution=SOLVE),
    ]

    found = await ab.validate_tasks(listed, repeats=2)

    assert [list(each.flags) for each in found] == [[], ["unsolvable"], ["vacuous"], ["flaky"]]
    assert [each.ok for each in found] == [True, False, False, False]
    assert [result.passed for result in found[0].solution + found[0].idle] == [1, 1, 0, 0]
    assert found[3].flags["flaky"] == "its solution passed 1 of 2 times"
    assert repr(found[2]) == "<Validation vacuous: vacuous>"


async def test_copies_of_hidden_files_are_found_under_any_name(driver):
    setup = ["mkdir -p /opt/x", f"printf '{CHECK}' >/opt/x/copy"]
    leaky = task(
        "leaky",
        grader=ab.graders.AllOf(HIDDEN),
        workspace={"answer.bak": "the-right-answer\n"},
        setup=setup,
        solution={"answer": "the-right-answer\n"},
    )
    assert await flags(leaky, driver=driver) == {
        "leaky": {
            "leaky": "/opt/x/copy is the grader's check.sh;"
            " /repo/answer.bak is the solution's answer"
        }
    }


async def test_a_solution_may_repeat_files_that_it_does_not_change():
    same = {"pkg/README": "This file stays as it is.\n"}
    solution = same | {"answer": "the-right-answer\n"}
    assert await flags(task("t", grader=HIDDEN, workspace=same, solution=solution)) == {"t": {}}


async def test_a_script_solves_as_the_tasks_own_user(docker):
    spec = ab.SandboxSpec(user="1234")
    own = task("t", grader=HIDDEN, sandbox=spec, solution=f"#!/bin/sh\n{SOLVE}")
    assert await flags(own, driver=docker) == {"t": {}}


async def test_tasks_that_cannot_be_checked_say_why_and_stop_no_other():
    broken = [task(n, setup="echo no disk >&2; false", solution=SOLVE) for n in range(5)]
    found = await flags(*broken, task("bare"), ab.Task("ungraded", "", solution=SOLVE))
    assert all("no disk" in found[str(n)]["broken"] for n in range(5))
    assert list(found["bare"]) == ["no_solution"]
    assert found["ungraded"] == {"broken": "it has no grader"}
