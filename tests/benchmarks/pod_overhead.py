"""The same small trials on a cluster, through bare API calls and through agentbench.

    python tests/benchmarks/pod_overhead.py [--trials 24] [--rounds 3] [--network none]

Each trial writes one file and checks it in place, 4 at a time. The bare calls create a pod of one
container, watch it start, copy a file in, run two commands and delete it. They restrict no network.
They also run with an idle Python in a second container, the least that could restrict one, and
then with a read of the folder before and after the agent as well.
It needs the cluster of .ci/cluster at AGENTBENCH_TEST_CLUSTER.
"""

import argparse
import asyncio
import json
import os
import ssl
import statistics
import sys
import time
import uuid
from pathlib import Path

import aiohttp

sys.path.insert(0, str(Path(__file__).parents[1]))

import agentbench as ab
from support.kubernetes import cluster_folder, kubeconfig, new_namespace, pod_driver
from support.sandboxes import DEBIAN

AT_ONCE = 4
WRITE, CHECK = "echo hello >out.txt", "grep -qx hello out.txt"
READ = "tar -cf - /mnt"  # An empty folder.
SETTLE_SECONDS = 5  # The node is still removing pods when the last call returns.


async def bare(namespace, trials, _network, *, sidecar=False, capture=False):
    settings = kubeconfig()
    cluster, user = settings["clusters"][0]["cluster"], settings["users"][0]["user"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    pods = f"/api/v1/namespaces/{namespace}/pods"
    slots = asyncio.Semaphore(AT_ONCE)

    async def execute(name, command, stdin=b""):
        params = [("command", word) for word in ("sh", "-c", command)]
        params += [("container", "main"), ("stdin", "true"), ("stdout", "true")]
        protocols = ["v5.channel.k8s.io"]
        async with http.ws_connect(f"{pods}/{name}/exec", params=params, protocols=protocols) as ws:
            await ws.send_bytes(b"\0" + stdin)
            await ws.send_bytes(b"\xff\0")
            async for message in ws:
                if message.data[:1] == b"\3" and message.data[1:]:
                    return json.loads(message.data[1:])["status"] == "Success"
        return False

    async def one():
        name = f"bare-{uuid.uuid4().hex}"
        container = {"name": "main", "image": DEBIAN, "command": ["sleep", "600"]}
        spec = {"containers": [container], "automountServiceAccountToken": False}
        if sidecar:
            container["volumeMounts"] = [{"name": "between", "mountPath": "/between"}]
            idle = ["python3", "-c", "import time; time.sleep(600)"]
            spec["containers"].append(container | {"name": "sidecar", "command": idle})
            spec["volumes"] = [{"name": "between", "emptyDir": {"medium": "Memory"}}]
        watch = {"watch": "true", "fieldSelector": f"metadata.name={name}"}
        async with slots:
            await (await http.post(pods, json={"metadata": {"name": name}, "spec": spec})).read()
            async with http.get(pods, params=watch) as changes:
                async for line in changes.content:
                    if json.loads(line)["object"]["status"]["phase"] == "Running":
                        break
            if capture:
                await execute(name, READ)
            await execute(name, "cat >INSTRUCTION.md", b"Write the file.")
            await execute(name, WRITE)
            if capture:
                await execute(name, READ)
            passed = await execute(name, CHECK)
            await (await http.delete(f"{pods}/{name}?gracePeriodSeconds=0")).read()
        return passed

    async with aiohttp.ClientSession(
        cluster["server"],
        headers={"Authorization": f"Bearer {user['token']}"},
        connector=aiohttp.TCPConnector(ssl=tls),
        raise_for_status=True,
    ) as http:
        return sum(await asyncio.gather(*(one() for _ in range(trials))))


async def bare_with_a_sidecar(namespace, trials, network):
    return await bare(namespace, trials, network, sidecar=True)


async def bare_with_a_capture_too(namespace, trials, network):
    return await bare(namespace, trials, network, sidecar=True, capture=True)


async def ours(namespace, trials, network):
    agent, spec = ab.ContractLoader().from_command(WRITE), ab.SandboxSpec(network=network)
    grader = ab.graders.Command(CHECK)
    tasks = [
        ab.Task(str(n), "Write the file.", grader, sandbox=spec, grading="in_place")
        for n in range(trials)
    ]
    options = {"concurrency": AT_ONCE, "progress": False, "store": None}
    run = await ab.evaluate(agent, tasks, driver=pod_driver(namespace), **options)
    return sum(result.passed is True for result in run.results)


def clusters_seconds():
    """The processor time that the cluster and its pods have used."""
    pid = (cluster_folder() / "state/pid/outside-cluster").read_text().strip()
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    [group] = [line.rpartition(":")[2] for line in lines if "cpuacct" in line]
    return int(Path(f"/sys/fs/cgroup/cpuacct{group}/cpuacct.usage").read_text()) / 1e9


def measure(contender, namespace, trials, network):
    started, busy = time.perf_counter(), clusters_seconds() + time.process_time()
    passed = asyncio.run(contender(namespace, trials, network))
    seconds = time.perf_counter() - started
    if passed != trials:
        sys.exit(f"{contender.__name__} passed {passed} of {trials} trials")
    time.sleep(SETTLE_SECONDS)
    return seconds, (clusters_seconds() + time.process_time() - busy) / trials * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--network", choices=["none", "open"], default="none")
    options = parser.parse_args()
    os.environ["KUBECONFIG"] = str(cluster_folder() / "kubeconfig")
    found = {bare: [], bare_with_a_sidecar: [], bare_with_a_capture_too: [], ours: []}
    with new_namespace() as namespace:
        measure(ours, namespace, 1, options.network)  # For the imports.
        for _ in range(options.rounds):
            for contender, rounds in found.items():
                rounds.append(measure(contender, namespace, options.trials, options.network))
    base = statistics.median(seconds for seconds, _ in found[bare])
    for contender, rounds in found.items():
        times, processor = zip(*rounds, strict=True)
        print(
            f"{contender.__name__}: {statistics.median(times):.1f} s ({min(times):.1f} to"
            f" {max(times):.1f}), {statistics.median(times) / base:.2f} times bare,"
            f" {statistics.median(processor):.0f} ms of processor time a trial"
        )


if __name__ == "__main__":
    main()
