"""Steps that run the agent as different users, and a step for which it cannot be readied."""

import attrs
import pytest

import agentbench as ab
from support.agents import package, shell
from support.harbor import rewarding
from support.harbor_steps import as_users

# It overwrites its notes of the step before, and adds to them, in each place that it is given.
NOTES = {"valkyrie": "/logs/notes /tmp/valkyrie /bundle/scripted", "ridges": ".git"}
WORK = """
set -e
rm -f /tmp/statement
for folder in %s; do mkdir -p $folder/deep; id -un >$folder/last; id -un >>$folder/deep/all; done
touch "by-$(id -un)"
"""
BLOCK = "rm -f INSTRUCTION.md; mkdir -p INSTRUCTION.md/full"


@pytest.mark.parametrize(
    ("dialect", "setup"), [("valkyrie", ":"), ("valkyrie", "rm /usr/bin/find"), ("ridges", ":")]
)
async def test_an_agents_own_files_pass_from_user_to_user(dialect, setup, docker, tmp_path):
    agent = package(tmp_path, dialect, WORK % NOTES[dialect], "final_output: /logs/notes")
    task = as_users(tmp_path, "root", "worker", "other", test=rewarding("[ -e by-STEP ]"))

    result = await ab.run_trial(agent, attrs.evolve(task, setup=setup), driver=docker, store=None)

    assert result.error is None
    assert [step.exit_code for step in result.steps] == [0, 0, 0], result.stderr
    assert result.passed


async def test_other_files_keep_their_owners(docker, tmp_path):
    work = "touch /tmp/by-$(id -un) by-$(id -un); stat -c %U /tmp /tmp/by-root by-root"
    agent = package(tmp_path, "valkyrie", work, "final_output: /tmp/notes.txt")

    result = await ab.run_trial(
        agent, as_users(tmp_path, "root", "worker"), driver=docker, store=None
    )

    assert result.steps[1].stdout.split() == ["root", "root", "root"]


async def test_an_agent_that_can_never_be_readied_for_a_step_is_ungraded(docker, tmp_path):
    """This user has no home, so git cannot be told to trust the repository."""
    agent = package(tmp_path, "ridges", "touch made")

    result = await ab.run_trial(
        agent, as_users(tmp_path, "root", "nobody"), driver=docker, store=None
    )

    assert result.grade is None
    assert result.error.blame == "setup"
    assert "without the agent's work too" in result.error.message


@pytest.mark.parametrize(("work", "setup", "blame"), [(BLOCK, ":", "agent"), (":", BLOCK, "setup")])
async def test_whoever_blocks_a_later_steps_instruction_is_blamed(work, setup, blame):
    steps = [ab.TaskStep("one", ""), ab.TaskStep("two", "", setup=setup)]
    task = ab.Task("t", "", ab.graders.Command("true"), steps=steps)

    result = await ab.run_trial(shell(work), task, driver=ab.LocalDriver(), store=None)

    assert result.error.blame == blame
    assert "INSTRUCTION.md" in result.error.message
