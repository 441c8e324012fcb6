"""Run the same Harbor tasks here and under the harbor package, and compare the rewards.

    python tests/benchmarks/harbor_parity.py PATH_TO_HARBOR [TASK]...

It needs root, an engine of Docker 24 or newer with the test images at DOCKER_HOST, and a `docker`
command with the Compose and Buildx plug-ins. Harbor runs with no route out. It exits with 1 if any
reward differs, be it a trial's or a step's.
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
from support import harbor, harbor_services, harbor_steps
from support.sandboxes import DEBIAN

TASKS = harbor.TASKS | harbor_services.TASKS | harbor_steps.TASKS
AGENTS = {"solution": "oracle", "idle": "nop"}


def under_harbor(command, tasks, jobs, who):
    env = os.environ | {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    options = ["-p", tasks, "-a", AGENTS[who], "-o", jobs, "--job-name", who, "-n", "4", "-y", "-q"]
    subprocess.run(["unshare", "--net", command, "run", *options], env=env, stdout=2, check=True)
    rewards = {}
    for file in (jobs / who).glob("*/result.json"):
        trial = json.loads(file.read_text())
        steps = [harbors_rewards(step) for step in trial["step_results"] or ()]
        rewards[trial["task_name"], who] = [harbors_rewards(trial), *steps]
    return rewards


def harbors_rewards(result):
    if result["verifier_result"]:
        return result["verifier_result"]["rewards"]
    return (result["exception_info"] or {}).get("exception_message")


def our_rewards(result):
    return result.error or result.grade.metrics["rewards"]


async def here(tasks):
    rewards = {}
    driver = ab.DockerDriver(image=DEBIAN)
    loaded = ab.load_tasks(tasks)
    for report in await ab.validate_tasks(loaded, driver=driver, repeats=1, progress=False):
        for who in AGENTS:
            [result] = getattr(report, who)
            rewards[report.task_id, who] = [our_rewards(part) for part in (result, *result.steps)]
    return rewards


def main(command, *names):
    with tempfile.TemporaryDirectory() as folder:
        chosen = {name: TASKS[name] for name in names or TASKS}
        tasks = harbor.write_tasks(Path(folder, "tasks"), chosen)
        ours = asyncio.run(here(tasks))
        theirs = {}
        # One job at a time. If a task's Compose file names a subnet, Harbor asks Docker for that
        # subnet in each trial, and Docker refuses it while another trial has it.
        for who in AGENTS:
            theirs |= under_harbor(command, tasks, Path(folder, "jobs"), who)
    for key, rewards in ours.items():
        if rewards == theirs.get(key):
            print(f"{key[0]:24} {key[1]:9} same      {rewards}")
        else:
            print(f"{key[0]:24} {key[1]:9} DIFFERENT here {rewards}, Harbor {theirs.get(key)}")
    return int(ours != theirs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
