"""What S3Store's operations cost against MinIO on loopback.

Run from the repository's root: PYTHONPATH=tests python tests/benchmarks/s3_store.py
"""

import asyncio
import os
import resource
import tempfile
import time

from agentbench.stores import read
from support.aws import Minio

KEYS = [f"run/{number}/result.json" for number in range(1000)]
MIB = 1 << 20


async def measure(label, count, work):
    task = asyncio.ensure_future(work)
    start, cpu, stall = time.perf_counter(), time.process_time(), 0
    while not task.done():
        before = time.perf_counter()
        await asyncio.wait([task], timeout=0.01)
        stall = max(stall, time.perf_counter() - before - 0.01)
    task.result()
    wall, cpu = (time.perf_counter() - start) / count, (time.process_time() - cpu) / count
    print(f"{label}: {wall * 1e3:.2f} ms, CPU {cpu * 1e3:.2f}, longest stall {stall * 1e3:.0f}")


async def each(operation, at_once=1):
    async def work(keys):
        for key in keys:
            await operation(key)

    await asyncio.gather(*(work(KEYS[first::at_once]) for first in range(at_once)))


async def main(store):
    async def large():
        for _ in range(1024):
            yield bytes(MIB)

    async def drain():
        async for _ in store.get("large"):
            pass

    await measure("first call", 1, store.list())
    await measure("put 2 KB", len(KEYS), each(lambda key: store.put(key, bytes(2000))))
    await measure("get 2 KB", len(KEYS), each(lambda key: read(store, key)))
    await measure("get 2 KB, 16 at once", len(KEYS), each(lambda key: read(store, key), 16))
    await measure("list 1,000 keys", 1, store.list())
    await measure("put 1 GiB, per MiB", 1024, store.put("large", large()))
    await measure("get 1 GiB, per MiB", 1024, drain())
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="test-access-key",
        AWS_SECRET_ACCESS_KEY="test-secret-key",
    )
    with tempfile.TemporaryDirectory() as folder, Minio(folder) as server:
        asyncio.run(main(server.store()))
