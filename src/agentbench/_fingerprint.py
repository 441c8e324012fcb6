"""Hashes of what values hold, which are the same on any machine and name none of its paths."""

import dataclasses
import functools
import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from typing import Any

import attrs

from agentbench._files import Files


def fingerprint(value: object) -> str:
    """This blocks, to read files.

    Frozen attrs classes and dataclasses count by their fields, less those that are not compared,
    are marked `metadata={"fingerprint": False}` or have their default, so that a later release
    can add a field. Functions count by their source, and any other object by its class alone.
    """
    return hashlib.sha256(repr(_describe(value)).encode()).hexdigest()[:32]


def fingerprints(value: object) -> dict[str, str]:
    """One for each field, so that a difference can be named."""
    return {name: fingerprint(part) for name, part in _fields(value)}


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def folders_in(value: object) -> Iterator[str]:
    """The folders of this machine that a value reads its files from."""
    if isinstance(value, Files):
        yield from [os.fspath(value.folder)] if value.folder else []
    elif isinstance(value, tuple | list):
        for item in value:
            yield from folders_in(item)
    else:
        for _, part in _fields(value):
            yield from folders_in(part)


def _describe(value: Any) -> object:
    if isinstance(value, str | bytes | int | float | None):
        return value
    if isinstance(value, Files):
        return value.digest()
    if isinstance(value, Mapping):
        return sorted(((str(key), _describe(value[key])) for key in value), key=lambda x: x[0])
    if isinstance(value, Set):
        return sorted(repr(_describe(item)) for item in value)
    if isinstance(value, tuple | list):
        return [_describe(item) for item in value]
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, value.keywords))
    if inspect.isroutine(value):
        with suppress(OSError, TypeError):
            return inspect.getsource(value)
        return value.__qualname__
    return type(value).__name__, sorted((name, _describe(part)) for name, part in _fields(value))


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if attrs.has(kind) and kind.__setattr__.__name__ == "_frozen_setattrs":
        for field in attrs.fields(kind):
            part = getattr(value, field.name)
            if (
                field.eq
                and field.metadata.get("fingerprint", True)
                and not _is_default(field, part)
            ):
                yield field.name, part
    elif dataclasses.is_dataclass(kind) and value.__dataclass_params__.frozen:
        yield from ((f.name, getattr(value, f.name)) for f in dataclasses.fields(kind) if f.compare)


def _is_default(field: Any, value: object) -> bool:
    default = field.default
    if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
        default = attrs.NOTHING if default.takes_self else default.factory()
    if default is not attrs.NOTHING and field.converter:
        default = field.converter(default)
    return type(default) is type(value) and (default == value) is True
