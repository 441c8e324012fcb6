"""Run many small Docker trials through faults of the engine, the machine, the store and the caller.

python tests/benchmarks/soak.py [TRIALS] [--seed N]

It starts an engine and an S3 server of its own, so it needs root, and `minio` on PATH. It exits
with 1 unless every trial ends with the verdict that it would have had undisturbed.
"""

import argparse
import asyncio
import json
import logging
import os
import random
import resource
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
# Every run of the agent prints a number that no other run has, and then does as it is told.
COMMAND = "cat /proc/sys/kernel/random/uuid; set -e; . ./INSTRUCTION.md"
INSTALL = "sleep 1; mkdir -p /opt; echo 42 >/opt/tool"
BUILD = "dd if=/dev/zero of=/tmp/build bs=1M count=2 2>/dev/null"  # It fails on a full disk.
WORK = f"sleep 0.3; {BUILD}; cp /opt/tool answer; echo done"
CHANGE_THE_SYSTEM = "cp /opt/tool /etc/answer; sleep 600 >/dev/null 2>&1 &"
FILL_THE_DISK = "timeout 5 sh -c 'while :; do cat /dev/zero >>/tmp/hog; done' 2>/dev/null"
ENGINE_DISK, CALLERS_DISK = "1500m", "64m"  # Each is a tmpfs.
DESCRIPTORS = 128
TRIALS_PER_FAULT = 14
STALL_SECONDS = 600
UNFINISHED = 3
LOOP_LOG = "asyncio.log"  # It gets the errors of tasks that nothing waited for.


def is_wrong(number):
    return number % 7 == 3


def is_a_hog(number):
    return number % 100 == 50


def task(number):
    """Three in four are graded in place, by a file outside the working folder and by a process."""
    script, check, grading = WORK, f"{BUILD} && grep -qx 42 answer", "fresh"
    if number % 4:
        script = f"{CHANGE_THE_SYSTEM}\n{script}"
        check += " && grep -qx 42 /etc/answer && pidof sleep"
        grading = "in_place"
    if is_wrong(number):
        script += "; echo 41 >answer"
    if is_a_hog(number):
        script = FILL_THE_DISK
    grader = ab.graders.AllOf(ab.graders.Command(check), ab.graders.Answer("done"))
    spec = ab.SandboxSpec(image=BUSYBOX, network="none")
    return ab.Task(str(number), script, grader, sandbox=spec, grading=grading)


