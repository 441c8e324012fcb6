"""Runs made from their verdicts, for tests that need many trials or exact figures."""

import agentbench as ab

_VERDICTS = {
    "P": {"ending": "exited", "exit_code": 0, "grade": ab.Grade(1, True, "3 of 3 tests passed")},
    "F": {"ending": "exited", "exit_code": 0, "grade": ab.Grade(0, False, "1 of 3 tests passed")},
    "?": {"error": ab.Failure("install", "setup", "the install exited with code 1")},
    ".": {},
}


def run_of(tasks, run_id="run", *, each=None, **about):
    """`tasks` has a letter for each attempt: `P`assed, `F`ailed, `?` ungraded, `.` not run.

    It is a mapping by task id, or a list. `each` has further fields for every result.
    """
    if not isinstance(tasks, dict):
        tasks = {f"task-{number}": letters for number, letters in enumerate(tasks)}
    results = tuple(
        ab.TrialResult(
            task_id=task_id, attempt=attempt, run_id=run_id, **_VERDICTS[letter] | (each or {})
        )
        for task_id, letters in tasks.items()
        for attempt, letter in enumerate(letters, 1)
    )
    return ab.Run(id=run_id, results=results, task_ids=tuple(tasks), **{"agent": run_id} | about)
