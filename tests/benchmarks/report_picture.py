"""Makes docs/report.png: the quickstart's agent, with fewer and fewer kinds of edit to try.

PYTHONPATH=tests:examples python tests/benchmarks/report_picture.py FOLDER

FOLDER keeps the runs and the report, and a second call resumes from it.
"""

import asyncio
import sys
from pathlib import Path

from quickstart import HERE, load_bugs

import agentbench as ab
from support.browser import chromium, visiting

SOURCE = (HERE / "agents/fixer/agent.py").read_text()
TOKENS = {"fixer": None, "comparisons-only": "[<>=!]=|[<>]", "logic-only": r"\b(?:and|or)\b"}


async def main(folder):
    runs = []
    for name, pattern in TOKENS.items():
        narrowed = f"TOKEN = re.compile({pattern!r})\n" * bool(pattern)
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "agent.py").write_text(SOURCE.replace("def edits", narrowed + "def edits"))
        agent = ab.ContractLoader().from_command(
            f"python3 /bundle/{name}/agent.py <INSTRUCTION.md", name=name, bundle=folder / name
        )
        options = {"run_id": f"bugs-{len(runs) + 1}", "attempts": 3, "concurrency": 1}
        runs.append(await ab.evaluate(agent, load_bugs(), store=folder, **options))
    report = ab.write_report(runs, folder / "report.html", title="Three agents on five bugs")
    screen = {"viewport": {"width": 1120, "height": 1000}, "device_scale_factor": 1.5}
    async with chromium() as browser, visiting(browser, report, **screen) as page:
        height = (await page.locator("#runs").bounding_box())["y"]
        clip = {"x": 0, "y": 0, "width": 1120, "height": height}
        await page.screenshot(path=HERE.parent / "docs/report.png", clip=clip)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
