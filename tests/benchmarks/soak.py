"""Run many small Docker trials through faults of the engine, the store and the caller.

python tests/benchmarks/soak.py [TRIALS] [--seed N]

It starts an engine and an S3 server of its own, so it needs root, and `minio` on PATH. It exits
with 1 unless the run ends as if nothing had happened, but for the containers that it removed.
"""

import argparse
import asyncio
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import agentbench as ab
from support.aws import Minio
from support.sandboxes import BUSYBOX, docker_cli

ENGINE = Path(__file__).parents[2] / ".ci" / "engine"
RUN = "soak"
SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test-access-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_DEFAULT_REGION": "us-east-1",
}
# Every run of the agent prints its container and a number that no other run has.
COMMAND = "echo $(hostname) $(cat /proc/sys/kernel/random/uuid); sleep 0.3; cp /opt/tool answer"
INSTALL = "sleep 1; mkdir -p /opt; echo 42 >/opt/tool"
MEMORY_MB = 64  # Plus the task's number, by which a container shows whose it is.
TRIALS_PER_FAULT = 20
STALL_SECONDS = 600
UNFINISHED = 3


def task(number):
    return ab.Task(
        str(number),
        "Write the answer.",
        ab.graders.Command("grep -qx 42 answer"),
        sandbox=ab.SandboxSpec(image=BUSYBOX, network="none", memory_mb=MEMORY_MB + number),
        grading="in_place" if number % 4 else "fresh",
    )


async def call(trials, url, bucket):
    """The caller: prints the id of each trial that it sees graded."""

    def report(result):
        if result.grade:
            print(result.task_id, flush=True)

    run = await ab.evaluate(
        ab.ContractLoader().from_command(COMMAND, install=INSTALL),
        map(task, range(int(trials))),
        run_id=RUN,
        driver=ab.DockerDriver(image=BUSYBOX),
        store=ab.S3Store(bucket, endpoint_url=url),
        on_result=report,
        progress=False,
    )
    return 0 if all(result.grade for result in run.results) else UNFINISHED


