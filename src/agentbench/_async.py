"""Concurrency that cancellation cannot leave half done."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

import anyio

T = TypeVar("T")


async def uninterrupted(awaitable: Awaitable[T]) -> T:
    """Finish `awaitable` even if cancelled meanwhile, and only then let the cancellation go on.

    A shielded scope alone does not hold against `Task.cancel()`.
    """
    task = asyncio.ensure_future(awaitable)
    cancelled = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled is not None:
        await abandon(task)
        raise cancelled
    return task.result()


async def abandon(task: "asyncio.Future[T]") -> None:
    """Cancel a task and wait for it to end, whatever it ends with."""
    if task.cancel():
        await uninterrupted(asyncio.wait([task]))
    if not task.cancelled():
        task.exception()
