"""The same small trials through bare Engine API calls, Inspect AI, Harbor and agentbench.

    python tests/benchmarks/overhead.py [--trials 64] [--rounds 3] [--only NAME...] [--steps]

Each trial writes one file and checks it, 4 at a time, with no network. Each contender runs in a
process of its own with no route out, and its time leaves out its imports. It needs root, an engine
of Docker 24 or newer with the test images at DOCKER_HOST, a `docker` command with the Compose
plug-in, and `harbor` on PATH. With --steps it also says what a trial's time goes on.
"""

import argparse
import asyncio
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

IMAGE, AT_ONCE = "agentbench-test:overhead", 4
# Without this, the peers wait out Docker's grace period each time they stop a container.
DOCKERFILE = "FROM agentbench-test:debian\nWORKDIR /app\nSTOPSIGNAL SIGKILL\n"
WRITE, CHECK = "echo hello >out.txt", "grep -qx hello out.txt"
QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
STEPS = Counter()  # Seconds, over all trials.
# Stands before `docker` on PATH, and notes how long each of the peers' calls takes.
SHIM = """#!/bin/bash
began=$EPOCHREALTIME; {docker} "$@"; code=$?
for word; do case $word in up | down | stop | exec | cp | ps) verb=$word; break ;; esac; done
echo "${{verb:-other}} $began $EPOCHREALTIME" >>{log}; exit $code
"""


async def step(name, call):
    started = time.perf_counter()
    result = await call
    STEPS[name] += time.perf_counter() - started
    return result


def bare(trials):
    import aiodocker

    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo("INSTRUCTION.md"))

    async def execute(container, command):
        process = await container.exec(["sh", "-c", command])
        async with process.start() as stream:
            while await stream.read_out():
                pass
        return (await process.inspect())["ExitCode"] == 0

    async def one(docker, slots):
        config = {"Image": IMAGE, "Cmd": ["sleep", "600"], "HostConfig": {"NetworkMode": "none"}}
        async with slots:
            container = await step("start", docker.containers.run(config))
            await step("copy", container.put_archive("/app", buffer.getvalue()))
            await step("exec", execute(container, WRITE))
            passed = await step("exec", execute(container, CHECK))
            await step("remove", container.delete(force=True))
        return passed

    async def every():
        slots = asyncio.Semaphore(AT_ONCE)
        async with aiodocker.Docker() as docker:
            return sum(await asyncio.gather(*(one(docker, slots) for _ in range(trials))))

    return timed(lambda: asyncio.run(every()))


def inspect(trials):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import Score, mean, scorer
    from inspect_ai.solver import solver
    from inspect_ai.util import sandbox

    @solver
    def write():
        async def solve(state, generate):
            await sandbox().exec(["sh", "-c", WRITE])
            return state

        return solve

    @scorer(metrics=[mean()])
    def check():
        async def score(state, target):
            return Score(value=int((await sandbox().exec(["sh", "-c", CHECK])).success))

        return score

    service = {"image": IMAGE, "x-local": True, "command": "sleep 600", "network_mode": "none"}
    Path("compose.yaml").write_text(json.dumps({"services": {"default": service}}))
    samples = [Sample(input="Write the file.") for _ in range(trials)]
    task = inspect_ai.Task(
        samples, solver=write(), scorer=check(), sandbox=("docker", "compose.yaml")
    )
    limits = {"max_samples": AT_ONCE, "max_sandboxes": AT_ONCE, "max_subprocesses": AT_ONCE}

    def run():
        [log] = inspect_ai.eval(
            task, model="mockllm/model", display="none", log_realtime=False, **limits
        )
        return sum(sample.scores["check"].value for sample in log.samples)

    return timed(run)


