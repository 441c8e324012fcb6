"""A loop of one's own: several attempts at once, which stop as soon as one passes."""

import uuid

import anyio

import agentbench as ab


async def best_of_n(contract, task, n, *, run_id=None, **options):
    """The first attempt to pass, else the one that scored most. `options` go to `run_trial`."""
    run_id = run_id or f"best-of-{n}-{uuid.uuid4().hex[:8]}"
    results = []

    async def attempt(number):
        result = await ab.run_trial(contract, task, run_id=run_id, attempt=number, **options)
        results.append(result)
        if result.passed:
            group.cancel_scope.cancel()  # The others remove their sandboxes before the group ends.

    async with anyio.create_task_group() as group:
        for number in range(1, n + 1):
            group.start_soon(attempt, number)
    return max(results, key=lambda it: (bool(it.passed), it.grade.score if it.grade else -1))
