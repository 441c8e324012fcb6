import pytest

import agentbench as ab
from agentbench.runs import schedule
from support.aws import Minio


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(schedule, "RETRY_PAUSES", (0.01,))
    monkeypatch.setattr(schedule, "OUTAGE_PAUSE", 0.05)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("minio").store(prefix="team")
    return ab.LocalStore(tmp_path / "runs")
