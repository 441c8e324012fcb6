"""Runs the example solver under Inspect, and prints each sample's result as JSON.

Arguments: SOLVER_FILE AGENTS_FOLDER SANDBOX_TYPE [SANDBOX_CONFIG]. With the type `local`, agents
write to this system's own folders, so run it only in a sandbox.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.util import sandbox

import agentbench as ab


@scorer(metrics=[accuracy()])
def greets(workdir):
    async def score(state, target):
        return Score(value=await sandbox().read_file(f"{workdir}/greeting") == "hello, world\n")

    return score


def main(solver_file, agents, kind, config=None):
    contract_solver = runpy.run_path(solver_file)["contract_solver"]
    results = {}
    for folder in sorted(Path(agents).iterdir()):
        contract = ab.ContractLoader().load(folder)
        contract = contract.configure(timeout=2) if folder.name == "late" else contract
        workdir = "/repo" if contract.dialect == "ridges" else f"/srv/{folder.name}"
        task = inspect_ai.Task(
            dataset=[Sample("world", files={f"{workdir}/greeting": "hello, "})],
            solver=contract_solver(contract, workdir=workdir, network="none"),
            scorer=greets(workdir),
            sandbox=(kind, config) if config else kind,
        )
        with tempfile.TemporaryDirectory() as logs:
            [log] = inspect_ai.eval(task, model="mockllm/model", display="none", log_dir=logs)
            assert log.status == "success", log.error.traceback
            [sample] = log.samples
        passed = sample.scores["greets"].value
        results[folder.name] = {
            "passed": passed,
            "said": sample.output.completion,
            **sample.metadata,
        }
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
