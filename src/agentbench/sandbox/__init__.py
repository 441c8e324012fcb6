"""Sandboxes, apart from what runs them."""

from agentbench.sandbox.archives import Tree, TreeFile, add_masked
from agentbench.sandbox.bind import Bind, as_binds, bind_of
from agentbench.sandbox.binding import copy_binds, restore_read_only
from agentbench.sandbox.capabilities import capability, is_confined
from agentbench.sandbox.certificates import trust
from agentbench.sandbox.commands import KILLED, Capture, ExecResult, clip
from agentbench.sandbox.copying import MAX_ARCHIVE
from agentbench.sandbox.delivery import Delivery
from agentbench.sandbox.details import Details, in_doubt, read_details
from agentbench.sandbox.driver import SandboxDriver
from agentbench.sandbox.entrypoint import await_health, for_another_user, start_entrypoint
from agentbench.sandbox.image import Healthcheck, ImageFacts
from agentbench.sandbox.listing import StartsFromImage, list_folder
from agentbench.sandbox.network import (
    Network,
    NetworkLike,
    address_range,
    as_host,
    as_network,
    covers,
    first_restricted,
    intersect,
)
from agentbench.sandbox.paths import copy_target, join, target_of
from agentbench.sandbox.protocols import (
    Footprint,
    SandboxBackend,
    Sink,
    SupportsDiversion,
    SupportsFootprint,
    SupportsKillAll,
    SupportsNetwork,
    discard,
)
from agentbench.sandbox.readiness import healthcheck_of
from agentbench.sandbox.sandbox import (
    Opening,
    Sandbox,
    Snapshot,
    SupportsSnapshots,
    duties_of,
    listen_to,
)
from agentbench.sandbox.scripting import run_script
from agentbench.sandbox.service import (
    MAIN,
    Attachment,
    Service,
    ServiceOptions,
    as_name,
    as_restart,
    as_service_env,
    options_of,
)
from agentbench.sandbox.settings import BuildOptions, as_cpus, as_megabytes, as_platform
from agentbench.sandbox.shared import SharedFiles, SharedFolder, architecture_of
from agentbench.sandbox.spec import (
    DEFAULT_WORKDIR,
    SandboxSpec,
    build_options_of,
    defers_services,
    expect_spec,
    has_other_users,
    with_deferred_services,
    with_other_users,
)
from agentbench.sandbox.supervisor import (
    await_services,
    service_logs,
    service_warnings,
    starting_services,
)
from agentbench.sandbox.topology import (
    MAX_NETWORKS,
    MAX_SERVICES,
    faults_in,
    network_owner,
    network_source,
    start_order,
    with_main,
)
from agentbench.sandbox.transfer import MAX_FILE, grant, put, read_tree

__all__ = [
    "DEFAULT_WORKDIR",
    "KILLED",
    "MAIN",
    "MAX_ARCHIVE",
    "MAX_FILE",
    "MAX_NETWORKS",
    "MAX_SERVICES",
    "Attachment",
    "Bind",
    "BuildOptions",
    "Capture",
    "Delivery",
    "Details",
    "ExecResult",
    "Footprint",
    "Healthcheck",
    "ImageFacts",
    "Network",
    "NetworkLike",
    "Opening",
    "Sandbox",
    "SandboxBackend",
    "SandboxDriver",
    "SandboxSpec",
    "Service",
    "ServiceOptions",
    "SharedFiles",
    "SharedFolder",
    "Sink",
    "Snapshot",
    "StartsFromImage",
    "SupportsDiversion",
    "SupportsFootprint",
    "SupportsKillAll",
    "SupportsNetwork",
    "SupportsSnapshots",
    "Tree",
    "TreeFile",
    "add_masked",
    "address_range",
    "architecture_of",
    "as_binds",
    "as_cpus",
    "as_host",
    "as_megabytes",
    "as_name",
    "as_network",
    "as_platform",
    "as_restart",
    "as_service_env",
    "await_health",
    "await_services",
    "bind_of",
    "build_options_of",
    "capability",
    "clip",
    "copy_binds",
    "copy_target",
    "covers",
    "defers_services",
    "discard",
    "duties_of",
    "expect_spec",
    "faults_in",
    "first_restricted",
    "for_another_user",
    "grant",
    "has_other_users",
    "healthcheck_of",
    "in_doubt",
    "intersect",
    "is_confined",
    "join",
    "list_folder",
    "listen_to",
    "network_owner",
    "network_source",
    "options_of",
    "put",
    "read_details",
    "read_tree",
    "restore_read_only",
    "run_script",
    "service_logs",
    "service_warnings",
    "start_entrypoint",
    "start_order",
    "starting_services",
    "target_of",
    "trust",
    "with_deferred_services",
    "with_main",
    "with_other_users",
]
