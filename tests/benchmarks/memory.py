"""The caller's peak memory with 1 GB of stdout, and with a 2 GB `final_output`.

python tests/benchmarks/memory.py [DOCKER_IMAGE]
"""

import asyncio
import hashlib
import resource
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import agentbench as ab

CONTRACT = """
name: big
install_cmd: ""
run_cmd: sh /bundle/big/run.sh {problem_statement_path}
final_output: /logs/big
secrets: {KEY: KEY}
"""
SCRIPTS = {
    "1 GB of stdout": "echo head; head -c 10000000 /dev/zero; yes | head -c 990000000; echo tail",
    "2 GB final_output": "head -c 2000000000 /dev/urandom | tee /logs/big | sha256sum",
}


async def main(image=None):
    driver = ab.DockerDriver(image=image) if image else ab.LocalDriver()
    for name, script in SCRIPTS.items():
        with tempfile.TemporaryDirectory() as agent, tempfile.TemporaryDirectory() as store:
            Path(agent, "contract.yaml").write_text(CONTRACT)
            Path(agent, "run.sh").write_text(f"mkdir -p /logs; {script}")
            started = time.monotonic()
            result = await ab.run_trial(
                ab.ContractLoader().load(agent),
                ab.Task("big", ""),
                driver=driver,
                store=store,
                secrets={"KEY": "a-secret-to-mask"},
            )
            seconds = time.monotonic() - started
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            print(f"{name}: peak {peak:.0f} MB, {seconds:.0f} s; {await verify(result, store)}")


async def verify(result, store):
    if not result.artifacts:
        log = await result.read("_trial/stdout.log")
        return f"ends kept: {log.startswith(b'head') and log.endswith(b'tail' + log[-1:])}"
    with tarfile.open(next(Path(store).rglob("agent_output.tar.gz")), "r|gz") as tar:
        digest = hashlib.file_digest(tar.extractfile(tar.next()), "sha256").hexdigest()
    return f"hash matches: {result.stdout.startswith(digest)}"


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
