"""What several test modules share."""

import os

import pytest


def unavailable(reason):
    """Skip a test whose real component is missing here. Where all must run, fail it instead."""
    if os.environ.get("AGENTBENCH_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)
