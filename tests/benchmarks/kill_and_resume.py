"""Kill a HumanEval run at five random moments, and compare its end with an undisturbed run's.

python tests/benchmarks/kill_and_resume.py HumanEval.jsonl.gz [SEED]

The agent solves two problems in three, and prints a random number by which a second run would show.
"""

import asyncio
import hashlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))

import humaneval

import agentbench as ab

COMMAND = (
    "cp /bundle/replay/$(sha256sum <INSTRUCTION.md | cut -c1-64) solution.py;"
    " cat /proc/sys/kernel/random/uuid"
)


async def evaluate(data, store, run_id):
    tasks = humaneval.load(data)
    answers = {
        hashlib.sha256(task.instruction.encode()).hexdigest(): entry.read()
        for number, task in enumerate(tasks)
        for entry in task.solution.files.walk()
        if number % 3
    }
    agent = ab.ContractLoader().from_command(COMMAND, name="replay", bundle=answers)
    return await ab.evaluate(
        agent, tasks, driver=ab.LocalDriver(), store=store, run_id=run_id, progress=False
    )


def kill_after(data, store, count, delay):
    """Run in another process, and kill it `delay` seconds after `count` agents have ended."""
    with subprocess.Popen([sys.executable, __file__, "--child", data, store]) as child:
        while len(ended(store)) < count and child.poll() is None:
            time.sleep(0.02)
        time.sleep(delay)
        child.kill()
    assert child.returncode in (0, -9), "the run failed by itself"
    return child.returncode == -9


def ended(store):
    """What each agent that has ended printed."""
    paths = Path(store).glob("benchmarks/killed/*/_trial/outcome.json")
    records = [json.loads(path.read_bytes()) for path in paths]
    return {record["task_id"]: record["stdout"] for record in records}


async def essence(run):
    return [
        (r.task_id, r.ending, r.exit_code, r.grade, r.error, await r.read("_trial/changes.patch"))
        for r in run.results
    ]


async def check(data, store, *, kills=5, seed=0):
    """Gives the resumed run, and how many agents had ended at each kill that found it running."""
    chance, total = random.Random(seed), len(humaneval.load(data))
    first_seen, moments = {}, []
    for count in sorted(chance.sample(range(1, total - 4), kills)):
        if await asyncio.to_thread(kill_after, data, store, count, chance.uniform(0, 0.3)):
            moments.append(len(ended(store)))
        first_seen = ended(store) | first_seen
    resumed = await evaluate(data, store, "killed")
    undisturbed = await evaluate(data, store, "undisturbed")
    printed = {result.task_id: result.stdout for result in resumed.results}
    assert first_seen.items() <= printed.items(), "an agent that had ended ran again"
    assert await essence(resumed) == await essence(undisturbed)
    assert resumed == await ab.load_run("killed", store=store)
    return resumed, moments


async def main(data, seed=0):
    with tempfile.TemporaryDirectory() as store:
        run, moments = await check(data, store, seed=int(seed))
    print(f"killed when {moments} of {len(run.results)} agents had ended")
    print(f"{sum(len(result.tries) for result in run.results)} tries were abandoned")
    print(f"the results equal an undisturbed run's: {run.summary()}")


if __name__ == "__main__":
    is_child = sys.argv[1] == "--child"
    asyncio.run(evaluate(*sys.argv[2:], "killed") if is_child else main(*sys.argv[1:]))
