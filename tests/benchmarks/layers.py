"""What each layer of a small trial adds to bare Engine API calls.

    python tests/benchmarks/layers.py [--trials 8] [--rounds 21]

Each row does what the one above does, and more. They take turns in short batches, 4 trials at a
time, so that a machine whose speed drifts slows them all alike. It needs an engine with the test
images at DOCKER_HOST.
"""

import argparse
import asyncio
import io
import statistics
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from functools import partial

import aiodocker
from overhead import AT_ONCE, CHECK, WRITE, busy_seconds

import agentbench as ab

IMAGE = "agentbench-test:debian"
DRIVER, SPEC = ab.DockerDriver(image=IMAGE), ab.SandboxSpec(network="none")
with tarfile.open(fileobj=(TAR := io.BytesIO()), mode="w") as tar:
    tar.addfile(tarfile.TarInfo("repo/INSTRUCTION.md"))


async def bare(docker):
    config = {"Image": IMAGE, "Cmd": ["sleep", "600"], "WorkingDir": "/repo"}
    container = await docker.containers.run({**config, "HostConfig": {"NetworkMode": "none"}})
    await container.put_archive("/", TAR.getvalue())
    for command in (WRITE, CHECK):
        process = await container.exec(["sh", "-c", command])
        async with process.start() as stream:
            while await stream.read_out():
                pass
        code = (await process.inspect())["ExitCode"]
    await container.delete(force=True)
    return code == 0


async def in_a_sandbox(*, with_copies):
    async def chunks():
        yield TAR.getvalue()

    async def read_the_folder():
        async for _ in sandbox.backend.get_tar("/repo"):
            pass

    async with DRIVER.open(SPEC) as sandbox:
        if with_copies:
            await read_the_folder()
        await sandbox.backend.put_tar(chunks())
        await sandbox.exec(WRITE)
        if with_copies:
            await read_the_folder()
            await sandbox.backend.put_tar(chunks())  # A trial puts the agent's answer there.
        return (await sandbox.exec(CHECK)).ok


async def batch(trial, count):
    slots = asyncio.Semaphore(AT_ONCE)

    async def one():
        async with slots:
            return await trial()

    return sum(await asyncio.gather(*(one() for _ in range(count))))


async def evaluate(store, grading, count):
    agent, grader = ab.ContractLoader().from_command(WRITE), ab.graders.Command(CHECK)
    tasks = [ab.Task(str(n), "", grader, sandbox=SPEC, grading=grading) for n in range(count)]
    run = await ab.evaluate(
        agent, tasks, driver=DRIVER, store=store, concurrency=AT_ONCE, progress=False
    )
    return sum(result.passed is True for result in run.results)


def clocks():
    return time.perf_counter(), busy_seconds(), time.process_time()


async def measure(trials, rounds, store):
    times = defaultdict(list)
    await evaluate(store, "fresh", 1)  # This imports what is used.
    async with aiodocker.Docker() as docker:
        layers = {
            "bare calls": partial(batch, partial(bare, docker)),
            "through a Sandbox": partial(batch, partial(in_a_sandbox, with_copies=False)),
            "with a trial's copies": partial(batch, partial(in_a_sandbox, with_copies=True)),
            "a trial in place": partial(evaluate, store, "in_place"),
            "with a clean room": partial(evaluate, store, "fresh"),
        }
        for name, run in list(layers.items()) * rounds:
            started = clocks()
            if await run(trials) != trials:
                sys.exit(f"{name}: a trial failed")
            times[name].append([end - start for start, end in zip(started, clocks(), strict=True)])

    print(f"{'ms a trial':24} {'clock':>6} {'/ bare':>7} {'processors':>11} {'caller':>7}")
    for name, rows in times.items():
        columns = zip(*rows, strict=True)
        clock, busy, caller = (statistics.median(each) / trials * 1000 for each in columns)
        pairs = zip(rows, times["bare calls"], strict=True)
        ratio = statistics.median(row[0] / least[0] for row, least in pairs)
        print(f"{name:24} {clock:6.0f} {ratio:7.2f} {busy:11.0f} {caller:7.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as store:
        asyncio.run(measure(options.trials, options.rounds, store))


if __name__ == "__main__":
    main()
