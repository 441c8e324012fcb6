"""The store that a path or a URL names."""

from agentbench._values import StrPath
from agentbench.stores.base import Store
from agentbench.stores.local import LocalStore

StoreLike = Store | StrPath


def as_store(store: StoreLike) -> Store:
    return store if isinstance(store, Store) else LocalStore(store)
