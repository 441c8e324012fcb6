"""What 20,000 files in an image add to a clean-room trial, against one bare read of their folder.

    python tests/benchmarks/large_image.py [--files 20000] [--rounds 5]

The agent edits one file. Each round runs two attempts in an image that has only this file, and two
in one that has them all, and then makes the bare calls. Those include the least that can replace a
whole read: the engine's list of changes, or a `find` that looks at each file's change time.
It needs an engine with the test images at DOCKER_HOST.
"""

import argparse
import asyncio
import contextlib
import itertools
import statistics
import subprocess
import sys
import time
from collections import defaultdict

import aiodocker

import agentbench as ab

DOCKERFILE = """
FROM agentbench-test:debian
WORKDIR /repo
RUN python3 -c 'import os; [os.makedirs(f"{{n // 100}}", exist_ok=True) \
    or open(f"{{n // 100}}/{{n}}.py", "w").write(f"value = {{n}}\\n" * 80) for n in range({files})]'
"""
# The edit keeps the file's size and date.
EDIT = "cp -p 0/0.py /tmp/old && sed -i s/value/VALUE/ 0/0.py && touch -r /tmp/old 0/0.py"
IDLE = {"Cmd": ["sleep", "600"], "HostConfig": {"NetworkMode": "none"}}


def build(files):
    image = f"agentbench-test:files-{files}"
    dockerfile = DOCKERFILE.format(files=files).encode()
    command = ["docker", "build", "--quiet", "--network=none", "--tag", image, "-"]
    subprocess.run(command, input=dockerfile, stdout=subprocess.DEVNULL, check=True)
    return image


async def attempts(image):
    """The seconds that a first and a second attempt take, on the clock and in this process."""
    spec = ab.SandboxSpec(image=image, network="none")
    task = ab.Task("t", "", ab.graders.Command("grep -q VALUE 0/0.py"), sandbox=spec)
    agent = ab.ContractLoader().from_command(EDIT)
    moments = [now()]
    run = await ab.evaluate(
        agent,
        [task],
        driver=ab.DockerDriver(),
        store=None,
        attempts=2,
        concurrency=1,
        progress=False,
        on_result=lambda _: moments.append(now()),
    )
    if not all(result.passed for result in run.results):
        sys.exit(f"a trial in {image} did not pass: {run.results}")
    return [less(end, start) for start, end in itertools.pairwise(moments)]


def now():
    return time.perf_counter(), time.process_time()


def less(first, second):
    return first[0] - second[0], first[1] - second[1]


async def get(docker, container, endpoint, **params):
    """Read an answer to its end, and keep none of it but the last piece."""
    url = f"{docker.docker_host}/{docker.api_version}/containers/{container.id}/{endpoint}"
    options = {"headers": {"Accept-Encoding": "identity"}, "read_bufsize": 1 << 19}
    last = b""
    async with docker.session.get(url, params=params, raise_for_status=True, **options) as response:
        async for piece in response.content.iter_any():
            last = piece
    return last


async def look_at_each_file(container):
    process = await container.exec(["find", "/repo", "-cnewer", "/dev/fd"])
    async with process.start() as stream:
        while await stream.read_out():
            pass


async def measure(small, large, rounds):
    times = defaultdict(list)

    async def timed(name, call):
        started = now()
        result = await call
        times[name].append(less(now(), started))
        return result

    await attempts(large)  # This imports what is used, and brings the files into the page cache.
    async with aiodocker.Docker() as docker:

        @contextlib.asynccontextmanager
        async def edited():
            edit = ["sh", "-c", f"{EDIT} && echo edited && exec sleep 600"]
            container = await docker.containers.run({**IDLE, "Image": large, "Cmd": edit})
            try:
                async for _ in container.log(stdout=True, follow=True):
                    break
                yield container
            finally:
                await container.delete(force=True)

        for _ in range(rounds):
            least, whole = await attempts(small), await attempts(large)
            times["added to a first attempt"].append(less(whole[0], least[0]))
            times["added to a second"].append(less(whole[1], least[1]))
            async with edited() as container:
                await timed("one bare read", get(docker, container, "archive", path="/repo"))
                changes = await timed("the list of changes", get(docker, container, "changes"))
            async with edited() as container:
                await timed("a first bare find", look_at_each_file(container))
                await timed("a second bare find", look_at_each_file(container))

    read = statistics.median(seconds for seconds, _ in times["one bare read"])
    print(f"{'':24} {'median':>8} {'in reads':>9} {'caller busy':>12}")
    for name, pairs in times.items():
        seconds, busy = map(statistics.median, zip(*pairs, strict=True))
        print(f"{name:24} {seconds:6.2f} s {seconds / read:9.2f} {busy:10.2f} s")
    print(f"the list of changes {'has' if b'/repo/0/0.py' in changes else 'lacks'} the edit")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    asyncio.run(measure(build(1), build(options.files), options.rounds))


if __name__ == "__main__":
    main()
