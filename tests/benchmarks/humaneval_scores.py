"""Score an agent that replays HumanEval's reference solutions, and an idle one, in each dialect.

python tests/benchmarks/humaneval_scores.py HumanEval.jsonl.gz [DOCKER_IMAGE]

With an image, the first 20 problems run on Docker; without, all run on LocalDriver.
"""

import asyncio
import hashlib
import json
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "examples")]

import humaneval  # noqa: E402

import agentbench as ab  # noqa: E402
from support.agents import DIALECTS, package  # noqa: E402

REPLAY = """python3 -S - "$STATEMENT" <<'END'
import hashlib, sys
answers = {answers}
open("solution.py", "w").write(answers[hashlib.sha256(open(sys.argv[1], "rb").read()).hexdigest()])
END
"""


async def main(data, image=None):
    tasks = humaneval.load(data)[: 20 if image else None]
    driver = ab.DockerDriver(image=image) if image else ab.LocalDriver()
    answers = {
        hashlib.sha256(task.instruction.encode()).hexdigest(): entry.read().decode()
        for task in tasks
        for entry in task.solution.files.walk()
    }
    for dialect in DIALECTS:
        for name, script in {
            "replay": REPLAY.format(answers=json.dumps(answers)),
            "idle": ":",
        }.items():
            with tempfile.TemporaryDirectory() as folder:
                agent, started = package(Path(folder), dialect, script), time.monotonic()
                run = await ab.evaluate(agent, tasks, driver=driver, store=folder, progress=False)
            verdicts = [result.passed for result in run.results]
            print(
                f"{dialect:12} {name:7} {verdicts.count(True)} of {len(tasks)} passed,"
                f" {verdicts.count(None)} ungraded, {time.monotonic() - started:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
