"""The stored form of values: JSON that carries its format version."""

import functools
import json
from typing import Any, TypeVar

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from agentbench.errors import RunError

T = TypeVar("T")
FORMAT = 1
NOT_STORED = {"stored": False}


class DamagedRecordError(RunError):
    """A record is not what this format writes."""


@functools.cache
def _converter() -> cattrs.Converter:
    def omitted(kind: type) -> dict[str, Any]:
        fields = attrs.fields(kind)
        left_out = [f for f in fields if f.type is bytes or not f.metadata.get("stored", True)]
        return {field.name: override(omit=True) for field in left_out}

    converter = cattrs.Converter()
    converter.register_unstructure_hook_factory(
        attrs.has, lambda kind: make_dict_unstructure_fn(kind, converter, **omitted(kind))
    )
    converter.register_structure_hook_factory(
        attrs.has, lambda kind: make_dict_structure_fn(kind, converter, **omitted(kind))
    )
    return converter


def dumps(value: object) -> bytes:
    """Fields of bytes, and those marked `NOT_STORED`, are left out."""
    record = {"format": FORMAT, **_converter().unstructure(value)}
    return json.dumps(record, indent=1, default=str).encode() + b"\n"


def loads(kind: type[T], data: bytes, key: str) -> T:
    """Unknown keys are ignored. Raises `DamagedRecordError`, or `RunError` for a newer format."""
    try:
        record = json.loads(data)
        if record["format"] <= FORMAT:
            return _converter().structure(record, kind)
    except (
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
        cattrs.BaseValidationError,
    ) as error:
        raise DamagedRecordError(f"{key} is damaged: {error}") from None
    raise RunError(
        f"{key} is in format {record['format']}, and this release reads up to {FORMAT}:"
        " upgrade agentbench"
    )
