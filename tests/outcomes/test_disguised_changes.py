"""Changes that a listing by dates, or by the sandbox's own tools, would not show."""

import agentbench as ab
from support.agents import shell
from support.large_images import FORGE, SWAP

# Enough of them that the copies are kept on disk.
SETUP = """
    mkdir one two many && echo 1 >one/f && echo 2 >two/f && echo old >edited
    seq 300000 | split -l 1000 - many/ && touch -d 2001-01-01 edited one/f two/f one two
"""
BLIND = """
    for tool in find stat tar ls; do
        path=$(command -v $tool) && rm "$path" && cp /bin/true "$path" || exit
    done
"""


async def changes_of(driver, command):
    seen = []

    async def look(submission):
        seen.append(submission.outcome.changes.paths)
        return (await submission.sandbox.exec("cat edited one/f two/f")).stdout == b"new\n2\n1\n"

    task = ab.Task("t", "", ab.graders.Function(look), setup=SETUP)
    result = await ab.run_trial(shell(command), task, driver=driver, store=None)
    assert result.exit_code == 0
    assert result.passed
    return seen[0]


async def test_a_forged_date_and_swapped_folders_are_captured(driver):
    assert await changes_of(driver, f"{FORGE} && {SWAP}") == ("edited", "one/f", "two/f")


async def test_they_are_captured_after_the_agent_has_replaced_the_images_tools(docker):
    assert await changes_of(docker, f"{FORGE} && {SWAP} && {BLIND}") == ("edited", "one/f", "two/f")