async def call(trials, url, bucket):
    """The caller: prints the id of each trial that it sees graded."""

    def report(result):
        if result.grade:
            print(result.task_id, flush=True)

    logging.getLogger("asyncio").addHandler(logging.FileHandler(Path("..", LOOP_LOG)))
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, hard_limit))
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
        self.counts, self.damaged = Counter(), set()
        self.caller = None
        self.scratch, self.graded = folder / "scratch", folder / "graded"
        self.engine_disk = folder / "engine" / "data"
        self.graded.touch()

    def run(self):
        """Gives what is wrong."""
        with ExitStack() as stack:
            for disk, size in ((self.engine_disk, ENGINE_DISK), (self.scratch, CALLERS_DISK)):
                disk.mkdir(parents=True)
                subprocess.run(["mount", "-t", "tmpfs", f"-osize={size}", "none", disk], check=True)
                # Recursively, because an engine that is killed leaves mounts there.
                stack.callback(subprocess.run, ["umount", "-qRl", disk])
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
        if logged := (self.folder / LOOP_LOG).read_text():
            wrong.append(f"the caller's event loop logged:\n{logged}")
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
        kinds += [self.fill_engines_disk, self.fill_callers_disk, self.take_descriptors]
        kinds += [self.flip_bits]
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
        while self.wait_for(0):
            if ids := docker_cli("ps", "-q").split():
                docker_cli("rm", "-f", self.chance.choice(ids), check=False)
                return
            time.sleep(0.1)

    def fill_engines_disk(self):
        self.fill(self.engine_disk)

    def fill_callers_disk(self):
        self.fill(self.scratch)

    def fill(self, disk):
        """For some seconds, take whatever comes free."""
        end = time.monotonic() + self.chance.uniform(2, 10)
        with tempfile.TemporaryFile(dir=disk, buffering=0) as filler:
            while time.monotonic() < end:
                try:
                    filler.write(bytes(1 << 20))
                except OSError:
                    time.sleep(0.01)

    def take_descriptors(self):
        """For some seconds, lower the caller's limit to about what it has open."""
        count = len(self.reported())
        if not self.wait_for(count + 1):  # By then the caller has set its own limit.
            return
        pid, which = self.caller.pid, resource.RLIMIT_NOFILE
        with suppress(ProcessLookupError, FileNotFoundError):
            usual, hard_limit = resource.prlimit(pid, which)
            low = len(os.listdir(f"/proc/{pid}/fd")) + self.chance.randint(-4, 4)
            resource.prlimit(pid, which, (low, hard_limit))
            time.sleep(self.chance.uniform(1, 6))
            resource.prlimit(pid, which, (usual, hard_limit))

    def flip_bits(self):
        """Flip one bit in each of a few finished trials, in a file that a resume reads."""
        self.end_caller()
        whole = sorted({*self.reported()} - self.damaged)
        with self.minio.client("s3") as s3:
            for name in ("result.json", "outcome.json", "changes.tar.gz", "stdout.log"):
                if not whole:
                    break
                task_id = whole.pop(self.chance.randrange(len(whole)))
                self.damaged.add(task_id)
                bucket, folder = self.store.bucket, f"benchmarks/{RUN}/{task_id}/_trial"
                key = f"{folder}/{name}"
                data = bytearray(s3.get_object(Bucket=bucket, Key=key)["Body"].read())
                data[self.chance.randrange(len(data))] ^= 1 << self.chance.randrange(8)
                # As if the caller had stopped before it wrote the result.
                s3.delete_object(Bucket=bucket, Key=f"{folder}/result.json")
                s3.put_object(Bucket=bucket, Key=key, Body=bytes(data))
                self.counts["files with a flipped bit"] += 1
        self.start_caller()

    def check_results(self):
        self.results = asyncio.run(ab.load_run(RUN, store=self.store)).results
        if [result.task_id for result in self.results] != [*map(str, range(self.trials))]:
            yield "the results are not one for each trial"
        for task_id, times in Counter(self.reported()).items():
            if times > 1 + (task_id in self.damaged):
                yield f"{task_id} was graded {times} times"
        for result in self.results:
            self.counts.update(f"tries given up: {old.error.kind}" for old in result.tries)
            number = int(result.task_id)
            if is_a_hog(number):
                kind, is_right = "failed, as a hog should", result.passed is False
            else:
                kind = "failed, as a wrong answer should" if is_wrong(number) else "passed"
                ran_undisturbed = result.exit_code == 0 and result.error is None
                is_right = ran_undisturbed and result.passed is (not is_wrong(number))
            if is_right:
                self.counts[kind] += 1
            else:
                yield f"{result!r}: {result.error or result.grade} {result.warnings} {result.stderr}"
        self.counts["started from a snapshot"] = sum(
            "install" not in result.timings for result in self.results
        )

    def history(self, name):
        """Each version of a record that the store held of an undamaged trial, or `None` for a deletion."""
        with self.minio.client("s3") as s3:
            for page in s3.get_paginator("list_object_versions").paginate(Bucket=self.store.bucket):
                for version in page.get("Versions", []) + page.get("DeleteMarkers", []):
                    key = version["Key"]
                    if key.endswith(f"/_trial/{name}") and key.split("/")[2] not in self.damaged:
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
            if result.task_id in self.damaged:
                continue
            # Only a failure that a shortage may have caused lets an agent that has ended run again.
            was_short = any(old.error.kind == "machine" for old in result.tries)
            if outcomes[result.task_id] != {result.stdout} and not was_short:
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
