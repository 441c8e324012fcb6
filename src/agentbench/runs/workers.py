"""Bounded concurrency."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio

T = TypeVar("T")


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], limit: int) -> None:
    """Work through `items` in order, `limit` at a time. An error cancels the rest."""
    listed = list(items)
    queue = iter(listed)

    async def worker() -> None:
        for item in queue:
            await work(item)

    with first_error():
        async with anyio.create_task_group() as group:
            for _ in range(min(limit, len(listed))):
                group.start_soon(worker)


@contextmanager
def first_error() -> Iterator[None]:
    """Raise the first error of a task group as itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        error = group.exceptions[0]
        raise error from error.__cause__
