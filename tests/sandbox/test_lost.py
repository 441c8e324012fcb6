"""A sandbox that is gone says whether what ran inside can have been the cause."""

import asyncio
import os
import signal
import tempfile
from pathlib import Path

import pytest

import agentbench as ab
from agentbench.errors import SandboxRemovedError
from support.agents import shell
from support.sandboxes import docker_cli, owned


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in lists for child in file.read_text().split()]


def first_processes(sandbox):
    """The process that this one started for a local sandbox, and its child, the sandbox's PID 1."""
    name = repr(sandbox.backend).encode()
    for parent in children(os.getpid()):
        if name in Path(f"/proc/{parent}/environ").read_bytes():
            return {"its parent": parent, "PID 1": children(parent)[0]}
    raise AssertionError("the sandbox has no first process")


def remove(driver, sandbox):
    if isinstance(driver, ab.DockerDriver):
        docker_cli("rm", "-f", repr(sandbox.backend))
    else:
        os.kill(first_processes(sandbox)["PID 1"], signal.SIGKILL)


@pytest.mark.parametrize("victim", ["PID 1", "its parent"])
async def test_a_local_sandbox_that_is_killed_from_outside_was_removed(local, victim):
    async with local.open(ab.SandboxSpec()) as sandbox:
        scratch = Path(tempfile.gettempdir(), repr(sandbox.backend))
        running = asyncio.ensure_future(sandbox.exec("echo before; touch up; sleep 600"))
        await sandbox.exec("until [ -e up ]; do sleep 0.02; done")
        os.kill(first_processes(sandbox)[victim], signal.SIGKILL)

        with pytest.raises(SandboxRemovedError) as caught:
            await running

    assert caught.value.stdout == b"before\n"
    assert not scratch.exists()


async def test_no_signal_from_inside_ends_or_stops_a_local_sandbox(local):
    async with local.open(ab.SandboxSpec()) as sandbox:
        await sandbox.exec("for signal in $(seq 64); do kill -$signal 1; done", timeout=60)

        assert (await sandbox.exec("true", timeout=60)).ok


async def test_a_first_process_that_dies_of_a_limit_set_inside_is_lost_but_not_removed(local):
    async with local.open(ab.SandboxSpec()) as sandbox:
        # The kernel kills it with SIGKILL when it next uses the processor, as it does to watch.
        command = "for i in $(seq 100); do sleep 600 & done; prlimit --pid 1 --cpu=0:0; wait"
        with pytest.raises(ab.SandboxLostError) as caught:
            await sandbox.exec(command, timeout=120)

    assert not isinstance(caught.value, ab.InfrastructureError)


async def test_a_command_in_a_sandbox_that_is_already_gone_has_no_output(driver):
    async with driver.open(ab.SandboxSpec(network="none")) as sandbox:
        remove(driver, sandbox)

        with pytest.raises(SandboxRemovedError) as caught:
            await sandbox.exec("echo ran")

    assert caught.value.stdout == b""
    assert caught.value.stderr == b""
    if isinstance(driver, ab.DockerDriver):
        assert owned() == []


class Meddling:
    """A user's driver, which has the first sandbox removed just as the agent is to start."""

    def __init__(self, driver):
        self.driver = driver
        self.removed = False

    def check(self, spec):
        return self.driver.check(spec)

    def open(self, spec):
        async def start():
            sandbox = await self.driver.open(spec)
            run = sandbox.exec

            async def meddle(command, **options):
                if "touch done" in str(command) and not self.removed:
                    self.removed = True
                    remove(self.driver, sandbox)
                return await run(command, **options)

            sandbox.exec = meddle
            return sandbox

        return ab.Opening(start)


@pytest.mark.slow
async def test_a_trial_whose_sandbox_goes_before_the_agent_starts_is_tried_again(driver):
    task = ab.Task("t", "", ab.graders.FileExists("done"), sandbox=ab.SandboxSpec(network="none"))

    run = await ab.evaluate(
        shell("touch done"), [task], driver=Meddling(driver), store=None, progress=False
    )

    [result] = run.results
    assert result.passed
    assert [earlier.error.blame for earlier in result.tries] == ["infrastructure"]


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 0.2])
async def test_measuring_a_container_that_closes_meanwhile_ends_in_a_sandbox_error(docker, delay):
    async def keep_measuring(backend):
        while True:
            await backend.footprint()

    async with docker.open(ab.SandboxSpec(network="none")) as sandbox:
        measuring = asyncio.create_task(keep_measuring(sandbox.backend))
        await asyncio.sleep(delay)

    with pytest.raises(ab.SandboxError):
        await measuring
