"""Agent Bench benchmarks: `benchmark.yaml`, and `tasks/<name>/task.yaml` for each task."""

import os
import re
import shlex
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import attrs

from agentbench._documents import (
    Document,
    Node,
    duration,
    mapping,
    number,
    one_of,
    read_text,
    read_yaml,
    text,
)
from agentbench._files import Files
from agentbench._values import relative_path, within
from agentbench.errors import AgentBenchWarning, Fault, TaskError
from agentbench.gateway import Gateway
from agentbench.graders import FileContent, FileExists
from agentbench.tasks.agent_bench_jury import (
    ACCEPT,
    FINAL,
    REJECT,
    Check,
    Coverage,
    Jury,
    MavenBuild,
    QualityJudge,
    TestQuality,
    Tier,
    Unusable,
)
from agentbench.tasks.task import Task

DEFAULT_TIMEOUT = 300.0
_BENCHMARK = "benchmark.yaml"
_NEWER_POLICIES = {"STOP_ON_ANY_OPINION_FAIL": REJECT, "STOP_ON_ALL_OPINIONS_PASS": ACCEPT}
_CHECK_KEYS = {
    "file-exists": ("path",),
    "file-content": ("path", "expected", "match"),
    "maven-build": ("goals",),
    "coverage-preservation": (),
    "coverage-improvement": ("min", "good"),
    "test-quality-llm": ("prompt", "model"),
}


def fits(source: object) -> bool:
    """Whether `source` is a benchmark's folder or file, or a folder of benchmarks."""
    return isinstance(source, str | os.PathLike) and bool(_benchmarks(source))


def load(
    source: Any, *, ids: Collection[str] | None = None, gateway: Gateway | None = None
) -> list[Task]:
    """The tasks, or a `TaskError` with the faults of them all. `gateway` is for a model's check."""
    reader = _Reader(gateway, ids)
    if not (paths := _benchmarks(source)):
        raise TaskError([Fault(f"has no {_BENCHMARK}", file=os.fspath(source))])
    tasks = [task for path in paths for task in reader.benchmark(path)]
    for warning in (warning for document in reader.documents for warning in document.warnings):
        warnings.warn(str(warning), AgentBenchWarning, stacklevel=3)
    if faults := [fault for document in reader.documents for fault in document.faults]:
        raise TaskError(faults)
    return sorted(tasks, key=lambda task: task.id)


