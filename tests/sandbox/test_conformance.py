import pytest

from agentbench.testing import DriverConformance
from support.sandboxes import BUSYBOX, docker_driver


class TestBothDrivers(DriverConformance):
    pass


class TestBusyBox(DriverConformance):
    @pytest.fixture
    def driver(self):
        return docker_driver(BUSYBOX)
