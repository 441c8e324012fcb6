"""Converters to the kinds of value that files hold. Each raises `ValueError` for a wrong one."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import isodate

from agentbench._values import seconds


def _wrong(expected: str, value: Any) -> ValueError:
    kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
    shown = kinds.get(type(value)) or repr(value)[:60]
    return ValueError(f"expected {expected}, got {shown}")


def mapping(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise _wrong("a mapping", value)
    return value


def sequence(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise _wrong("a list", value)
    return value


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise _wrong("text (put it in quotes)", value)
    if "\0" in str(value):
        raise _wrong("text without a NUL character", value)
    str(value).encode()  # Refuses a lone surrogate, which an escape can make.
    return str(value)


def boolean(value: Any) -> bool:
    try:
        return attrs.converters.to_bool(str(value).strip())
    except ValueError:
        raise _wrong("true or false", value) from None


def number(value: Any) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise _wrong("a finite number", value)


def integer(value: Any) -> int:
    if not number(value).is_integer():
        raise _wrong("a whole number", value)
    return int(value) if str(value).lstrip("-").isdecimal() else int(number(value))


def duration(value: Any) -> float:
    """An ISO 8601 duration, in any letter case, as seconds."""
    try:
        return seconds(isodate.parse_duration(text(value).strip().upper()))
    except (ValueError, ArithmeticError):
        raise _wrong("a positive ISO 8601 duration such as PT10M", value) from None


def one_of(*choices: str) -> Callable[[Any], str]:
    """A converter to one of `choices`, in any letter case."""

    def convert(value: Any) -> str:
        for choice in choices:
            if str(value).strip().lower() == choice.lower():
                return choice
        raise _wrong(f"one of {', '.join(choices)}", value)

    return convert
