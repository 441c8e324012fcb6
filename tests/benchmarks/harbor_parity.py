"""Run the same Harbor tasks here and under the harbor package, and compare the rewards.

    python tests/benchmarks/harbor_parity.py PATH_TO_HARBOR

It needs root, an engine of Docker 24 or newer with the test images at DOCKER_HOST, and a `docker`
command with the Compose and Buildx plug-ins. Harbor runs with no route out. It exits with 1 if any
reward differs.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import agentbench as ab
from support.harbor import write_tasks
from support.sandboxes import DEBIAN

AGENTS = {"solution": "oracle", "idle": "nop"}


def under_harbor(harbor, tasks, jobs):
    rewards = {}
    env = os.environ | {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    for who, agent in AGENTS.items():
        options = ["-p", tasks, "-a", agent, "-o", jobs, "--job-name", who, "-n", "4", "-y", "-q"]
        subprocess.run(["unshare", "--net", harbor, "run", *options], env=env, stdout=2, check=True)
        for file in (jobs / who).glob("*/result.json"):
            trial = json.loads(file.read_text())
            verdict = trial["verifier_result"]
            found = verdict["rewards"] if verdict else trial["exception_info"]["exception_type"]
            rewards[trial["task_name"], who] = found
    return rewards


async def here(tasks):
    rewards = {}
    driver = ab.DockerDriver(image=DEBIAN)
    loaded = ab.load_tasks(tasks)
    for report in await ab.validate_tasks(loaded, driver=driver, repeats=1, progress=False):
        for who in AGENTS:
            [result] = getattr(report, who)
            rewards[report.task_id, who] = result.error or result.grade.metrics["rewards"]
    return rewards


def main(harbor):
    with tempfile.TemporaryDirectory() as folder:
        tasks = write_tasks(Path(folder, "tasks"))
        ours, theirs = asyncio.run(here(tasks)), under_harbor(harbor, tasks, Path(folder, "jobs"))
    for key, reward in ours.items():
        word = "same" if reward == theirs.get(key) else "DIFFERENT"
        print(f"{key[0]:20} {key[1]:9} {word:10} here {reward}, Harbor {theirs.get(key)}")
    return int(ours != theirs)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
