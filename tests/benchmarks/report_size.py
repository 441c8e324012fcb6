"""The size, write time and load time of a report of 5,000 trials, with short and with long logs.

PYTHONPATH=tests python tests/benchmarks/report_size.py

The results are made up; their patches and graders' logs are files in a temporary folder.
"""

import asyncio
import random
import tempfile
import time
from pathlib import Path

import attrs

import agentbench as ab
from support.browser import chromium, visiting
from support.results import run_of

LINE = '+    assert parse("<a>") == expected, f"case {number} failed"\n'
DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def made_up(folder, runs, tasks, attempts, size):
    text, chance = LINE * (size // len(LINE)), random.Random(0)
    each = {"stdout": text[:8192], "stderr": text[:8192], "timings": {"agent": 60, "total": 80}}
    for number in range(runs):
        verdicts = ["".join(chance.choices("PF", k=attempts)) for _ in range(tasks)]
        usage = ab.Usage(cost_usd=0.1 * (number + 1), calls=20)
        run = run_of(verdicts, f"agent-{number}", each=each | {"usage": usage})
        results = []
        for result in run.results:
            trial = folder / f"{run.id}-{result.task_id}-{result.attempt}"
            (trial / "_trial").mkdir(parents=True)
            for name in ("changes.patch", "grader.log"):
                (trial / "_trial" / name).write_text(text)
            results.append(attrs.evolve(result, folder=ab.LocalStore(trial)))
        yield attrs.evolve(run, results=tuple(results))


async def timed(page, action):
    start = time.perf_counter()
    await page.evaluate(f"{action}; {DRAWN}")
    return time.perf_counter() - start


async def measure(browser, folder, shape, size):
    runs = list(made_up(folder, *shape, size))
    start, cpu = time.perf_counter(), time.process_time()
    report = ab.write_report(runs, folder / "report.html")
    wrote, cpu = time.perf_counter() - start, time.process_time() - cpu
    async with visiting(browser, report) as page:
        loaded = await page.evaluate(f"{DRAWN}.then(() => performance.now() / 1000)")
        session = await page.context.new_cdp_session(page)
        await session.send("Performance.enable")
        metrics = (await session.send("Performance.getMetrics"))["metrics"]
        page_cpu = next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")
        search = "search.value = 'task-49'; search.dispatchEvent(new Event('input'))"
        filtered = await timed(page, search)
        opened = await timed(page, "document.querySelector('#trial-4999').click()")
    print(
        f"runs, tasks, attempts {shape}, logs of {size} B: {report.stat().st_size / 1e6:.1f} MB,"
        f" write {wrote:.1f} s ({cpu:.1f} s CPU), load {loaded:.2f} s ({page_cpu:.2f} s CPU),"
        f" filter {filtered:.2f} s, first trial {opened:.2f} s"
    )


async def main():
    async with chromium() as browser:
        for shape, size in [((5, 500, 2), 300), ((5, 500, 2), 30_000), ((1, 5000, 1), 30_000)]:
            with tempfile.TemporaryDirectory() as folder:
                await measure(browser, Path(folder), shape, size)


if __name__ == "__main__":
    asyncio.run(main())
