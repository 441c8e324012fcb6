"""Inspect's own checks of a sandbox, on ours. Their module is private, so its version is pinned."""

import pytest
from inspect_ai.util import ExecResult, OutputLimitExceededError, SandboxEnvironmentLimits
from inspect_ai.util._sandbox import self_check

import agentbench as ab
from support.sandboxes import docker_driver

NO_USER_OPTION = "read_file and write_file take no user; exec does"
ONLY_ROOT = "LocalDriver has only root, who may write any file"
EXCEPTIONS = {
    "test_read_file_not_allowed": "read_file reads as root, so that no mode hides an agent's work",
    "test_read_file_as_user": NO_USER_OPTION,
    "test_write_file_as_user": NO_USER_OPTION,
}
LOCAL_EXCEPTIONS = EXCEPTIONS | {
    "test_write_text_file_without_permissions": ONLY_ROOT,
    "test_write_binary_file_without_permissions": ONLY_ROOT,
    "test_exec_as_user": "LocalDriver has only root",
    "test_exec_as_nonexistent_user": "LocalDriver refuses any other user with a SandboxError",
}


class Adapter:
    """Our `Sandbox` with Inspect's names, text for bytes, and exceptions for two results."""

    def __init__(self, sandbox):
        self.sandbox = sandbox

    async def exec(self, cmd, input=None, **options):  # noqa: A002
        result = await self.sandbox.exec(cmd, stdin=input, **options)
        if result.timed_out:
            raise TimeoutError
        if result.exit_code == 126 and b"Permission denied" in result.stderr:
            raise PermissionError(result.stderr)
        code = result.exit_code
        return ExecResult(result.ok, code, result.stdout.decode(), result.stderr.decode())

    async def write_file(self, file, contents, **options):
        await self.sandbox.write_file(file, contents, **options)

    async def read_file(self, file, text=True, **options):
        limits = SandboxEnvironmentLimits
        try:
            data = await self.sandbox.read_file(file, limit=limits.MAX_READ_FILE_SIZE, **options)
        except ab.TooLargeError:
            raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from None
        return data.decode() if text else data


@pytest.fixture(scope="module", params=["local", "docker"])
async def adapted(request):
    is_local = request.param == "local"
    driver = ab.LocalDriver() if is_local else docker_driver()
    async with driver.open(ab.SandboxSpec(user=None if is_local else "1234")) as sandbox:
        yield Adapter(sandbox), LOCAL_EXCEPTIONS if is_local else EXCEPTIONS


@pytest.mark.parametrize("name", self_check.__all__)
async def test_our_sandbox_passes_inspects_check(adapted, name, request):
    adapter, exceptions = adapted
    if name in exceptions:
        request.applymarker(pytest.mark.xfail(reason=exceptions[name], strict=True))

    await getattr(self_check, name)(adapter)