def harbor(trials):
    files = {
        "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\n',
        "instruction.md": "Write the file.",
        "environment/docker-compose.yaml": "services: {main: {network_mode: none}}",
        "solution/solve.sh": f"#!/bin/sh\n{WRITE}\n",
        "tests/test.sh": f"#!/bin/sh\n{CHECK}; echo $((! $?)) >/logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (path := Path("task", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    # With --no-delete it keeps the image, and still removes each container.
    options = f"-p task -a oracle -o jobs --job-name job -n {AT_ONCE} -k {trials} -y -q --no-delete"
    timed(lambda: subprocess.check_call(["harbor", "run", *options.split()], stdout=sys.stderr))
    job = json.loads(Path("jobs/job/result.json").read_text())
    start, end = (datetime.fromisoformat(job[key]) for key in ("started_at", "finished_at"))
    rewards = [path.read_text() for path in Path("jobs/job").glob("*/verifier/reward.txt")]
    return (end - start).total_seconds(), rewards.count("1\n")


def ours(trials, image, grading):
    import aiodocker  # noqa: F401

    import agentbench as ab

    evaluate = ab.evaluate  # A name's module is imported on its first use.
    driver = ab.DockerDriver(image=image) if image else ab.LocalDriver()
    agent, spec = ab.ContractLoader().from_command(WRITE), ab.SandboxSpec(network="none")
    tasks = [
        ab.Task(str(n), "Write the file.", ab.graders.Command(CHECK), sandbox=spec, grading=grading)
        for n in range(trials)
    ]

    def run():
        done = asyncio.run(
            evaluate(agent, tasks, driver=driver, concurrency=AT_ONCE, progress=False)
        )
        for result in done.results:
            STEPS.update(result.timings)
        return sum(result.passed is True for result in done.results)

    return timed(run)


def timed(run):
    started, busy = time.perf_counter(), busy_seconds()
    passed = run()
    STEPS["processors busy"] = busy_seconds() - busy
    return time.perf_counter() - started, passed


CONTENDERS = {
    "bare": bare,
    "inspect": inspect,
    "harbor": harbor,
    "docker-in-place": lambda trials: ours(trials, IMAGE, "in_place"),
    "docker-clean-room": lambda trials: ours(trials, IMAGE, "fresh"),
    "local-clean-room": lambda trials: ours(trials, None, "fresh"),
}


def busy_seconds():
    """The processor time that the whole machine has used."""
    user, nice, system, _, _, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft) / os.sysconf("SC_CLK_TCK")


def child(name, trials, with_steps):
    (log := Path("calls").resolve()).touch()
    if with_steps:
        (shim := Path("bin/docker").resolve()).parent.mkdir()
        shim.write_text(SHIM.format(docker=shutil.which("docker"), log=log))
        shim.chmod(0o755)
        os.environ["PATH"] = f"{shim.parent}:{os.environ['PATH']}"
    seconds, passed = CONTENDERS[name](trials)
    calls = [line.split() for line in log.read_text().splitlines()]
    for verb, began, ended in calls:
        STEPS[f"docker {verb}"] += float(ended) - float(began)
    if with_steps:
        each = ", ".join(f"{key} {total / trials * 1000:.0f}" for key, total in STEPS.most_common())
        print(f"{name}, ms a trial: {each}; {len(calls) / trials:.1f} calls", file=sys.stderr)
    print(json.dumps([seconds, passed]))


def measure(name, trials):
    with tempfile.TemporaryDirectory() as folder:
        command = ["unshare", "--net", sys.executable, Path(__file__).resolve(), "--child", name]
        output = subprocess.check_output(
            [*command, *sys.argv[1:]], cwd=folder, env=os.environ | QUIET
        )
    seconds, passed = json.loads(output.splitlines()[-1])
    if passed != trials:
        sys.exit(f"{name} passed {passed} of {trials} trials")
    print(f"{name}: {seconds:.1f} s", file=sys.stderr, flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--steps", action="store_true")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        child(options.child, options.trials, options.steps)
        return
    subprocess.run(["docker", "build", "-qt", IMAGE, "-"], input=DOCKERFILE.encode(), check=True)
    rounds = [
        [measure(name, options.trials) for name in options.only] for _ in range(options.rounds)
    ]
    medians = dict(
        zip(options.only, map(statistics.median, zip(*rounds, strict=True)), strict=True)
    )
    print(f"{'':18} {'median':>8} {'trials/s':>9} {'time / bare':>12} {'rate / Inspect':>15}")
    for name, seconds in medians.items():
        to_bare, to_inspect = (medians.get(peer, float("nan")) for peer in ("bare", "inspect"))
        print(
            f"{name:18} {seconds:6.1f} s {options.trials / seconds:9.2f}"
            f" {seconds / to_bare:12.2f} {to_inspect / seconds:15.2f}"
        )


if __name__ == "__main__":
    main()
