"""Time and memory of a large run in a folder, and the time to load and summarise it.

python tests/benchmarks/large_runs.py TRIALS [--real]

With --real the trials run on LocalDriver. Without, a runner stores the same files with no sandbox
and the longest output that a result holds, which leaves the cost of the run itself.
"""

import asyncio
import resource
import sys
import tempfile
import time

import agentbench as ab
from agentbench.trials.folders import Folder, trial_prefix
from agentbench.trials.records import CHANGES, GRADER_LOG, PATCH, STDERR, STDOUT, Records
from agentbench.trials.result import MAX_TEXT


async def storing(contract, task, *, store, run_id, attempt, **_):
    result = ab.TrialResult(
        task_id=task.id,
        run_id=run_id,
        attempt=attempt,
        ending="exited",
        grade=ab.Grade(1, True),
        stdout=task.id.ljust(MAX_TEXT),
        stderr=task.id.rjust(MAX_TEXT),
        usage=ab.Usage(cost_usd=0.01, calls=1),
        journal=ab.Journal(turns=3, tool_uses={"bash": 3}),
        timings={"agent": 1, "total": 2},
    )
    records = Records(Folder(store, trial_prefix(run_id, task.id, attempt)))
    await records.save(dict.fromkeys((STDOUT, STDERR, CHANGES, PATCH, GRADER_LOG), b""))
    await records.commit_outcome(result)
    await records.commit_result(result)
    return result


def clocks():
    return time.monotonic(), time.process_time()


async def main(count, *flags):
    def note(_):
        marks.append(clocks())

    count, marks = int(count), []
    agent = ab.ContractLoader().from_command("echo yes")
    tasks = [ab.Task(f"t{n}", "Say yes.", ab.graders.Answer("yes")) for n in range(count)]
    runner = None if "--real" in flags else storing
    with tempfile.TemporaryDirectory() as store:
        run = await ab.evaluate(
            agent, tasks, store=store, runner=runner, on_result=note, progress=False
        )
        tenth = count // 10
        for name, part in {"first": marks[:tenth], "last": marks[-tenth:]}.items():
            wall, cpu = ((b - a) / tenth * 1000 for a, b in zip(part[0], part[-1], strict=True))
            print(f"{name} tenth: {wall:.1f} ms a trial, {cpu:.1f} ms of this process's CPU")
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
        started = clocks()
        summary = (await ab.load_run(run.id, store=store)).summary()
        wall, cpu = (b - a for a, b in zip(started, clocks(), strict=True))
        print(f"loading and summarising: {wall:.1f} s, {cpu:.1f} s of CPU: {summary}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
