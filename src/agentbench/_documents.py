"""Reading YAML and JSON that people wrote: bounded, and with every fault placed."""

import difflib
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, overload

import attrs
import isodate
from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import YAMLError

from agentbench._values import seconds
from agentbench.errors import Fault, InputError

T = TypeVar("T")
MAX_YAML_BYTES = 256 << 10
MAX_DEPTH = 32
MAX_NODES = 50_000


@attrs.define
class Document:
    """A parsed file, and all that reading it has found wrong so far."""

    file: str
    data: Any
    tree: nodes.Node | None = None
    faults: list[Fault] = attrs.Factory(list)
    warnings: list[Fault] = attrs.Factory(list)

    @property
    def root(self) -> "Node":
        return Node(self, (), self.data)

    def place(self, path: tuple[Any, ...], message: str) -> Fault:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
        line = None if self.tree is None else _line(self.tree, path)
        return Fault(message, file=self.file, line=line, key=key.removeprefix(".") or None)


@attrs.frozen
class Node:
    """A place in a document. A wrong value is noted there and reads as absent."""

    document: Document
    path: tuple[Any, ...]
    value: Any

    def __getitem__(self, key: Any) -> "Node":
        value = self.value.get(key) if isinstance(self.value, dict) else None
        return Node(self.document, (*self.path, key), value)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __iter__(self) -> Iterator["Node"]:
        for index, value in enumerate(self.get(_sequence) or ()):
            yield Node(self.document, (*self.path, index), value)

    def items(self) -> Iterator[tuple[str, "Node"]]:
        for key in self.get(mapping) or ():
            yield str(key), self[key]

    def known(self, *keys: str) -> bool:
        """Check that this is a mapping, and warn of any key but `keys`."""
        for key, child in self.items():
            if key not in keys:
                near = difflib.get_close_matches(key.lower(), keys, n=1)
                child.warn(
                    "unknown key, ignored" + (f"; did you mean {near[0]!r}?" if near else "")
                )
        return self.value is None or isinstance(self.value, dict)

    @overload
    def get(self, convert: Callable[[Any], T]) -> T | None: ...
    @overload
    def get(self, convert: Callable[[Any], T], default: T) -> T: ...
    def get(self, convert: Callable[[Any], T], default: T | None = None) -> T | None:
        """The value through `convert`, which raises `ValueError` for a wrong one."""
        if self.value is None:
            return default
        try:
            return convert(self.value)
        except ValueError as error:
            self.fault(str(error))
            return default

    def require(self, convert: Callable[[Any], T]) -> T | None:
        if self.value is None:
            self.fault("is required")
        return self.get(convert)

    def each(self, convert: Callable[[Any], T]) -> list[T]:
        return [value for item in self if (value := item.require(convert)) is not None]

    def fault(self, message: str) -> None:
        self.document.faults.append(self.document.place(self.path, message))

    def warn(self, message: str) -> None:
        self.document.warnings.append(self.document.place(self.path, message))


def read_text(path: Path, error: type[InputError], limit: int = MAX_YAML_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as cause:
        raise error([Fault(f"cannot be read: {cause.strerror}", file=str(path))]) from None
    return decode(data, str(path), error, limit)


def decode(data: bytes, file: str, error: type[InputError], limit: int) -> str:
    if len(data) > limit:
        raise error([Fault(f"is larger than the limit of {limit >> 10} KiB", file=file)])
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as cause:
        line = data.count(b"\n", 0, cause.start) + 1
        raise error([Fault("is not UTF-8: save it as UTF-8", file=file, line=line)]) from None


def read_yaml(path: Path, error: type[InputError]) -> Document:
    return parse_yaml(read_text(path, error), str(path), error)


def parse_yaml(source: str, file: str, error: type[InputError]) -> Document:
    try:
        _check_shape(source)
        yaml = YAML(typ="safe", pure=True)
        yaml.composer.warn_double_anchors = False
        tree = yaml.compose(source)
        data = None if tree is None else yaml.constructor.construct_document(tree)
    # Explicit tags and directives reach int(), dict look-ups and asserts in the library unguarded.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as cause:
        mark = getattr(cause, "problem_mark", None)
        problem = getattr(cause, "problem", None) or cause
        line = mark.line + 1 if mark else None
        raise error([Fault(f"is not usable YAML: {problem}", file=file, line=line)]) from None
    document = Document(file, data, tree)
    if (
        "\N{NO-BREAK SPACE}" in source
    ):  # Text pasted from a web page; a shell takes it for a letter.
        line = source.count("\n", 0, source.index("\N{NO-BREAK SPACE}")) + 1
        message = "holds a no-break space, which does not separate words as a plain space does"
        document.warnings.append(Fault(message, file=file, line=line))
    return document


def parse_json(source: str, file: str, error: type[InputError]) -> Document:
    try:
        return Document(file, json.loads(source))
    except RecursionError:
        raise error([Fault("is nested past the limit of the JSON parser", file=file)]) from None
    except ValueError as cause:
        line = getattr(cause, "lineno", None)
        raise error([Fault(f"is not valid JSON: {cause}", file=file, line=line)]) from None


def _check_shape(source: str) -> None:
    """Refuse deep or self-multiplying YAML from its events, before anything is built."""
    anchored: dict[str, tuple[int, int]] = {}  # Size and height of each finished anchor.
    opened: list[tuple[str, int]] = []
    deepest = [0]
    total = 0
    for event in YAML(typ="safe", pure=True).parse(source):
        if isinstance(event, events.AliasEvent):
            if event.anchor not in anchored or any(event.anchor == name for name, _ in opened):
                raise ValueError(f"the alias *{event.anchor} names no finished anchor")
            size, height = anchored[event.anchor]
            total += size
            deepest[-1] = max(deepest[-1], len(opened) + height)
        elif isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, total))
            deepest.append(len(opened))
            total += 1
        elif isinstance(event, events.CollectionEndEvent):
            (anchor, before), reached = opened.pop(), deepest.pop()
            anchored[anchor] = (total - before, reached - len(opened))
            deepest[-1] = max(deepest[-1], reached)
        elif isinstance(event, events.ScalarEvent):
            size = 1 + len(event.value) // 256  # An alias multiplies a long text too.
            anchored[event.anchor] = (size, 0)
            total += size
        if deepest[-1] > MAX_DEPTH:
            raise ValueError(f"it is nested past the limit of {MAX_DEPTH} levels")
        if total > MAX_NODES:
            raise ValueError(f"it is past the limit of {MAX_NODES} values, aliases expanded")


def _line(node: nodes.Node, path: tuple[Any, ...]) -> int:
    """The line of the deepest part of `path` that the document has."""
    line = node.start_mark.line
    for part in path:
        if isinstance(node, nodes.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, nodes.MappingNode) and (
            pairs := [pair for pair in node.value if pair[0].value == str(part)]
        ):
            key, node = pairs[-1]
            line = key.start_mark.line
        else:
            break
    return int(line) + 1


def _wrong(expected: str, value: Any) -> ValueError:
    kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
    shown = kinds.get(type(value)) or repr(value)[:60]
    return ValueError(f"expected {expected}, got {shown}")


def mapping(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise _wrong("a mapping", value)
    return value


def _sequence(value: Any) -> list[Any]:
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
