"""An image with a repository that is large enough to be listed, and seeing what is read of it."""

import agentbench as ab
from support.agents import shell
from support.sandboxes import DEBIAN

DOCKERFILE = f"""
FROM {DEBIAN}
WORKDIR /repo
RUN mkdir one two && echo 1 >one/f && echo 2 >two/f && echo old >edited && ln -s one link \\
    && for n in 1 2 3; do mkdir -p many/$n && seq 300 | split -l 1 - many/$n/1; done \\
    && truncate -s 24M large && touch -d 2001-01-01 edited one/f two/f one two
"""
FORGE = "echo new >edited && touch -d 2001-01-01 edited"
SWAP = "mv one spare && mv two one && mv spare two && touch -d 2001-01-01 one two"
VIEW = """
    { find . ! -name INSTRUCTION.md -printf '%y %m %p %l\\n'
      find . -type f ! -name INSTRUCTION.md ! -name large -exec md5sum {} +
    } | sort | md5sum
"""


def large_task(check="true", **options):
    spec = ab.SandboxSpec(build={"Dockerfile": DOCKERFILE}, network="none")
    grader = ab.graders.Command(check) if isinstance(check, str) else check
    return ab.Task("t", "", grader, sandbox=spec, **options)


async def patch_of(result):
    return (await result.read("_trial/changes.patch")).decode()


async def both_views(driver, work):
    """A hash of the repository as the agent left it, and one as the grader saw it."""
    seen = []

    async def look(submission):
        seen.append((await submission.sandbox.exec(VIEW)).stdout.decode())
        return True

    agent, task = shell(f"{work} && {VIEW}"), large_task(ab.graders.Function(look))
    result = await ab.run_trial(agent, task, driver=driver, store=None)
    assert result.exit_code == 0, result.stderr
    return result.stdout, seen[0]


class ReadLog:
    """A driver that notes each path that is copied out of another driver's sandboxes."""

    def __init__(self, driver):
        self.paths = []
        self._driver = driver

    def check(self, spec):
        return self._driver.check(spec)

    def open(self, spec):
        async def start():
            sandbox = await self._driver.open(spec)
            get_tar = sandbox.backend.get_tar

            def noted(path):
                self.paths.append(path)
                return get_tar(path)

            sandbox.backend.get_tar = noted
            return sandbox

        return ab.Opening(start)
