"""The drivers that tests run on, and looking at what they leave behind."""

import functools
import os
import subprocess
from pathlib import Path

import agentbench as ab
from support import unavailable

DEBIAN, BUSYBOX = "agentbench-test:debian", "agentbench-test:busybox"


def docker_cli(*arguments, check=True, **options):
    done = subprocess.run(["docker", *arguments], capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


@functools.cache
def _has_engine():
    try:
        return bool(docker_cli("image", "ls", "-q", DEBIAN, check=False))
    except FileNotFoundError:
        return False


def docker_driver(image=DEBIAN):
    if not _has_engine():
        unavailable("needs a Docker engine with the test images: see .ci/engine")
    return ab.DockerDriver(image=image, gate_image=DEBIAN)


def owned(kind="container", pid=None):
    """The ids of the containers, or the snapshots, that a process has on the engine."""
    ids = docker_cli(kind, "ls", "-aq", "--filter", "label=agentbench.owner").split()
    form = '{{.Id}} {{index .Config.Labels "agentbench.owner"}}'
    rows = docker_cli(kind, "inspect", "-f", form, *ids, check=False).splitlines() if ids else []
    return [row.split()[0] for row in rows if row.endswith(f" {pid or os.getpid()}")]


def scratch_folders(folder):
    """What local sandboxes keep in a temporary folder."""
    return sorted(Path(folder).glob("agentbench-*"))