def _benchmarks(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(os.path.expanduser(source))
    own = path if path.name == _BENCHMARK else path / _BENCHMARK
    if os.path.isfile(own):
        return [own]
    return sorted(path.glob(f"*/{_BENCHMARK}")) if os.path.isdir(path) else []


@attrs.define
class _Reader:
    gateway: Gateway | None
    wanted: Collection[str] | None
    documents: list[Document] = attrs.Factory(list)
    ids: dict[str, Path] = attrs.Factory(dict)

    def benchmark(self, path: Path) -> list[Task]:
        keys = ("name", "version", "description", "default-timeout", "metadata", "jury")
        root = self._read(path, *keys)
        jury, about = Jury(tiers=(), timeout=DEFAULT_TIMEOUT), {}
        if root is not None:
            timeout = root["default-timeout"].get(duration, DEFAULT_TIMEOUT)
            jury = Jury(tiers=self._tiers(root["jury"], path.parent), timeout=timeout)
            about = {
                "benchmark": root["name"].get(text, path.absolute().parent.name),
                "benchmark_version": root["version"].get(text, "1.0"),
            }
        if not (files := sorted(path.parent.glob("tasks/*/task.yaml"))):
            fault = Fault("has no task: put each in tasks/<name>/task.yaml", file=str(path))
            self.documents[-1].faults.append(fault)
        tasks = [self._if_wanted(self._task(file, jury, about), file) for file in files]
        return [task for task in tasks if task]

    def _if_wanted(self, task: Task | None, file: Path) -> Task | None:
        """Forget the faults of the task just read, unless it was asked for."""
        name = self.documents[-1].root["id"].value or file.parent.name
        if self.wanted is not None and str(name) not in self.wanted:
            self.documents.pop()
        return task

    def _read(self, path: Path, *keys: str) -> Node | None:
        try:
            if _leaves(path, path.parent):
                raise TaskError([Fault("is a link that leaves its folder", file=str(path))])
            document = read_yaml(path, TaskError)
        except TaskError as error:
            self.documents.append(Document(str(path), None, faults=list(error.faults)))
            return None
        self.documents.append(document)
        return document.root if document.root.known("schema", *keys) else None

    def _task(self, path: Path, jury: Jury, about: dict[str, str]) -> Task | None:
        keys = ("id", "instruction", "timeout", "difficulty", "metadata", "setup", "post")
        if (root := self._read(path, *keys)) is None:
            return None
        name, instruction = root["id"].require(_name), root["instruction"].require(text)
        if name and self.ids.setdefault(name, path) != path:
            root["id"].fault(f"{name!r} is also the id in {self.ids[name]}")
        metadata = {key: node.value for key, node in root["metadata"].items()}
        if difficulty := root["difficulty"].get(text):
            metadata["difficulty"] = difficulty
        setup = [f"bash -c -- {shlex.quote(command)}" for command in root["setup"].each(text)]
        jury = attrs.evolve(
            jury,
            post=tuple(root["post"].each(text)),
            timeout=root["timeout"].get(duration, jury.timeout),
            baseline=_baseline(root, jury),
        )
        workspace = _workspace(path.parent, root.document)
        if name is None or instruction is None:
            return None
        return Task(
            name,
            instruction,
            jury,
            workspace=workspace,
            setup=setup,
            setup_timeout=jury.timeout,
            timeout=jury.timeout,
            grading="in_place" if _reads_git(jury) else "fresh",
            metadata=about | metadata,
        )

    def _tiers(self, jury: Node, folder: Path) -> tuple[Tier, ...]:
        if not jury.known("checks", "tiers"):
            return ()
        if (jury["checks"].value is None) == (jury["tiers"].value is None):
            jury.fault("needs either checks or tiers")
            return ()
        if jury["tiers"].value is None:
            return (Tier("", REJECT, self._checks(jury["checks"], folder)),)
        tiers, nodes = [], _some(jury["tiers"])
        for place, node in enumerate(nodes, 1):
            if node.known("name", "policy", "checks"):
                policy = node["policy"].get(one_of(REJECT, ACCEPT, FINAL, *_NEWER_POLICIES), REJECT)
                if policy == FINAL and place < len(nodes):
                    node["policy"].fault(f"only the last tier can be {FINAL}")
                name = node["name"].get(text, f"tier {place}")
                checks = self._checks(node["checks"], folder)
                tiers.append(Tier(name, _NEWER_POLICIES.get(policy, policy), checks))
        return tuple(tiers)

    def _checks(self, node: Node, folder: Path) -> tuple[Check, ...]:
        checks = [
            self._check(item, folder) for item in _some(node) if item.require(mapping) is not None
        ]
        return tuple(check for check in checks if check)

    def _check(self, node: Node, folder: Path) -> Check | None:
        if (kind := node["type"].require(one_of(*_CHECK_KEYS))) is None:
            return None
        node.known("type", *_CHECK_KEYS[kind])
        match kind:
            case "file-exists":
                path = node["path"].require(_path)
                return FileExists(path) if path else None
            case "file-content":
                return _file_content(node)
            case "maven-build":
                goals = " ".join(node["goals"].each(text)).split()
                return MavenBuild(tuple(goals or ("clean", "test")))
            case "coverage-preservation":
                return Coverage()
            case "coverage-improvement":
                return Coverage(full_marks=node["min"].get(_gain, 50.0))
        return self._test_quality(node, folder)

    def _test_quality(self, node: Node, folder: Path) -> Check | None:
        model = node["model"].get(_name, "claude-sonnet-4-6")
        if (name := node["prompt"].require(_path)) is None:
            return None
        if _leaves(folder / name, folder):
            node["prompt"].fault(f"{name} is a link that leaves the benchmark's folder")
            return None
        lacks, rubric = [], ""
        if not os.path.isfile(folder / name):
            lacks.append(f"its prompt {name} is missing")
        else:
            rubric = node["prompt"].get(lambda _: _name(read_text(folder / name, TaskError)), "")
        if self.gateway is None:
            lacks.append("it has no model to call (pass gateway= to load_tasks)")
        if lacks:
            why = f"test-quality-llm cannot judge: {' and '.join(lacks)}"
            node.warn(f"{why}. Work that reaches this check will be ungraded")
            return Unusable(why)
        if not (rubric and self.gateway):
            return None
        return TestQuality(QualityJudge(rubric, model=model, gateway=self.gateway))


def _some(node: Node) -> list[Node]:
    if node.value is None or node.value == []:
        node.fault("needs at least one entry")
    return list(node)


def _file_content(node: Node) -> Check | None:
    path, expected = node["path"].require(_path), node["expected"].require(_quoted)
    match: Any = node["match"].get(one_of("EXACT", "CONTAINS", "REGEX"), "EXACT").lower()
    if expected is None:
        return None
    try:
        re.compile(expected if match == "regex" else "")
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        node["expected"].fault(f"is no regular expression that Python can read: {error}")
        return None
    return FileContent(path, expected, match=match) if path else None


def _baseline(root: Node, jury: Jury) -> float | None:
    if not jury.has(Coverage):
        return None
    if not (root["post"].value or jury.has(MavenBuild)):
        root["post"].fault("needs a command that writes the JaCoCo report: the agent's is not read")
    node = root["metadata"]["baselineCoverage"]
    if node.value is None:
        node.fault("is required by the jury's coverage checks: give the line coverage in percent")
    return node.get(_percent)


def _workspace(folder: Path, document: Document) -> Files:
    path = folder / "workspace"
    if not os.path.lexists(path):
        return Files()
    files = Files(Path(os.path.realpath(path)), exclude=(".gitkeep",), scripts=True)
    try:
        links = [""] if _leaves(path, folder) else files.links_out()
    except OSError as error:
        document.faults.append(Fault(f"cannot be read: {error}", file=str(path)))
    else:
        message = "is a link that leaves its folder: copy in what it points to"
        document.faults += [Fault(message, file=str(path / link)) for link in links]
    return files


def _reads_git(jury: Jury) -> bool:
    """Commits do not cross to a clean room, whose setup makes a repository of its own."""
    paths = [check.path for check in jury.checks if isinstance(check, FileExists | FileContent)]
    return any(within(path, ".git") for path in paths) or any(
        re.search(r"(?<![\w.-])git\s", command) for command in jury.post
    )


def _leaves(path: Path, folder: Path) -> bool:
    return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _quoted(value: object) -> str:
    """YAML reads 1.10 as 1.1 and 007 as 7, so a number will not do where each character counts."""
    if isinstance(value, int | float):
        raise ValueError(f"expected text (put it in quotes), got {value!r}")
    return text(value)


def _name(value: object) -> str:
    if not _quoted(value).strip():
        raise ValueError("is empty")
    return text(value)


def _path(value: object) -> str:
    return relative_path(text(value))


def _percent(value: object) -> float:
    if not 0 <= number(value) <= 100:
        raise ValueError(f"expected a percentage from 0 to 100, got {value!r}")
    return number(value)


def _gain(value: object) -> float:
    if not _percent(value):
        raise ValueError("must be more than 0")
    return number(value)
