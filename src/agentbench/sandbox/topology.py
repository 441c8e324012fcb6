"""How a sandbox's services stand to each other: who waits for whom, and who is called what."""

import graphlib
from collections.abc import Iterator, Mapping
from typing import cast

import attrs

from agentbench.errors import Fault, TaskError
from agentbench.sandbox.service import MAIN, Service, as_name, options_of
from agentbench.sandbox.settings import as_mapping

MAX_SERVICES = 32
MAX_NETWORKS = 32
# The agent's container takes the rest from the spec, and runs no command of its own.
_FOR_MAIN = (
    *("depends_on", "files", "volumes", "networks", "aliases", "offline"),
    *("cap_add", "cap_drop", "_options"),
)
_PLAIN = Service()  # Making one checks all of its fields, and every spec needs one.


def as_services(services: Mapping[str, Service]) -> dict[str, Service]:
    """Check the services of a spec. Raises one `TaskError` with all that is wrong among them."""
    for name, service in as_mapping(services, "name to Service").items():
        if not isinstance(service, Service):
            raise ValueError(f"{as_name(name)} must be a Service, not {type(service).__name__}")
        as_name(name)
    if len(services) > MAX_SERVICES:
        raise ValueError(f"there are more than the limit of {MAX_SERVICES}")
    if len({name for service in services.values() for name in service.networks}) > MAX_NETWORKS:
        raise ValueError(f"they are on more networks than the limit of {MAX_NETWORKS}")
    faults = [
        Fault(message, key=f"services.{name}.{key}") for name, key, message in faults_in(services)
    ]
    if faults:
        raise TaskError(faults)
    return dict(services)


def faults_in(services: Mapping[str, Service]) -> Iterator[tuple[str, str, str]]:
    """Yield the service's name, its key and a message for each fault among the services."""
    for name, service in services.items():
        if name == MAIN:
            for key in _not_for_main(service):
                yield name, key, "does not apply to the agent's container: set it in the spec"
        elif not (service.image or service.build):
            yield name, "image", "is required, unless there is a build"
        for message in _impossible_waits(service, services):
            yield name, "depends_on", message
        if _shares_in_a_circle(services, name):
            yield name, "network_mode", "the services share each other's networks in a circle"
    try:
        start_order(services)
    except graphlib.CycleError as error:
        circle = cast("list[str]", error.args[1])
        yield circle[0], "depends_on", f"these wait for each other: {' -> '.join(circle)}"


def _impossible_waits(service: Service, services: Mapping[str, Service]) -> Iterator[str]:
    for other, condition in service.depends_on.items():
        if other != MAIN and other not in services:
            yield f"there is no service named {other!r}"
        elif condition == "completed" and other == MAIN:
            yield "waits for the agent's container, which never completes"
        elif condition == "completed" and services[other].restart == "always":
            yield f"waits for {other} to complete, which always restarts"


def _shares_in_a_circle(services: Mapping[str, Service], name: str) -> bool:
    seen = set()
    while name in services and name not in seen:
        seen.add(name)
        name = options_of(services[name]).network_of or ""
    return name in seen


def _not_for_main(service: Service) -> list[str]:
    names = [field.name for field in attrs.fields(Service) if field.name not in _FOR_MAIN]
    return [name for name in names if getattr(service, name) != getattr(_PLAIN, name)]


def with_main(services: Mapping[str, Service]) -> dict[str, Service]:
    """Return the services with an entry for the agent's container, whether or not they had one."""
    return {**services, MAIN: services.get(MAIN, _PLAIN)}


def start_order(services: Mapping[str, Service]) -> list[str]:
    """List the containers, the agent's among them, with each after those that it depends on."""
    graph = {name: list(service.depends_on) for name, service in with_main(services).items()}
    return list(graphlib.TopologicalSorter(graph).static_order())


def waiting_for_main(services: Mapping[str, Service]) -> set[str]:
    """Name the services that depend on the agent's container, directly or through others."""
    waiting = {MAIN}
    for name in start_order(services):
        if name != MAIN and waiting & services[name].depends_on.keys():
            waiting.add(name)
    return waiting - {MAIN}


def network_source(services: Mapping[str, Service], name: str) -> str:
    """Name the container whose network settings hold for `name`. Most have their own."""
    shared = options_of(services[name]).network_of if name in services else None
    return network_source(services, shared) if shared else name


def network_owner(services: Mapping[str, Service], name: str) -> str:
    """Name the container that holds the network interfaces that `name` uses.

    Among those that share theirs with the agent's container, that one does.
    """
    source = network_source(services, name)
    return MAIN if source == network_source(services, MAIN) else source
