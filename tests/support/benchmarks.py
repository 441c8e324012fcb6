"""An Agent Bench benchmark and a SWE-bench row, each with a shell line that solves it."""

import functools
import hashlib
import subprocess
import tempfile
from pathlib import Path

from support.agents import write
from support.sandboxes import DEBIAN, docker_cli, docker_driver

AGENT_BENCH_FIX = "sed -i s/red/green/ light.txt"
SWEBENCH_FIX = "sed -i 's/== 0/== 0 and year != 1900/' leap.py"

LEAP = "def is_leap(year):\n    return year % 4 == 0\n"
PATCH = """\
diff --git a/leap.py b/leap.py
--- a/leap.py
+++ b/leap.py
@@ -1,2 +1,2 @@
 def is_leap(year):
-    return year % 4 == 0
+    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
"""
TEST_PATCH = """\
diff --git a/tests/test_leap.py b/tests/test_leap.py
--- a/tests/test_leap.py
+++ b/tests/test_leap.py
@@ -1,2 +1,3 @@
 import leap
 def test_2024(): assert leap.is_leap(2024)
+def test_1900(): assert not leap.is_leap(1900)
"""
_EVAL_SCRIPT = """\
#!/bin/bash
set -uxo pipefail
source /opt/testbed/bin/activate
cd /testbed
git status
git show
git -c core.fileMode=false diff {base}
git describe --tags || exit
git checkout {base} tests/test_leap.py
git apply -v - <<'EOF_1'
{test_patch}
EOF_1
: '>>>>> Start Test Output'
{command}
: '>>>>> End Test Output'
git checkout {base} tests/test_leap.py
"""
# Every date is fixed, so the hashes are too. The fix is left wherever git can keep a commit.
_REPOSITORY = f"""
export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_NAME=t GIT_COMMITTER_NAME=t EMAIL=t@example.com
export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
git init -q -b main . && mkdir tests
printf '{LEAP.replace("%", "%%")}' >leap.py
git add . && git commit -qm First && git tag -am 'Version 1.0' v1.0
printf 'import leap\\ndef test_2024(): assert leap.is_leap(2024)\\n' >tests/test_leap.py
printf '[metadata]\\n' >setup.cfg
git add . && git commit -qm Base && git tag base-light && base=$(git rev-parse HEAD)
git apply <<'EOF'
{PATCH}EOF
git stash -q && git stash apply -q && git commit -qam 'The later fix' && fix=$(git rev-parse HEAD)
git tag -am 'Version 2.0' v2.0 && git tag fixed-blob HEAD:leap.py && git branch next
git notes add -m 'The later fix' "$base"
git remote add origin https://example.com/leap.git
git update-ref refs/remotes/origin/main HEAD
git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main
git gc -q && for pack in .git/objects/pack/*.pack; do touch "${{pack%.pack}}.keep"; done
git commit -q --allow-empty -m 'A loose one' && echo "$fix" >.git/FETCH_HEAD
git reset -q --hard "$base"
echo "$base $fix"
"""
_DOCKERFILE = f"""\
FROM {DEBIAN}
COPY testbed /testbed
COPY opt /opt
COPY bashrc /root/.bashrc
RUN chmod +x /opt/testbed/bin/pytest
WORKDIR /testbed
"""


def agent_bench(folder):
    """Write a benchmark with one task, `light`, which `AGENT_BENCH_FIX` solves."""
    files = {
        "benchmark.yaml": """
            name: lights
            default-timeout: PT2M
            jury:
              checks:
                - {type: file-exists, path: ready}
                - {type: file-content, path: seen.txt, expected: "green\\n"}
        """,
        "tasks/light/task.yaml": """
            id: light
            instruction: Turn the light in light.txt green.
            setup: [touch ready]
            post: [cp light.txt seen.txt]
        """,
        "tasks/light/workspace/light.txt": "red\n",
    }
    return write(folder, files)


def make_repository(folder):
    """Make the repository, at its base commit. Gives the hashes of that and of the later fix."""
    folder.mkdir(parents=True)
    return tuple(subprocess.check_output(["sh", "-ec", _REPOSITORY], cwd=folder, text=True).split())


@functools.cache
def commits():
    with tempfile.TemporaryDirectory() as folder:
        return make_repository(Path(folder, "testbed"))


@functools.cache
def swebench_image():
    """An image laid out as SWE-bench's are: /testbed, and an environment that .bashrc activates."""
    docker_driver()
    files = {
        "Dockerfile": _DOCKERFILE,
        "bashrc": "source /opt/testbed/bin/activate\n",
        "opt/testbed/bin/activate": "export PATH=/opt/testbed/bin:$PATH PYTHONPATH=/testbed\n",
        "opt/testbed/bin/pytest": '#!/bin/sh\nexec python3 -m pytest "$@"\n',
    }
    digest = hashlib.sha256(repr((files, _REPOSITORY)).encode()).hexdigest()
    name = f"agentbench-test:swebench-{digest[:12]}"
    if not docker_cli("image", "ls", "-q", name):
        with tempfile.TemporaryDirectory() as folder:
            make_repository(write(Path(folder), files) / "testbed")
            docker_cli("build", "-q", "--network=none", "-t", name, folder)
    return name


def swebench_row(command="pytest -rA tests/test_leap.py", **columns):
    """A row that `SWEBENCH_FIX` solves. Its image is built, unless `image=` names one."""
    base = commits()[0]
    return {
        "instance_id": "calendar__leap-1",
        "repo": "calendar/leap",
        "version": "1.0",
        "base_commit": base,
        "problem_statement": "is_leap(1900) should be false.",
        "patch": PATCH,
        "test_patch": TEST_PATCH,
        "FAIL_TO_PASS": '["tests/test_leap.py::test_1900"]',
        "PASS_TO_PASS": ["tests/test_leap.py::test_2024"],
        "image": columns["image"] if "image" in columns else swebench_image(),
        "eval_script": _EVAL_SCRIPT.format(base=base, test_patch=TEST_PATCH, command=command),
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
    } | columns
