"""A container's network."""

from aiodocker.containers import DockerContainer
from aiodocker.networks import DockerNetwork

from agentbench.drivers.docker.engine import Engine
from agentbench.errors import SandboxError
from agentbench.sandbox.network import Network


class ContainerNetwork:
    """Keeps a container on the bridge while its network is open, and off it otherwise."""

    def __init__(self, engine: Engine, network: Network, gate_image: str) -> None:
        self._engine, self._gate_image = engine, gate_image
        self._joined: str | None = "bridge" if network == "open" else "none"
        self.host_config = {"NetworkMode": self._joined}
        self.refused_hosts: list[str] = []

    async def set(
        self, container: DockerContainer, network: Network, gateway_port: int | None
    ) -> str | None:
        if network not in ("open", "none") or gateway_port is not None:
            raise SandboxError("DockerDriver cannot enforce a list of hosts, or reach a gateway")
        if (network == "open") != (self._joined == "bridge"):
            await self._join(container, "bridge" if network == "open" else None)
        return None

    async def _join(self, container: DockerContainer, name: str | None) -> None:
        docker, who = self._engine.docker, {"Container": container.id}
        if self._joined:
            await DockerNetwork(docker, self._joined).disconnect(who)
        self._joined = name
        if name:
            await DockerNetwork(docker, name).connect(who)

    async def aclose(self) -> None:
        """There is nothing to release."""
