"""Run one small agent, packaged in each of the four dialects, on five bugs with hidden tests.

It needs pytest and git, and no key, network or Docker. The agent fixes three of the bugs. This
prints a table, and writes `runs/` and `report.html` in the current folder.
"""

import asyncio
from pathlib import Path

import agentbench as ab

HERE = Path(__file__).parent
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest --junitxml={report}"
DIALECTS = ["valkyrie", "agent-bench", "ridges", "benchspan"]


def load_bugs():
    return [
        ab.Task(
            id=folder.name,
            instruction=(folder / "instruction.md").read_text(),
            workspace=folder / "repo",
            grader=ab.graders.Tests(PYTEST, files=folder / "hidden", timeout=60),
        )
        for folder in sorted((HERE / "tasks").iterdir())
    ]


async def main():
    tasks, runs = load_bugs(), []
    for dialect in DIALECTS:
        agent = ab.ContractLoader().load(HERE / "agents/fixer", dialect)
        runs.append(await ab.evaluate(agent, tasks))

    words = {True: "passed", False: "failed", None: "ungraded"}
    rows = [["", *DIALECTS]]
    for results in zip(*(run.results for run in runs), strict=True):
        rows.append([results[0].task_id, *(words[result.passed] for result in results)])
    rates = [run.summary().pass_rate for run in runs]
    rows.append(["pass rate", *("unknown" if rate is None else f"{rate:.0%}" for rate in rates)])
    for row in rows:
        print("".join(f"{cell:13}" for cell in row).rstrip())

    errors = [result.error for run in runs for result in run.results if result.passed is None]
    for message in dict.fromkeys(error.message for error in errors if error):
        print(f"\nUngraded: {message}")

    ab.write_report(runs, "report.html")
    print("\nEach trial's patch and logs are in report.html.")


if __name__ == "__main__":
    asyncio.run(main())
