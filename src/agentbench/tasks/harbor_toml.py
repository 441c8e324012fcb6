"""Reading `task.toml`, with each fault on its line."""

import re
import tomllib
from collections import Counter
from pathlib import Path

import attrs

from agentbench._documents import MAX_DEPTH, Document, no_break_space, read_text
from agentbench.errors import Fault, TaskError

_PART = r"""[\w-]++|"[^"\n]*+"|'[^'\n]*+'"""
_KEY = rf"(?:{_PART})(?:[ \t]*+\.[ \t]*+(?:{_PART}))*+"
_STATEMENT = re.compile(rf"[ \t]*+(?:(\[\[?)[ \t]*+({_KEY})[ \t]*+\]|({_KEY})[ \t]*+=)")
_LONG_TEXT = re.compile(r"""(\"\"\"|''').*?\1""", re.DOTALL)
_Path = tuple[str, ...]


@attrs.define
class TomlDocument(Document):
    """`lacking` holds what the file asks for and the library cannot do."""

    lacking: list[Fault] = attrs.Factory(list)


def read_toml(path: Path) -> TomlDocument:
    source = read_text(path, TaskError)
    try:
        lines = _lines(source)
        return TomlDocument(str(path), tomllib.loads(source), lines)
    except (ValueError, RecursionError) as cause:
        at = re.search(r"at line (\d+)", str(cause))
        fault = Fault(f"is not usable TOML: {cause}", file=str(path), line=at and int(at[1]))
        raise TaskError([fault, *no_break_space(source, str(path))]) from None


def _lines(source: str) -> dict[_Path, int]:
    """Where each key is first named. The parser does not say, so this looks at line starts."""
    lines: dict[_Path, int] = {}
    table: _Path = ()
    repeats = Counter[_Path]()
    bare = _LONG_TEXT.sub(lambda text: "\n" * text[0].count("\n"), source)
    for number, line in enumerate(bare.split("\n"), 1):
        if not (found := _STATEMENT.match(line)):
            continue
        path: _Path = tuple(part.strip("\"'") for part in re.findall(_PART, found[2] or found[3]))
        if len(path) > MAX_DEPTH:
            raise ValueError(f"a key has over {MAX_DEPTH} parts (at line {number})")
        if found[1] == "[[":
            repeats[path] += 1
            path = (*path, str(repeats[path] - 1))
        table, path = (path, path) if found[1] else (table, table + path)
        for length in range(1, len(path) + 1):
            lines.setdefault(path[:length], number)
    return lines
