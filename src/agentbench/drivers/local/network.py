"""A local sandbox's network."""

from collections.abc import Sequence

from agentbench.errors import SandboxError
from agentbench.sandbox.network import Network


class NamespaceNetwork:
    """A sandbox opened with an open network shares the caller's; any other has its own."""

    def __init__(self, *, private: bool) -> None:
        self.private = private
        self.refused_hosts: Sequence[str] = ()

    async def set(self, pid: int, network: Network, gateway_port: int | None) -> str | None:
        """`pid` is the sandbox's first process, whose user namespace owns the network's."""
        if not self.private:
            if network != "open":
                raise SandboxError(
                    "a LocalDriver sandbox that was opened with network='open' cannot be narrowed:"
                    " open it with the narrower network"
                )
            return None if gateway_port is None else f"http://127.0.0.1:{gateway_port}"
        if network != "none" or gateway_port is not None:
            raise SandboxError("LocalDriver cannot let a private network reach anything")
        return None

    async def aclose(self) -> None:
        """There is nothing to release."""
