"""An Inspect AI solver that runs an agent of any of the four dialects in Inspect's own sandbox."""

import posixpath
import uuid

from inspect_ai.model import ModelOutput
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

import agentbench as ab


class InspectBackend:
    """Inspect's sandbox as an `ab.SandboxBackend`. The image needs `sh` and `tar`."""

    def __init__(self, env):
        self.env = env

    async def run(self, argv, *, stdin, user, stdout, stderr):
        # Outside Inspect's limit on processes, or the command that ends a late one would queue.
        result = await self.env.exec(list(argv), input=stdin, user=user, concurrency=False)
        stdout(result.stdout.encode())
        stderr(result.stderr.encode())
        return result.returncode

    async def put_tar(self, chunks):
        await self._as_root("tar -xpf - -C /", stdin=b"".join([chunk async for chunk in chunks]))

    async def get_tar(self, path):
        if not (await self.env.exec(["ls", "-d", path], user="0")).success:
            raise ab.NotFoundError(f"the sandbox has no {path}")
        tar = f"/var/tmp/{uuid.uuid4()}.tar"  # By way of a file, since Inspect's output is text.
        await self._as_root('tar -cf "$1" -C "$2" -- "$3"', tar, *posixpath.split(path))
        data = await self.env.read_file(tar, text=False)
        await self._as_root('rm "$1"', tar)
        yield data

    async def aclose(self):
        """Inspect removes its sandbox itself, after scoring."""

    async def _as_root(self, script, *arguments, stdin=None):
        result = await self.env.exec(["sh", "-c", script, "sh", *arguments], input=stdin, user="0")
        if not result.success:
            raise ab.SandboxError(result.stderr)


@solver
def contract_solver(contract, *, workdir="/repo", network="open", secrets=None):
    """`network` says what Inspect's sandbox has. A contract that asks for less is refused."""

    async def solve(state, generate):
        task = ab.Task(id=str(state.sample_id), instruction=state.input_text)
        async with ab.Sandbox(InspectBackend(sandbox()), workdir=workdir, network=network) as box:
            await box.exec(["mkdir", "-p", workdir], cwd="/")
            await contract.install(box, secrets=secrets)
            outcome = await contract.launch(task, workdir=workdir).run(box, secrets=secrets)
        said = outcome.stdout.decode(errors="replace")
        state.output = ModelOutput.from_content(contract.name, said)
        state.metadata.update(ending=outcome.ending, patch=outcome.changes.patch)
        return state

    return solve
