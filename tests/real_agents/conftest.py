import socket

import pytest

from support.network import own_network


@pytest.fixture(autouse=True)
def _no_way_out(monkeypatch):
    """Cuts the test and its sandboxes off from the machine's network and its names."""
    real = socket.getaddrinfo

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):  # noqa: A002
        return real(host, port, family, type, proto, socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    with own_network():
        yield
