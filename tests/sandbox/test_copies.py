"""Our copies of a sandbox's files: their limits, their disk, and whose fault it is if none fits."""

import contextlib
import errno
import os
import resource
import subprocess
import tempfile

import pytest

import agentbench as ab
from agentbench import NotFoundError, TooLargeError
from support import unavailable
from support.agents import shell
from support.sandboxes import BUSYBOX, DEBIAN, docker_driver

MIB = 1 << 20


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """A file system of 40 MiB as TMPDIR."""
    folder = tmp_path / "small"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", folder]).returncode:
        unavailable("needs to mount a tmpfs")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def dense(name, mib):
    return f"yes | head -c {mib * MIB} >{name}"


SPARSE = (
    "echo start >image; echo middle | dd of=image bs=1048570 seek=50;"
    " dd if=/dev/null of=image bs=1 seek=100000001; chmod 750 image"
)
# The checksum, the mode, and whether it takes less than 10 MiB.
DESCRIBE = "echo $(md5sum <image) $(stat -c %a image) $(($(stat -c %b image) < 20480))"
SAME_AS_THE_AGENT_SAID = ab.graders.Command(f"{DESCRIBE} | cmp - /logs/agent/output.txt")


@pytest.mark.slow
async def test_a_sparse_file_larger_than_the_disk_is_graded_as_it_is(driver, small_disk, tmp_path):
    task = ab.Task("t", "", SAME_AS_THE_AGENT_SAID)
    agent = shell(f"{SPARSE}; {DESCRIBE}")

    run = await ab.evaluate(agent, [task], driver=driver, store=tmp_path / "runs", progress=False)
    again = await ab.regrade(run, [task], driver=driver, progress=False)

    assert run.results[0].passed
    assert again.results[0].passed


@pytest.mark.slow
@pytest.mark.parametrize("command", [SPARSE, f"head -c {12 * MIB} /dev/zero >image"])
async def test_a_file_has_holes_in_the_clean_room_only_if_it_had_them(command):
    task = ab.Task("t", "", SAME_AS_THE_AGENT_SAID)
    agent = shell(f"{command}; {DESCRIBE}")

    assert (await ab.run_trial(agent, task, driver=docker_driver(BUSYBOX), store=None)).passed


async def test_work_of_more_than_half_the_disk_fails_the_agent(driver, small_disk):
    task = ab.Task("t", "", ab.graders.Command("true"))

    result = await ab.run_trial(shell(dense("big", 25)), task, driver=driver, store=None)

    assert result.passed is False
    assert "half of the file system" in result.error.message


async def test_a_setup_of_more_than_half_the_disk_is_the_setups_fault(docker, small_disk):
    task = ab.Task("t", "", ab.graders.Command("true"), setup=dense("big", 25))

    result = await ab.run_trial(shell("true"), task, driver=docker, store=None)

    assert result.error.blame == "setup"


async def test_a_disk_that_something_else_has_filled_is_no_fault_of_the_agent(docker, small_disk):
    (small_disk / "other").write_bytes(b"x" * 36 * MIB)
    task = ab.Task("t", "", ab.graders.Command("true"))

    result = await ab.run_trial(shell(dense("modest", 8)), task, driver=docker, store=None)

    assert result.error.blame == "infrastructure"


async def test_a_download_keeps_holes_and_raises_oserror_on_a_full_disk(
    local, small_disk, tmp_path
):
    tempfile.tempdir = os.environ["TMPDIR"] = str(tmp_path)  # Only the destination is small.
    async with local.open(ab.SandboxSpec()) as sandbox:
        await sandbox.exec(f"{SPARSE}; {dense('big', 45)}")

        await sandbox.download("image", small_disk / "image")
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            await sandbox.download("big", small_disk / "big")

    assert (small_disk / "image").stat().st_size == 100000001


async def test_an_upload_that_finds_no_descriptor_raises_oserror(tmp_path):
    class Starved:
        """A backend during whose unpacking this process can open nothing."""

        async def put_tar(self, chunks):
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
            try:
                async for _ in chunks:
                    pass
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    with pytest.raises(OSError, match=os.strerror(errno.EMFILE)):
        await ab.Sandbox(Starved()).upload(tmp_path)


@pytest.fixture
def few_entries(monkeypatch):
    """The limit is 201 entries, and the sandbox is asked to count past 10."""
    monkeypatch.setattr("agentbench.sandbox.copying.MAX_ENTRIES", 201)
    monkeypatch.setattr("agentbench.sandbox.copying._MANY_ENTRIES", 10)


@pytest.mark.parametrize("image", [None, DEBIAN, BUSYBOX], ids=["local", "debian", "busybox"])
async def test_a_folder_of_too_many_entries_is_refused_before_it_has_been_sent(
    image, local, few_entries, tmp_path
):
    class Metered:
        """A real backend, and how much it has sent."""

        def __init__(self, backend):
            self.backend = backend
            self.run = backend.run
            self.sent = 0

        async def get_tar(self, path):
            async with contextlib.aclosing(self.backend.get_tar(path)) as chunks:
                async for chunk in chunks:
                    self.sent += len(chunk)
                    yield chunk

    async with (docker_driver(image) if image else local).open(ab.SandboxSpec()) as sandbox:
        await sandbox.exec("for i in $(seq 201); do head -c 50000 /dev/zero >$i; done")
        metered = Metered(sandbox.backend)

        with pytest.raises(TooLargeError, match="more than 201 entries"):
            await ab.Sandbox(metered).download(sandbox.workdir, tmp_path)

    assert metered.sent < 5_000_000  # Half of the folder.


@pytest.mark.parametrize("setup", ["true", 'rm "$(command -v find)"'], ids=["find", "no find"])
async def test_the_limit_on_entries_is_exact(driver, setup, few_entries, tmp_path):
    # A long name takes a header of its own, and the content spreads them over several parts.
    make = f"for i in $(seq 200); do yes | head -c 20001 >{'long' * 30}$i; done"
    async with driver.open(ab.SandboxSpec()) as sandbox:
        await sandbox.exec(f"{setup}; {make}")
        await sandbox.download(".", tmp_path)

        await sandbox.exec("touch one-more")
        with pytest.raises(TooLargeError, match="more than 201 entries"):
            await sandbox.download(".", tmp_path)


async def test_a_linked_folder_is_downloaded_if_its_path_ends_with_a_slash(driver, tmp_path):
    async with driver.open(ab.SandboxSpec()) as sandbox:
        await sandbox.exec("mkdir real; touch real/file; ln -s real link")

        await sandbox.download("link/", tmp_path)

    assert os.listdir(tmp_path) == ["file"]


async def test_dots_after_a_missing_folder_lead_nowhere(driver):
    async with driver.open(ab.SandboxSpec()) as sandbox:
        await sandbox.write_file("file", "")

        with pytest.raises(NotFoundError):
            await sandbox.read_file("missing/../file")


async def test_a_path_that_is_not_utf8_names_its_own_file(driver):
    async with driver.open(ab.SandboxSpec(network="none")) as sandbox:
        await sandbox.exec("echo right >$(printf 'a\\377'); echo wrong | tee a a\ufffd")

        assert await sandbox.read_file(os.fsdecode(b"a\xff")) == b"right\n"
