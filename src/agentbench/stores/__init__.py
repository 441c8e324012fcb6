"""Where runs are kept."""

from agentbench.stores.base import Store, read
from agentbench.stores.local import LocalStore
from agentbench.stores.location import StoreLike, as_store

__all__ = ["LocalStore", "Store", "StoreLike", "as_store", "read"]
