"""What a sandbox may reach: `"open"`, `"none"` or a list of hosts."""

import ipaddress
import re
from collections.abc import Iterable
from typing import Literal
from urllib.parse import urlsplit

Network = Literal["open", "none"] | tuple[str, ...]
NetworkLike = str | Iterable[str]

_NAME = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z0-9_-]*[a-z_-][a-z0-9_-]*")


def as_network(network: NetworkLike) -> Network:
    if network == "open":
        return "open"
    if network == "none":
        return "none"
    is_list = isinstance(network, Iterable) and not isinstance(network, str)
    hosts = tuple(sorted({as_host(item) for item in network})) if is_list else ()
    if not hosts:
        raise ValueError(f'expected "open", "none" or a non-empty list of hosts, got {network!r}')
    return hosts


def as_host(entry: object) -> str:
    """The name, `*.` wildcard, IPv4 address or range that an entry of an allowlist stands for."""
    text = str(entry).strip()
    if addresses := address_range(text):
        return str(addresses).removesuffix("/32")
    try:
        host = urlsplit(text if "://" in text else f"//{text}").hostname or ""
        host = host.removesuffix(".").encode("idna").decode()
    except ValueError:
        host = ""
    mistyped_range = address_range(host) and "/" in text and "://" not in text
    if (
        not isinstance(entry, str)
        or mistyped_range
        or not (address_range(host) or _NAME.fullmatch(host))
    ):
        raise ValueError(f"{entry!r} is no host, *.wildcard, URL, IPv4 address or IPv4 range")
    return host


def address_range(host: str) -> ipaddress.IPv4Network | None:
    try:
        return ipaddress.IPv4Network(host, strict=False)
    except ValueError:
        return None


def covers(rule: str, host: str) -> bool:
    """Whether all that `host` stands for is allowed by `rule`. Both come from `as_host`."""
    outer, inner = address_range(rule), address_range(host)
    if outer or inner:
        return bool(outer and inner and inner.subnet_of(outer))
    return rule == host or (rule.startswith("*.") and host.endswith(rule[1:]))


def first_restricted(*networks: Network) -> Network:
    """What to open a sandbox with, whose phases need `networks`. Not all can narrow an open one."""
    return next((network for network in networks if network != "open"), "open")


def intersect(first: Network, second: Network) -> Network:
    """What both allow."""
    if first == "open" or second == "open":
        return second if first == "open" else first
    if first == "none" or second == "none":
        return "none"
    shared = {
        host
        for hosts, rules in ((first, second), (second, first))
        for host in hosts
        if any(covers(rule, host) for rule in rules)
    }
    return tuple(sorted(shared)) or "none"
