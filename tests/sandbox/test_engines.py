"""The engines beside the usual one: a current Docker and Podman, rootless or not, and gVisor.

CI starts those in `KINDS`. To try others of .ci/other-engine, list them in AGENTBENCH_TEST_KINDS.
"""

import asyncio
import os
import subprocess
import sys
import uuid

import anyio
import attrs
import pytest

import agentbench as ab
from agentbench.testing import DriverConformance
from support import unavailable
from support.agents import shell
from support.engines import other_engine
from support.large_images import FORGE, SWAP, ReadLog, both_views
from support.network import Server, hello
from support.runtimes import real_runtime
from support.sandboxes import BUSYBOX, DEBIAN, docker_cli, owned
from support.services import job, page, web

KINDS = os.environ.get("AGENTBENCH_TEST_KINDS", "docker podman4-rootless podman5-rootless").split()
OFFLINE = ab.SandboxSpec(network="none")


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def driver(kind, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", other_engine(kind))
    return ab.DockerDriver(image=BUSYBOX, gate_image=DEBIAN)


class TestConformance(DriverConformance):
    pass


async def trial(driver, agent, grader="true", **spec):
    spec = ab.SandboxSpec(network="none", **spec)
    task = ab.Task("t", "", ab.graders.Command(grader), workspace={"old": "1"}, sandbox=spec)
    return await ab.run_trial(agent, task, driver=driver, store=None)


@pytest.mark.parametrize("image", [BUSYBOX, DEBIAN])
async def test_all_of_a_users_work_reaches_the_clean_room(driver, image):
    """Podman's own way to copy a folder leaves out some names, and takes others for patterns."""
    work = "echo 2 >>old; mkdir dev sys; touch dev/a sys/b proc '[a]*'; ln -s /etc link"
    check = "ls dev/a sys/b proc '[a]*' && grep 2 old && [ -L link ] && echo 3 >>old"

    result = await trial(driver, shell(work), check, image=image, user="1234", workdir="/w[1]*")

    assert result.error is None
    assert result.passed is True
    assert owned() == []


async def test_a_copy_that_fails_halfway_is_not_taken_for_whole(driver, kind, tmp_path):
    async with driver.open(attrs.evolve(OFFLINE, image=DEBIAN)) as sandbox:
        await sandbox.upload({"a": "1", "b": "2"})
        halfway = "#!/bin/sh\n/bin/real -cf - /repo/a 2>&-; echo it broke >&2; exit 1\n"
        await sandbox.exec("mv /bin/tar /bin/real; cat >/bin/tar; chmod +x /bin/tar", stdin=halfway)

        if kind.startswith("podman"):
            with pytest.raises(ab.SandboxError, match=r"tar could not read /repo: it broke"):
                await sandbox.download(".", tmp_path)
        else:  # Docker needs no program of the image's.
            await sandbox.download(".", tmp_path)
            assert sorted(os.listdir(tmp_path)) == ["a", "b"]


@pytest.mark.parametrize("first", ["open", "none"])
async def test_the_network_changes_while_a_sandbox_runs(driver, first):
    server = await Server(hello).start()
    listed = f"localhost:{server.port}"
    interfaces = "tail -n +3 /proc/net/dev | cut -d: -f1"

    async with driver.open(ab.SandboxSpec(network=first)) as sandbox:
        for network in ("open", "none", "open", ["localhost"]):
            origin = await sandbox.set_network(network, gateway_port=server.port)

            assert await page(sandbox, origin.removeprefix("http://")) == "hello"
            assert await page(sandbox, listed) == ("hello" if network == ["localhost"] else None)
            if network != "open":
                assert b"eth" not in (await sandbox.exec(interfaces)).stdout
            elif first == "open":
                assert b"eth" in (await sandbox.exec(interfaces)).stdout
        assert (await sandbox.exec("hostname -i")).ok
    await server.aclose()

    assert owned() == []


async def test_look_ups_reach_the_gate_from_an_image_with_no_resolv_conf(driver):
    async with driver.open(ab.SandboxSpec(network=["allowed.test"])) as sandbox:
        assert await page(sandbox, "other.test") is None
        assert sandbox.refused_hosts == ("other.test",)


async def test_a_runtime_is_mounted(driver):
    runtime = real_runtime()
    agent = shell(f"{runtime.program('semver')} -i 1.2.3; grep -c {runtime.path} /proc/mounts")

    result = await trial(driver, agent.configure(runtime=runtime), image=DEBIAN, user="1234")

    assert result.error is None
    assert result.stdout == "1.2.4\n1\n"


async def test_a_dockerfile_is_built_and_a_failure_has_its_log(driver):
    start = f"FROM {BUSYBOX}\nUSER 1234\nWORKDIR /app\nRUN echo {uuid.uuid4().hex} >/tmp/built\n"
    spec = ab.SandboxSpec(build={"Dockerfile": start}, network="none", as_built=True)
    failing = attrs.evolve(spec, build={"Dockerfile": f"{start}RUN echo $((6 * 7)) failed; exit 3"})

    async with driver.open(spec) as sandbox:
        found = await sandbox.exec("stat -c %u .; pwd; ls /tmp/built")
    with pytest.raises(ab.ImageError, match="42 failed"):
        await driver.open(failing)

    assert found.stdout == b"1234\n/app\n/tmp/built\n"


async def test_a_heredoc_is_built_or_refused(driver, kind):
    dockerfile = f"FROM {BUSYBOX}\nRUN <<END\necho one >/out\necho two >>/out\nEND\n"
    spec = attrs.evolve(OFFLINE, build={"Dockerfile": dockerfile})

    if kind.startswith("podman4"):
        with pytest.raises(ab.ImageError, match="Dockerfile:2: a heredoc in RUN needs Podman 5"):
            await driver.open(spec)
    else:
        async with driver.open(spec) as sandbox:
            assert await sandbox.read_file("/out") == b"one\ntwo\n"


async def test_services_reach_each_other_and_share_a_volume(driver):
    services = {
        "site": web(volumes={"/site/shared": "data"}),
        "writer": job("echo written >/data/file; sleep 600", volumes={"/data": "data"}),
    }

    async with driver.open(attrs.evolve(OFFLINE, services=services)) as sandbox:
        await sandbox.services["writer"].exec("until [ -s /data/file ]; do sleep 0.1; done")
        assert await page(sandbox, "site/shared/file") == "written\n"

    assert owned() == []


async def test_a_removed_container_is_the_infrastructures_fault(driver):
    async with driver.open(OFFLINE) as sandbox:
        running = asyncio.ensure_future(sandbox.exec("touch up; sleep 600"))
        await sandbox.exec("until [ -e up ]; do sleep 0.05; done")
        await asyncio.to_thread(docker_cli, "rm", "-f", repr(sandbox.backend))

        with pytest.raises(ab.SandboxLostError) as caught:
            await running

    assert isinstance(caught.value, ab.InfrastructureError)


OWNER = f"""
import asyncio, agentbench as ab

async def main():
    driver = ab.DockerDriver(image={BUSYBOX!r}, gate_image={DEBIAN!r})
    sandbox = await driver.open(ab.SandboxSpec(network=["a.test"]))
    print("up", flush=True)
    await sandbox.exec("sleep 600")

asyncio.run(main())
"""


async def test_a_killed_callers_containers_end_and_the_next_caller_finds_none(driver):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        try:
            assert owner.stdout.readline() == b"up\n"
            containers = owned(pid=owner.pid)
        finally:
            owner.kill()

    assert len(containers) == 2  # The sandbox and its gate.
    with anyio.fail_after(120):
        while set(containers) & set(docker_cli("ps", "-q", "--no-trunc").split()):
            await anyio.sleep(0.2)
    async with driver.open(OFFLINE):
        assert owned(pid=owner.pid) == []


async def test_a_limit_is_enforced_or_refused(driver, kind):
    hog = shell("python3 -c 'b\"x\" * (300 << 20)'")
    service = ab.Service(image=BUSYBOX, memory_mb=64)

    if not kind.endswith("-rootless"):
        assert (await trial(driver, hog, image=DEBIAN, memory_mb=64)).ending == "out_of_memory"
        return
    # These engines run without systemd, so they have no cgroups on any machine.
    with pytest.raises(ab.UnsupportedTaskError, match=r"memory_mb is set.*would not enforce it"):
        await trial(driver, hog, memory_mb=64)
    with pytest.raises(ab.SandboxError, match=r"cpus is set.*would not enforce it"):
        await driver.open(ab.SandboxSpec(cpus=1))
    with pytest.raises(ab.SandboxError, match="the service db: memory_mb is set"):
        await driver.open(ab.SandboxSpec(services={"db": service}))


async def test_gvisor_is_refused():
    driver = ab.DockerDriver(image=BUSYBOX, url=other_engine("gvisor"))

    with pytest.raises(ab.UnsupportedTaskError, match="runtime 'safe' is gVisor"):
        await trial(driver, shell("true"))
    with pytest.raises(ab.SandboxError, match="runtime 'safe' is gVisor"):
        await driver.open(OFFLINE)


async def test_a_runtime_whose_files_the_engine_cannot_see_gives_no_score():
    driver = ab.DockerDriver(image=BUSYBOX, url=other_engine("gvisor-wrapped"))

    result = await trial(driver, shell("touch done"), "test -e done")

    assert result.passed is None
    assert result.error.blame == "setup", result.error.message
    assert "cannot see the files that are written under its runtime" in result.error.message


# In a /run of its own, this makes each socket that is given, and prints the one that is tried.
FINDING = """
import asyncio, os, socket, sys, agentbench as ab

for path in sys.argv[1:]:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    socket.socket(socket.AF_UNIX).bind(path)

async def main():
    try:
        await ab.DockerDriver().open(ab.SandboxSpec())
    except ab.EngineError as error:
        print(error)

asyncio.run(main())
"""
SOCKETS = [
    "/var/run/docker.sock",
    "/run/user/7/docker.sock",
    "/run/user/7/podman/podman.sock",
    "/run/podman/podman.sock",
]


@pytest.mark.parametrize("first", range(len(SOCKETS) + 1))
def test_the_first_of_the_usual_sockets_is_found(first, tmp_path):
    private = ["unshare", "--mount", "--net", "sh", "-c", 'mount -t tmpfs tmpfs /run && exec "$@"']
    if subprocess.run([*private, "sh", "true"], capture_output=True).returncode:
        unavailable("a mount namespace needs root")
    env = {name: value for name, value in os.environ.items() if not name.startswith("DOCKER_")}
    env |= {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": "/run/user/7"}

    command = [*private, "sh", sys.executable, "-c", FINDING, *SOCKETS[first:]]
    error = subprocess.check_output(command, env=env, text=True)

    assert [*SOCKETS, "no Docker engine was found"][first] in error


async def test_only_the_changes_to_a_large_image_are_read_and_all_are_graded(driver):
    log = ReadLog(driver)

    left, graded = await both_views(log, f"{FORGE} && {SWAP}")

    assert graded == left
    assert log.paths.count("/repo") == 1
