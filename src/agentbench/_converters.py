"""Makes converters of attrs fields raise the library's errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import attrs

from agentbench.errors import Fault, InputError

Fields = list["attrs.Attribute[Any]"]


@contextmanager
def blaming(error: type[InputError], key: str, *also: type[Exception]) -> Iterator[None]:
    """Turn a wrong value met in the block into `error`, naming the argument."""
    complaints: tuple[type[Exception], ...] = (ValueError, TypeError, *also)
    try:
        yield
    except complaints as cause:
        if isinstance(cause, error):
            raise
        raise error([Fault(str(cause), key=key)]) from None


def raising(error: type[InputError]) -> Callable[[type, Fields], Fields]:
    """A `field_transformer` under which every converter's complaint is an `error`."""

    def guard(field: "attrs.Attribute[Any]") -> "attrs.Attribute[Any]":
        convert: Any = field.converter
        if convert is None:
            return field

        def guarded(value: Any) -> Any:
            with blaming(error, field.name):
                return convert(value)

        return field.evolve(converter=guarded)

    return lambda _, fields: [guard(field) for field in fields]
