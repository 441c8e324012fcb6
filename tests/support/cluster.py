"""A Ray cluster on this machine: a head that runs no trial, and worker nodes."""

import ctypes
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import ray
from ray.cluster_utils import Cluster

# Runs a command with no route out, and ends every process that it started when it ends.
APART = [
    *("unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
]
_NEW_MOUNTS = 0x20000
_SMALL = {"object_store_memory": 100 << 20}


class Nodes:
    """`workers` has each worker node by its id."""

    def __init__(self, thread):
        self._thread, self.workers = thread, {}
        head = {"num_cpus": 0, "include_dashboard": False, **_SMALL}
        self.cluster = Cluster(shutdown_at_exit=False)
        thread.submit(self.cluster.add_node, **head).result()

    def add(self):
        node = self._thread.submit(self.cluster.add_node, num_cpus=2, **_SMALL).result()
        self.workers[node.node_id] = node

    def kill(self, node_id):
        self.cluster.remove_node(self.workers.pop(node_id), allow_graceful=False)


@contextmanager
def two_nodes(hidden):
    """Join a new cluster, whose nodes find the folder `hidden` empty."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this under APART"
    # Nodes take the mounts of the thread that starts them, and die with it.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_hide, hidden).result()
        nodes = Nodes(thread)
        try:
            nodes.add()
            nodes.add()
            ray.init(address=nodes.cluster.address)
            yield nodes
        finally:
            ray.shutdown()
            nodes.cluster.shutdown()


def _hide(folder):
    assert ctypes.CDLL(None).unshare(_NEW_MOUNTS) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
