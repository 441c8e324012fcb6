"""What a pod has in common with a Docker container: users, limits, images and installs."""

import asyncio
import uuid

import attrs
import pytest

import agentbench as ab
from agentbench.errors import SandboxError
from support.agents import shell, write
from support.kubernetes import REGISTRY, pods
from support.large_images import FORGE, SWAP, ReadLog, both_views
from support.runtimes import real_runtime
from support.sandboxes import BUSYBOX, DEBIAN, docker_cli

DONE = ab.graders.FileExists("done")


def built(*lines, base=BUSYBOX, **spec):
    return ab.SandboxSpec(build={"Dockerfile": "\n".join([f"FROM {base}", *lines])}, **spec)


async def output(sandbox, command, **options):
    result = await sandbox.exec(command, **options)
    assert result.ok, result.describe()
    return result.stdout.decode().strip()


async def test_a_pod_is_limited_and_gets_nothing_of_the_clusters(cluster):
    async with cluster.open(ab.SandboxSpec(cpus=0.5, memory_mb=64, network="none")) as sandbox:
        hog = await sandbox.exec("python3 -c 'b\"x\" * (300 << 20)'")

        assert hog.out_of_memory
        assert not (await sandbox.exec("exit 137")).out_of_memory
        assert await output(sandbox, "cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us") == "50000"
        assert await output(sandbox, "find /run -name token") == ""
        assert await output(sandbox, "grep ^Seccomp: /proc/self/status") == "Seccomp:\t2"
        assert await output(sandbox, "getent hosts $(hostname) | cut -d' ' -f1") == "127.0.0.1"


@pytest.mark.parametrize("image", [DEBIAN, BUSYBOX])
async def test_commands_run_as_any_user(cluster, image):
    who = "echo $(id -u):$(id -g) $HOME >/dev/stdout"

    async with cluster.open(ab.SandboxSpec(image=image, user="1234")) as sandbox:
        accounts = "echo ann:x:70:71::/home/ann:/bin/sh >>/etc/passwd; echo crew:x:72: >>/etc/group"
        await output(sandbox, accounts, user="root")
        await sandbox.upload({"a\\nb/file": "mine"})

        assert await output(sandbox, f"{who}; touch new a*/file") == "1234:0 /home/agent"
        assert not (await sandbox.exec("touch /etc/new")).ok
        assert await sandbox.read_file("a\\nb/file") == b"mine"
        sandbox.env.pop("HOME")
        assert await output(sandbox, who, user="ann") == "70:71 /home/ann"
        assert await output(sandbox, who, user="ann:crew") == "70:72 /home/ann"
        assert (await sandbox.exec("true", user="nobody-here")).exit_code == 126


async def test_a_built_image_is_pushed_and_keeps_its_user_folder_and_entrypoint(cluster):
    spec = built(
        f"RUN echo {uuid.uuid4()} >/new",
        "WORKDIR /src",
        "USER 1234",
        'ENTRYPOINT ["sh", "-c", "id -u >/tmp/entered; exec \\"$@\\"", "sh"]',
        entrypoint=True,
    )
    seen = "echo $(id -u) $PWD $(cat /tmp/entered)"

    async with cluster.open(spec) as sandbox:
        assert await output(sandbox, seen) == "1234 /src 1234"
        [pod] = pods(cluster.namespace)
    pushed = pod["spec"]["containers"][0]["image"]
    docker_cli("rmi", pushed)

    async def from_the_registry_alone():
        spec = ab.SandboxSpec(image=pushed, entrypoint=True)
        async with attrs.evolve(cluster, registry=None).open(spec) as sandbox:
            return await output(sandbox, seen)

    assert pushed.startswith(f"{REGISTRY}/agentbench-build:")
    # Another event loop knows nothing of the build.
    assert await asyncio.to_thread(asyncio.run, from_the_registry_alone()) == "1234 /src 1234"


async def test_an_install_runs_once_and_each_trial_is_graded_in_a_clean_room(cluster):
    install = "sleep 0.6; mv /root /opt; cat /proc/sys/kernel/random/uuid >/opt/id; rm /bin/vi"
    agent = shell("cat /opt/id; [ -e /bin/vi ] || touch done", install=install)
    spec = ab.SandboxSpec(image=BUSYBOX, network="none")
    task = ab.Task("t", "", ab.graders.Command("[ -e done ] && [ ! -e /opt/id ]"), sandbox=spec)

    run = await ab.evaluate(agent, [task], attempts=2, driver=cluster, store=None, progress=False)

    first, second = run.results
    assert first.passed
    assert second.passed
    assert first.stdout == second.stdout


async def test_a_snapshot_that_would_lose_a_volume_is_refused(cluster):
    spec = ab.SandboxSpec(image=BUSYBOX, services={"main": ab.Service(volumes={"/data": "data"})})

    async with cluster.open(spec) as sandbox:
        with pytest.raises(SandboxError, match="volumes"):
            await sandbox.snapshot()


async def test_without_a_registry_a_runtime_is_copied_in(cluster):
    runtime = real_runtime()
    agent = shell(f"{runtime.program('semver')} -i 1.2.3").configure(runtime=runtime)
    task = ab.Task("t", "", sandbox=ab.SandboxSpec(network="none"))

    result = await ab.run_trial(
        agent, task, driver=attrs.evolve(cluster, registry=None), store=None
    )

    assert result.stdout == "1.2.4\n", result


@attrs.frozen
class SmallRuntime:
    """A folder to share, as a runtime is. Pushing a real one takes too long."""

    folder: object
    path = "/opt/shared"
    digest = "small"

    async def files(self, architecture, builder):
        return self

    async def unpacked(self):
        return str(self.folder)


async def test_with_a_registry_a_runtime_is_mounted_from_an_image(cluster, tmp_path):
    write(tmp_path, {"env/tool": "#!/bin/sh\necho ran"})
    (tmp_path / "env/tool").chmod(0o755)
    (tmp_path / "link").symlink_to("/opt/shared/env/tool")
    spec = ab.SandboxSpec(image=BUSYBOX, user="1234", shared=SmallRuntime(tmp_path))

    async with attrs.evolve(cluster, image=BUSYBOX).open(spec) as sandbox:
        assert await output(sandbox, "/opt/shared/link") == "ran"
        assert b"Read-only" in (await sandbox.exec("touch /opt/shared/new", user="0")).stderr


@pytest.mark.parametrize("delay", [0.05, 1])
async def test_a_cancelled_start_leaves_nothing(cluster, delay):
    opening = asyncio.ensure_future(cluster.open(ab.SandboxSpec(platform="linux/riscv64")))
    while not await asyncio.to_thread(pods, cluster.namespace):
        assert not opening.done()
    await asyncio.sleep(delay)

    opening.cancel()

    with pytest.raises(asyncio.CancelledError):
        await opening


async def test_only_the_changes_to_a_large_image_are_read_and_all_are_graded(cluster, docker):
    log = ReadLog(cluster)

    left, graded = await both_views(log, f"{FORGE} && {SWAP}")

    assert graded == left
    assert log.paths.count("/repo") == 1
