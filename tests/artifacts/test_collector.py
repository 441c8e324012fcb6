import hashlib
import io
import tarfile

import pytest

import agentbench as ab
from agentbench import OutputFile, Outputs

DIFF = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- /etc/a comment\n+new\n"


@pytest.fixture
async def sandbox(local):
    async with local.open(ab.SandboxSpec()) as sandbox:
        yield sandbox


async def test_links_out_and_special_files_are_reported_and_never_followed(driver, tmp_path):
    script = """
        mkdir -p /out/sub; cd /out; echo outside >/private; echo kept >file; ln file hard
        ln -s /private absolute; ln -s ../private up; ln -s ../file sub/inside; mkfifo pipe
        ln -s .. sub/top; ln -s sub/top/../private through
    """
    files = [
        OutputFile(name, f"/out/{name}", required=False) for name in ("absolute", "pipe", "u*")
    ]
    async with driver.open(ab.SandboxSpec()) as sandbox:
        await sandbox.exec(script)
        found = await ab.ArtifactCollector(tmp_path).collect(
            sandbox, Outputs(archive="/out", files=tuple(files))
        )

    data = (tmp_path / "agent_output.tar.gz").read_bytes()
    assert dict(found) == {
        "agent_output.tar.gz": ab.Artifact(
            "agent_output.tar.gz", len(data), hashlib.sha256(data).hexdigest()
        )
    }
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        names = ["out", "out/file", "out/hard", "out/sub", "out/sub/inside", "out/sub/top"]
        assert sorted(tar.getnames()) == names
        assert {tar.extractfile(f"out/{n}").read() for n in ("file", "hard")} == {b"kept\n"}
    assert len(found.warnings) == 3 + 4


class Forging:
    """A backend that answers every read with a tar made to escape."""

    async def get_tar(self, path):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for name, kind, target in [
                ("out", tarfile.DIRTYPE, ""),
                ("out/../../escaped", tarfile.REGTYPE, ""),
                ("/absolute", tarfile.REGTYPE, ""),
                ("out/link", tarfile.SYMTYPE, "."),
                ("out/link/below", tarfile.REGTYPE, ""),
                ("out/hard", tarfile.LNKTYPE, "/etc/passwd"),
            ]:
                info = tarfile.TarInfo(name)
                info.type, info.linkname = kind, target
                tar.addfile(info)
        yield buffer.getvalue()


async def test_entries_that_climb_out_of_a_tar_are_reported_and_left_out(tmp_path):
    sandbox = ab.Sandbox(Forging())

    found = await ab.ArtifactCollector(tmp_path / "a").collect(sandbox, Outputs(archive="/out"))
    skipped = await sandbox.download("/out", tmp_path / "b/c")

    with tarfile.open(tmp_path / "a/agent_output.tar.gz") as tar:
        assert tar.getnames() == ["out", "out/link"]
    assert len(found.warnings) == len(skipped) == 4
    assert [path.name for path in (tmp_path / "b").iterdir()] == ["c"]
    assert [path.name for path in (tmp_path / "b/c").iterdir()] == ["link"]


async def test_a_single_file_is_archived_under_its_full_path(sandbox, tmp_path):
    await sandbox.write_file("/logs/out.txt", "text")
    await ab.ArtifactCollector(tmp_path).collect(sandbox, Outputs(archive="/logs/out.txt"))

    with tarfile.open(tmp_path / "agent_output.tar.gz") as tar:
        assert tar.extractfile("logs/out.txt").read() == b"text"


async def test_required_files_use_the_budget_first(sandbox, tmp_path):
    await sandbox.upload({"optional": "123456", "required": "123456", "small": "12"}, "/o")
    files = [
        OutputFile(n, f"/o/{n}", required=n == "required")
        for n in ("optional", "required", "small")
    ]

    found = await ab.ArtifactCollector(tmp_path, max_total_bytes=10).collect(
        sandbox, Outputs(files=tuple(files))
    )

    assert (
        sorted(found) == sorted(path.name for path in tmp_path.iterdir()) == ["required", "small"]
    )
    assert "total of 10 bytes" in found.warnings[0]


async def test_the_limits_on_files_archive_and_count_hold(sandbox, tmp_path):
    await sandbox.exec(
        f"mkdir /o; truncate -s {50 << 20} /o/full; truncate -s {(50 << 20) + 1} /o/over"
    )
    files = (OutputFile("over", "/o/over"), OutputFile("full", "/o/full"))
    collector = ab.ArtifactCollector(tmp_path, max_archive_bytes=1 << 20)

    with pytest.raises(ab.ArtifactError, match=r"required artifact over .* larger than") as caught:
        await collector.collect(sandbox, Outputs(archive="/o", files=files))
    with pytest.raises(ab.ContractError, match="at most 1 "):
        await ab.ArtifactCollector(tmp_path, max_files=1).collect(sandbox, Outputs(files=files))

    assert list(caught.value.collected) == ["full"]
    assert "larger than the limit" in caught.value.collected.warnings[0]


async def test_a_failed_upload_matters_only_for_a_required_file(sandbox, tmp_path):
    (tmp_path / "blocked").write_text("")
    collector = ab.ArtifactCollector(tmp_path / "blocked")
    optional = Outputs(files=(OutputFile("a", "/etc/hosts", required=False),))

    assert len((await collector.collect(sandbox, optional)).warnings) == 1
    with pytest.raises(ab.StoreError):
        await collector.collect(sandbox, Outputs(files=(OutputFile("a", "/etc/hosts"),)))


@pytest.mark.parametrize(
    ("patch", "problem"),
    [
        (DIFF, None),
        (DIFF.replace("--- a/x", "--- /dev/null"), None),
        ("prose", "not a diff"),
        (DIFF.encode() + b"\xff", "not UTF-8"),
        (DIFF + "GIT binary patch\n", "not a text diff"),
        (DIFF.replace("+++ b/x", "+++ b/../x"), "unsafe path"),
        (DIFF.replace("+++ b/x", "+++ /etc/x"), "unsafe path"),
        (DIFF.replace("+++ b/x", '+++ "b/\\056\\056/x"'), "unsafe path"),
        (DIFF + "diff --git a/x b/y\nrename to .git/config\n", "unsafe path"),
    ],
)
async def test_the_model_patch_is_stored_only_if_it_is_a_safe_text_diff(
    sandbox, tmp_path, patch, problem
):
    await sandbox.write_file("/p", patch)
    outputs = Outputs(files=(OutputFile("artifacts/model.patch", "/p", required=False),))

    found = await ab.ArtifactCollector(tmp_path).collect(sandbox, outputs)

    assert bool(found) is (problem is None)
    assert [problem in warning for warning in found.warnings] == [True] * bool(problem)
