"""A large repository in the image is read again only where it may have changed."""

import attrs
import pytest

import agentbench as ab
from agentbench.stores import MemoryStore
from support.agents import shell
from support.large_images import FORGE, SWAP, ReadLog, both_views, large_task, patch_of

MAP_AND_WAIT = """
import mmap, os, time
with open("mapped", "r+b") as file:
    pages = mmap.mmap(file.fileno(), 0)
pages[:3] = b"one"
open("/tmp/ready", "w").close()
while not os.path.exists("/tmp/go"):
    time.sleep(0.01)
pages[:3] = b"two"
os.remove("/tmp/go")
"""


def forged_find(rows):
    """A command that has `find` print `rows` after its true ones."""
    find = f"#!/bin/sh\n/usr/bin/real \"$@\"; printf '{rows}'\n"
    return f"cp /usr/bin/find /usr/bin/real && cat >/usr/bin/find <<'END'\n{find}END\n"


async def test_only_what_changed_is_read_again(docker):
    log = ReadLog(docker)

    result = await ab.run_trial(shell(FORGE), large_task(), driver=log, store=MemoryStore())

    assert log.paths.count("/repo") == 1
    assert "/repo/edited" in log.paths
    assert (await patch_of(result)).endswith("@@ -1,1 +1,1 @@\n-old\n+new\n")


@pytest.mark.parametrize(
    "work",
    [
        f"{FORGE} && {SWAP}",
        "rm -r one && mkdir one && echo 3 >one/g && rm edited",
        "rm -r one two link && ln -s many one && echo 2 >two && mkdir link && touch link/f",
        "chmod 700 one && chmod +x two/f && ln -sfn two link && ln edited hard",
        "mkdir -p new/deep && printf x >'new/deep/a\nb' && printf y >\"$(printf 'one/\\377')\"",
        "sed -i s/0/1/ many/1/* && rm many/2/1*",
        "python3 -c \"import mmap; f = open('edited', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 65\"",
    ],
)
async def test_the_grader_sees_every_change(docker, work):
    log = ReadLog(docker)

    left, graded = await both_views(log, work)

    assert graded == left
    assert log.paths.count("/repo") == 1


async def test_a_write_that_leaves_the_change_time_alone_is_captured(docker):
    """A page that is dirty already can be written with no word to the file system."""
    start = "echo old >mapped; python3 map.py >/dev/null 2>&1 & until [ -e /tmp/ready ]; do :; done"
    work = "touch /tmp/go; while [ -e /tmp/go ]; do :; done"
    task = large_task("grep two mapped", workspace={"map.py": MAP_AND_WAIT}, setup=start)

    result = await ab.run_trial(shell(work), task, driver=docker, store=MemoryStore())

    assert result.passed is True
    assert "-one\n+two\n" in await patch_of(result)


@pytest.mark.parametrize(
    "sabotage",
    [
        "rm /usr/bin/find",
        "cp /bin/true /usr/bin/find",
        "mkfifo pipe",
        forged_find(r"- ../etc/passwd\0"),
        forged_find(r"- /etc\0"),
        forged_find(r"- missing\0"),
    ],
)
async def test_all_is_read_if_the_listing_will_not_do(docker, sabotage):
    log, agent = ReadLog(docker), shell(f"{FORGE}; {sabotage}")

    result = await ab.run_trial(
        agent, large_task("grep new edited"), driver=log, store=MemoryStore()
    )

    assert result.passed is True
    assert (await patch_of(result)).count("diff --git") == 1
    assert log.paths.count("/repo") == 2


async def test_a_forged_listing_leads_through_no_link(docker):
    log, agent = ReadLog(docker), shell(forged_find(r"d755 link\0- link/f\0"))

    result = await ab.run_trial(agent, large_task(), driver=log, store=MemoryStore())

    assert await patch_of(result) == ""
    assert "/repo/link" in log.paths
    assert "/repo/link/f" not in log.paths


async def test_grading_in_place_relies_on_no_listing(docker):
    log = ReadLog(docker)
    task = large_task("grep old edited", grading="in_place", protect=["edited"])

    result = await ab.run_trial(shell(FORGE), task, driver=log, store=MemoryStore())

    assert result.passed is True
    assert log.paths.count("/repo") == 2


@pytest.mark.parametrize("concurrency", [1, 4])
async def test_the_trials_of_an_image_read_it_once_and_each_keeps_its_own_setup(
    docker, concurrency
):
    log = ReadLog(docker)
    setups = {"plain": None, "altered": f"echo odd >edited && touch -d 2001-01-01 edited && {SWAP}"}
    tasks = [
        attrs.evolve(large_task("grep new edited", setup=setup), id=name)
        for name, setup in setups.items()
    ]

    run = await ab.evaluate(
        shell(FORGE), tasks, driver=log, store=MemoryStore(), attempts=2, concurrency=concurrency
    )

    assert [result.passed for result in run.results] == [True] * 4
    for result in run.results:
        assert (await patch_of(result)).count("diff --git") == 1
        assert ("-old\n" if result.task_id == "plain" else "-odd\n") in await patch_of(result)
    assert log.paths.count("/repo") == 1
