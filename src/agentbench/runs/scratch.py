"""What stands in for the store of a run that has none."""

from collections.abc import AsyncIterable, AsyncIterator, Sequence

from agentbench._blob import Blob
from agentbench.errors import NotFoundError


class Scratch:
    """Holds one trial's records, though not its artifacts, so that a retry can go on from them.

    They are in memory or in unlinked files, so even a kill leaves nothing.
    """

    def __init__(self) -> None:
        self._blobs: dict[str, Blob] = {}

    async def put(
        self, key: str, data: bytes | AsyncIterable[bytes], *, if_absent: bool = False
    ) -> bool:
        if if_absent and key in self._blobs:
            return False
        if "/_trial/" in key:
            self._blobs[key] = await Blob.of(data)
        return True

    def get(self, key: str) -> AsyncIterator[bytes]:
        if key not in self._blobs:
            raise NotFoundError(f"{key} was not kept: there is no store")
        return aiter(self._blobs[key])

    async def list(self, prefix: str = "") -> Sequence[str]:
        return sorted(key for key in self._blobs if key.startswith(prefix))

    async def delete(self, key: str) -> None:
        self._blobs.pop(key, None)