class Soak:
    def __init__(self, folder, trials, seed):
        self.folder, self.trials, self.chance = folder, trials, random.Random(seed)
        self.minio = Minio(folder / "s3")
        self.counts, self.removed = Counter(), {}
        self.caller = None
        self.scratch, self.graded = folder / "scratch", folder / "graded"
        self.scratch.mkdir()
        self.graded.touch()

    def run(self):
        """Gives what is wrong."""
        with ExitStack() as stack:
            # An engine that is killed leaves its folder mounted.
            stack.callback(subprocess.run, ["umount", "-qRl", self.folder / "engine" / "data"])
            stack.callback(self.engine, "stop")
            self.engine("start")
            self.store = stack.enter_context(self.minio).store()
            with self.minio.client("s3") as s3:  # So that no write or deletion goes unseen.
                s3.put_bucket_versioning(
                    Bucket=self.store.bucket, VersioningConfiguration={"Status": "Enabled"}
                )
            before = on_the_engine()
            self.start_caller()
            stack.callback(self.end_caller)
            self.disturb()
            wrong = [*self.check_results(), *self.check_history()]
            wrong += [f"left on the engine: {item}" for item in on_the_engine() - before]
            wrong += [f"left in the store: {u['Key']}" for u in self.minio.open_uploads(self.store)]
        wrong += [f"left on disk: {path}" for path in self.scratch.iterdir()]
        return wrong + list(self.check_processes())

    def check_processes(self):
        """An engine that is killed can lose track of its own helpers, though not of what they ran."""
        for pid, line in processes_of(self.folder).items():
            if line.partition(" ")[0].endswith(("/containerd-shim-runc-v2", "runc")):
                self.counts["helpers that the engine forgot"] += 1
            else:
                yield f"left running: {line}"
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def disturb(self):
        kinds = [self.restart_engine, self.crash_engine, self.stop_store, self.kill_caller]
        kinds += [self.kill_caller_in_an_outage, *[self.remove_container] * 3]
        faults = kinds * max(1, round(self.trials / TRIALS_PER_FAULT / len(kinds)))
        self.chance.shuffle(faults)
        moments = sorted(self.chance.randrange(self.trials * 9 // 10) for _ in faults)
        for moment, fault in zip(moments, faults, strict=True):
            if self.wait_for(moment):
                time.sleep(self.chance.uniform(0, 3))
                print(f"{len(self.reported()):5} graded: {fault.__name__}", flush=True)
                fault()
                self.counts[fault.__name__] += 1
        self.wait_for(float("inf"))

    def wait_for(self, count):
        """Keep the run going until `count` trials are graded. False if it ended first."""
        seen, since = 0, time.monotonic()
        while (code := self.caller.poll()) != 0:
            if code == UNFINISHED:
                self.counts["resumed after giving up"] += 1
                self.start_caller()
            elif code is not None:
                sys.exit(f"the caller failed by itself, with {code}")
            if (now := len(self.reported())) >= count:
                return True
            if now > seen:
                seen, since = now, time.monotonic()
            if time.monotonic() - since > STALL_SECONDS:
                sys.exit(f"the run is stuck at {seen} trials")
            time.sleep(0.1)
        return False

    def reported(self):
        return self.graded.read_text().split()

    def engine(self, action):
        subprocess.run([ENGINE, action, self.folder / "engine"], check=True)

    def start_caller(self):
        arguments = ["--call", str(self.trials), self.minio.url, self.store.bucket]
        with self.graded.open("ab") as graded:
            self.caller = subprocess.Popen(
                [sys.executable, Path(__file__).resolve(), *arguments],
                stdout=graded,
                cwd=self.scratch,
                env=os.environ | {"TMPDIR": str(self.scratch)},
            )

    def end_caller(self):
        self.caller.kill()
        self.caller.wait()

    def kill_caller(self):
        self.end_caller()
        self.start_caller()

    def restart_engine(self):
        self.engine("stop")
        time.sleep(self.chance.uniform(0, 5))
        self.engine("start")

    def crash_engine(self):
        os.kill(int((self.folder / "engine" / "pid").read_text()), signal.SIGKILL)
        time.sleep(self.chance.uniform(1, 5))
        self.engine("start")

    def stop_store(self):
        self.minio.stop()
        time.sleep(self.chance.uniform(2, 20))
        self.minio.start()

    def kill_caller_in_an_outage(self):
        self.minio.stop()
        time.sleep(self.chance.uniform(1, 4))
        self.end_caller()
        self.minio.start()
        self.start_caller()

    def remove_container(self):
        """At most one of a task's: a clean room that is lost twice counts against the work."""
        form = "{{.Config.Hostname}} {{.HostConfig.Memory}}"
        while self.wait_for(0):
            if ids := docker_cli("ps", "-q").split():
                found = docker_cli("inspect", "-f", form, self.chance.choice(ids), check=False)
                name, _, memory = found.partition(" ")
                if found and (owner := str((int(memory) >> 20) - MEMORY_MB)) not in self.removed:
                    self.removed[owner] = name
                    docker_cli("rm", "-f", name, check=False)
                    return
            time.sleep(0.1)

    def check_results(self):
        self.results = asyncio.run(ab.load_run(RUN, store=self.store)).results
        if [result.task_id for result in self.results] != [*map(str, range(self.trials))]:
            yield "the results are not one for each trial"
        yield from (
            f"{i} was graded {n} times" for i, n in Counter(self.reported()).items() if n > 1
        )
        for result in self.results:
            self.counts.update(f"tries given up: {old.error.kind}" for old in result.tries)
            if result.passed and not result.error and result.exit_code == 0:
                self.counts["passed"] += 1
            elif self.was_removed(result):
                self.counts[f"failed as its container was removed: {result.error.kind}"] += 1
            else:
                yield f"{result!r}, exit code {result.exit_code}: {result.error or result.grade}"
        self.counts["started from a snapshot"] = sum(
            "install" not in result.timings for result in self.results
        )

    def was_removed(self, result):
        """A sandbox that goes while its engine is well is the agent's blame, also in grading."""
        name = self.removed.get(result.task_id)
        in_place = task(int(result.task_id)).grading == "in_place"
        # Where the container went as the command started, the engine's words are all the output.
        ran_in = re.match(r"[0-9a-f]{12}", result.stdout)
        return (
            name is not None
            and (ran_in is None or ran_in[0] == name)
            and result.passed is False
            and result.error is not None
            and result.error.kind in ("sandbox_lost", *["no_verdict"] * in_place)
        )

    def history(self, name):
        """Each version of a record that the store ever held, with `None` for a deletion."""
        with self.minio.client("s3") as s3:
            for page in s3.get_paginator("list_object_versions").paginate(Bucket=self.store.bucket):
                for version in page.get("Versions", []) + page.get("DeleteMarkers", []):
                    if (key := version["Key"]).endswith(f"/_trial/{name}"):
                        where = {"Bucket": self.store.bucket, "VersionId": version["VersionId"]}
                        body = (
                            s3.get_object(Key=key, **where)["Body"] if "Size" in version else None
                        )
                        yield key.split("/")[2], body and json.load(body)

    def check_history(self):
        outcomes, verdicts = defaultdict(set), defaultdict(set)
        for task_id, record in self.history("outcome.json"):
            outcomes[task_id].add(record and record["stdout"])
        for task_id, record in self.history("result.json"):
            if record and record.get("grade"):
                verdicts[task_id].add(json.dumps(record))
        for result in self.results:
            if outcomes[result.task_id] != {result.stdout}:
                yield f"{result!r} is not of its one stored outcome: {outcomes[result.task_id]}"
            if len(verdicts[result.task_id]) != 1:
                yield f"{result!r} was stored with {len(verdicts[result.task_id])} grades"


def on_the_engine():
    listings = {"container": "-aq", "image": "-aq", "volume": "-q"}
    return {
        f"{kind} {name}"
        for kind, flags in listings.items()
        for name in docker_cli(kind, "ls", flags).split()
    }


def processes_of(folder):
    """The command lines of what the callers and the engine started, and of their children."""
    ours, every = set(), {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            every[int(process.name)] = parent, (process / "cmdline").read_text().replace("\0", " ")
            if os.fsencode(folder) in (process / "environ").read_bytes():  # In `DOCKER_HOST`.
                ours.add(int(process.name))
    return {pid: line for pid, (parent, line) in every.items() if line and ours & {pid, parent}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options, started = parser.parse_args(), time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with tempfile.TemporaryDirectory(prefix="soak-", ignore_cleanup_errors=True) as folder:
        os.environ.update(SETTINGS, DOCKER_HOST=f"unix://{folder}/engine/docker.sock")
        soak = Soak(Path(folder), options.trials, options.seed)
        wrong = soak.run()
    print(f"{options.trials} trials, seed {options.seed}, {time.monotonic() - started:.0f} s")
    for name, count in sorted(soak.counts.items()):
        print(f"{count:5} {name.replace('_', ' ')}")
    print(*wrong, f"{len(wrong)} things are wrong", sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(asyncio.run(call(*sys.argv[2:])) if sys.argv[1:2] == ["--call"] else main())
