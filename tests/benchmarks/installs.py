"""One real agent on 12 different images: installed once, against installed in each.

    python tests/benchmarks/installs.py [--agent codex] [--images 12] [--concurrency 4]

It needs `npm`, and an engine with the test images at DOCKER_HOST. This process must reach
conda-forge, PyPI, npm and Debian's mirror, and the sandboxes reach them through it. The images have
no Node, so the install in each gets that from Debian and then the agent from npm. The agent fixes a
bug as a scripted model tells it to.
"""

import argparse
import asyncio
import json
import logging
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs

import agentbench as ab
from agentbench.contracts.runtimes.mirrors import read_mirrors
from agentbench.testing import ScriptedModel

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import real_agents

IMAGE = "agentbench-test:debian"
DRIVER = ab.DockerDriver(image=IMAGE)
INSTALL = """\
set -e
[ ! -s trusted.pem ] || export NODE_EXTRA_CA_CERTS="$PWD/trusted.pem"
apt-get update -qq
apt-get install -y -qq --no-install-recommends npm
npm install --global --userconfig npmrc --prefix {prefix} {packages}
"""


class BuildCounter(logging.Handler):
    builds = 0

    def emit(self, record):
        self.builds += record.getMessage().startswith("building the runtime")


async def tasks_on_their_own_images(count):
    tasks = []
    for number in range(count):
        build = {"Dockerfile": f"FROM {IMAGE}\nRUN echo {number} >/etc/number\n"}
        spec = ab.SandboxSpec(build=build, network="none")
        async with DRIVER.open(spec):  # The images are built before any clock starts.
            tasks.append(attrs.evolve(real_agents.leap(), id=f"t{number}", sandbox=spec))
    return tasks


async def package_hosts():
    """They must be allowed by name, as a wildcard would not admit a mirror at a private address."""
    async with DRIVER.open(ab.SandboxSpec(network="none")) as sandbox:
        sources = await sandbox.exec("cat /etc/apt/sources.list")
    registry = subprocess.check_output(["npm", "config", "get", "registry"])
    return re.findall(r"://([^/]+)", (sources.stdout + registry).decode())


async def installed_in_each(agent):
    mirrors = read_mirrors()
    return attrs.evolve(agent, runtime=None).configure(
        bundle={"npmrc": mirrors.for_the_builder()["npmrc"], "trusted.pem": mirrors.certificates},
        install=INSTALL.format(prefix=ab.Runtime.path, packages=" ".join(agent.runtime.npm)),
        install_network=[*await package_hosts(), *mirrors.allowlist()],
    )


async def seconds_for_a_run(name, agent, tasks, concurrency):
    fix, done = real_agents.fixing(name)

    def reply(request):
        return done if real_agents.told(request, real_agents.FIXED.strip()) else fix

    async with ScriptedModel(reply) as model:
        options = {"gateway": real_agents.gateway_to(model, "m"), "concurrency": concurrency}
        started = time.perf_counter()
        run = await ab.evaluate(agent, tasks, driver=DRIVER, store=None, progress=False, **options)
        seconds = time.perf_counter() - started
    for result in run.results:
        assert result.passed, (result.error, result.stderr)
    return seconds


async def seconds_added(name, tasks):
    """What a trial takes with the agent, beyond one with `true`. The agent only gives its version."""
    agent = getattr(ab.agents, name)(model="m", args=["--version"]).configure(network="none")
    nothing = ab.ContractLoader().from_command("true")
    secrets = dict.fromkeys(agent.secret_names, "a-dummy-key")

    async def timed(contract, task):
        started = time.perf_counter()
        result = await ab.run_trial(contract, task, driver=DRIVER, store=None, secrets=secrets)
        assert result.exit_code == 0, (result.error, result.stderr)
        return time.perf_counter() - started

    ungraded = [attrs.evolve(task, grader=None) for task in tasks]
    return [await timed(agent, task) - await timed(nothing, task) for task in ungraded]


async def measure(name, images, concurrency):
    counter, logger = BuildCounter(), logging.getLogger("agentbench")
    logger.addHandler(counter)
    logger.setLevel(logging.INFO)
    agent = getattr(ab.agents, name)(model="m")
    tasks = await tasks_on_their_own_images(images)

    cold = await seconds_for_a_run(name, agent, tasks, concurrency)
    warm = await seconds_for_a_run(name, agent, tasks, concurrency)
    added = await seconds_added(name, tasks)
    print(f"{agent.name} {agent.version} on {images} images: {counter.builds} install")
    print(f"it adds {statistics.median(added):.2f} s to a trial, and at most {max(added):.2f} s")
    each = await seconds_for_a_run(name, await installed_in_each(agent), tasks, concurrency)
    print(f"installed in each image: {each:.1f} s")
    print(f"installed once, with an empty cache: {cold:.1f} s, {each / cold:.1f} times as fast")
    print(f"with a warm cache: {warm:.1f} s, {each / warm:.1f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", default="codex", choices=["codex", "claude_code"])
    parser.add_argument("--images", type=int, default=12)
    parser.add_argument("--concurrency", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["AGENTBENCH_CACHE"] = cache
        try:
            asyncio.run(measure(options.agent, options.images, options.concurrency))
        finally:
            for manifest in Path(cache).glob("runtimes/*/manifest.json"):
                volume = f"agentbench-runtime-{json.loads(manifest.read_text())['sha256'][:24]}"
                subprocess.run(["docker", "volume", "rm", volume], capture_output=True)


if __name__ == "__main__":
    main()
