import importlib.util
import json

import pytest

import agentbench as ab
from support import benchmarks, unavailable
from support.agents import write
from support.harbor import PREBUILT, task_folder


def ids_of(*arguments, **options):
    return [task.id for task in ab.load_tasks(*arguments, **options)]


def row(name, **columns):
    if not importlib.util.find_spec("swebench"):
        unavailable("needs the swebench extra")
    return benchmarks.swebench_row(instance_id=name, image="unused", **columns)


@pytest.fixture(params=["harbor", "agent-bench", "swebench"])
def partly_broken(request, tmp_path):
    """A source whose task `light` is sound, and whose `bad-1` and `bad-2` are not."""
    if request.param == "harbor":
        task_folder(tmp_path / "light")
        task_folder(tmp_path / "bad-1", "not toml")
        return task_folder(tmp_path / "bad-2", PREBUILT + "cpus = 0").parent
    if request.param == "agent-bench":
        files = {"tasks/bad-1/task.yaml": "[", "tasks/second/task.yaml": "id: bad-2"}
        return write(benchmarks.agent_bench(tmp_path), files)
    rows = [row("bad-1", base_commit=None), row("light"), row("bad-2", problem_statement=None)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "rows.jsonl"


def test_one_bad_task_does_not_hide_anothers_faults(partly_broken):
    with pytest.raises(ab.TaskError) as caught:
        ab.load_tasks(partly_broken)

    assert len({(fault.file, fault.line) for fault in caught.value.faults}) == 2


def test_with_ids_only_the_faults_of_those_tasks_count(partly_broken):
    with pytest.raises(ab.TaskError) as caught:
        ab.load_tasks(partly_broken, ids=["light", "bad-1"])

    assert [bool(fault.file) for fault in caught.value.faults] == [True]
    assert ids_of(partly_broken, ids="light") == ["light"]


def test_an_unknown_id_is_an_error(partly_broken):
    with pytest.raises(ab.TaskError, match=r"^dark: there is no task with this id"):
        ab.load_tasks(partly_broken, ids=["light", "dark"])


def test_a_tree_of_harbor_tasks_is_sorted_by_id(tmp_path, monkeypatch):
    task_folder(tmp_path / "a/deep/zebra", files={"environment/inner/task.toml": "not a task"})
    task_folder(tmp_path / "b", '[task]\nname = "org/yak"\n' + PREBUILT)
    task_folder(tmp_path / ".cache/hidden")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path / "a/deep/zebra")

    assert ids_of(tmp_path) == ["org/yak", "zebra"]
    assert ids_of(".") == ids_of("task.toml") == ["zebra"]
    with pytest.raises(ab.TaskError, match="did you mean 'org/yak'"):
        ab.load_tasks(tmp_path, ids="yak")


def test_two_tasks_with_one_id_are_an_error_that_names_both(tmp_path):
    task_folder(tmp_path / "a/same")
    task_folder(tmp_path / "b/same")

    with pytest.raises(ab.TaskError, match=r"b/same: 'same' is also the id of .*a/same"):
        ab.load_tasks(tmp_path)


def test_skipping_the_unsupported_does_not_skip_the_broken(tmp_path):
    task_folder(tmp_path / "broken", "not toml")

    with pytest.raises(ab.TaskError, match="not usable TOML"):
        ab.load_tasks(tmp_path, skip_unsupported=True)


def test_rows_in_memory_are_read_once_and_sorted():
    assert ids_of(map(row, "bca"), ids=iter("ba")) == ["a", "b"]


def test_what_is_no_source_of_tasks_is_refused(tmp_path):
    causes = {tmp_path: "holds no tasks", tmp_path / "gone": "no such file", 7: "expected a path"}

    for source, cause in causes.items():
        with pytest.raises(ab.TaskError, match=cause):
            ab.load_tasks(source)
