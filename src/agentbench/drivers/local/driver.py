"""The local driver's settings, what it refuses, and its snapshots."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import attrs

from agentbench._async import uninterrupted
from agentbench._values import StrPath, strings
from agentbench.drivers.local.namespaces import Namespaces
from agentbench.drivers.local.process import Process
from agentbench.errors import SandboxError
from agentbench.sandbox import Opening, Sandbox, SandboxSpec
from agentbench.sandbox.spec import DEFAULT_WORKDIR, expect_spec


def _paths(paths: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in strings(paths or ()))


@attrs.frozen(kw_only=True)
class LocalDriver:
    """Runs each sandbox in namespaces of its own, over this machine's system folders and Python.

    It needs Linux 5.11 or newer with user namespaces, and works as root or not. Nothing that is
    written inside reaches the machine. It contains accidents; hostile code belongs in Docker.

    Attributes:
        expose: More files and folders of this machine to show, at their own paths.
    """

    expose: tuple[str, ...] = attrs.field(
        default=(), converter=_paths, metadata={"fingerprint": False}
    )

    def check(self, spec: SandboxSpec) -> list[str]:
        """Images, limits on cores and memory, and users other than root need `DockerDriver`."""
        asked = {
            "run an image": spec.image,
            "build an image": spec.build,
            "limit cpus": spec.cpus,
            "limit memory_mb": spec.memory_mb,
            f"run as the user {spec.user}": spec.user not in (None, "0", "root"),
        }
        faults = [f"LocalDriver cannot {what}: use DockerDriver" for what in asked if asked[what]]
        if sys.platform != "linux" or not shutil.which("nsenter"):
            faults.append("LocalDriver needs Linux, with util-linux's nsenter: use DockerDriver")
        return faults + [
            f"LocalDriver cannot expose {path}: it must exist, and not be the root folder"
            for path in self.expose
            if path == "/" or not Path(path).exists()
        ]

    def open(self, spec: SandboxSpec) -> Opening:
        """Start a sandbox."""
        expect_spec(spec)
        return _Origin(self).open(spec)


@attrs.frozen
class _Origin:
    """Where sandboxes come from: a driver, and the layers of any snapshots, newest first."""

    driver: LocalDriver
    layers: tuple[str, ...] = ()
    keeper: Process | None = None

    def check(self, spec: SandboxSpec) -> list[str]:
        return self.driver.check(spec)

    def open(self, spec: SandboxSpec) -> Opening:
        return Opening(lambda: self._start(spec))

    async def _start(self, spec: SandboxSpec) -> Sandbox:
        if faults := self.check(spec):
            raise SandboxError("; ".join(faults))
        workdir = spec.workdir or DEFAULT_WORKDIR
        backend = _Backend(private_network=spec.network != "open")
        backend.origin = self
        sandbox = Sandbox(backend, workdir=workdir, env=spec.env, network=spec.network)
        try:
            await uninterrupted(
                backend.start(workdir, self.driver.expose, spec.hidden, self.layers)
            )
            await sandbox.set_network(spec.network)
        except BaseException:
            await sandbox.aclose()
            raise
        return sandbox

    async def aclose(self) -> None:
        if self.keeper:
            await uninterrupted(self.keeper.finish())


class _Backend(Namespaces):
    origin: _Origin

    async def snapshot(self) -> _Origin:
        layer, keeper = await self.copy_layer()
        return _Origin(self.origin.driver, (layer, *self.origin.layers), keeper)
