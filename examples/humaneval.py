"""Make HumanEval's problems into tasks, and run an agent on them.

    python examples/humaneval.py HumanEval.jsonl.gz path/to/agent

The data is not included. It is `data/HumanEval.jsonl.gz` in the repository openai/human-eval
(MIT; Chen et al., 2021).
"""

import asyncio
import gzip
import json
import sys

import agentbench as ab

# Plug-ins that happen to be installed would slow every trial, and could change a verdict.
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest"
INSTRUCTION = "Complete the function {entry_point} in solution.py:\n\n```python\n{prompt}```\n"
# Some checks use helpers that the prompt defines, so they get everything in the module.
TEST = """from solution import *
{test}

def test_solution():
    check({entry_point})
"""


def load(path):
    """One task for each problem in a JSON Lines file, gzipped or not."""
    with (gzip.open if str(path).endswith(".gz") else open)(
        path, "rt", encoding="utf-8-sig"
    ) as file:
        return [as_task(json.loads(line)) for line in file if line.strip()]


def as_task(problem):
    return ab.Task(
        id=problem["task_id"],
        instruction=INSTRUCTION.format(**problem),
        workspace={"solution.py": problem["prompt"]},
        grader=ab.graders.Tests(
            f"{PYTEST} --junitxml={{report}} test_solution.py",
            files={"test_solution.py": TEST.format(**problem)},
            must_pass=["test_solution"],
            timeout=60,
        ),
        solution={"solution.py": problem["prompt"] + problem["canonical_solution"]},
    )


async def main(data, agent):
    run = await ab.evaluate(ab.ContractLoader().load(agent), load(data))
    print(run.summary())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
