"""One file's change in git's diff format. What is not UTF-8 text is written as a binary patch."""

import base64
import difflib
import hashlib
import os
import re
import string
import zlib
from collections.abc import Iterator
from typing import Any

import attrs

FILE, EXECUTABLE, LINK = "100644", "100755", "120000"
MAX_FILE = 8 << 20
MAX_PATCH = 16 << 20
_MAX_COMPARISONS = 10_000_000  # Past this, difflib is too slow to be worth a shorter diff.
_LENGTHS = " " + string.ascii_uppercase + string.ascii_lowercase


@attrs.frozen
class Version:
    mode: str
    content: bytes


def diff(path: str, old: Version | None, new: Version | None) -> str:
    if old == new:
        return ""
    if old and new and (old.mode == LINK) != (new.mode == LINK):
        return diff(path, old, None) + diff(path, None, new)
    before, after = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    head = f"diff --git {before} {after}\n"
    if old and new:
        head += f"old mode {old.mode}\nnew mode {new.mode}\n" * (old.mode != new.mode)
    elif only := old or new:
        head += f"{'deleted' if old else 'new'} file mode {only.mode}\n"
    same_mode = f" {old.mode}" if old and new and old.mode == new.mode else ""
    head += f"index {_object_id(old)}..{_object_id(new)}{same_mode}\n"
    first, second = old.content if old else b"", new.content if new else b""
    if first == second:
        return head
    a, b = _lines(first), _lines(second)
    if a is None or b is None:
        return head + _binary(second)
    head += f"--- {before if old else '/dev/null'}\n+++ {after if new else '/dev/null'}\n"
    return head + "".join(_hunks(a, b))


def _quoted(name: str) -> str:
    if re.fullmatch(r"[!#-\[\]-~]+", name):
        return name
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(name)) + '"'


def _object_id(version: Version | None) -> str:
    if version is None:
        return "0" * 40
    data = b"blob %d\0%b" % (len(version.content), version.content)
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def _lines(content: bytes) -> list[str] | None:
    try:
        return None if b"\0" in content else re.findall(r"[^\n]*\n|[^\n]+", content.decode())
    except UnicodeDecodeError:
        return None


def _binary(content: bytes) -> str:
    packed = zlib.compress(content)
    pieces = (packed[start : start + 52] for start in range(0, len(packed), 52))
    rows = (_LENGTHS[len(piece)] + base64.b85encode(piece, pad=True).decode() for piece in pieces)
    return f"GIT binary patch\nliteral {len(content)}\n" + "\n".join(rows) + "\n\n"


class _Matcher(difflib.SequenceMatcher[str]):
    """Compares only what lies between the common start and the common end."""

    def __init__(self, a: list[str], b: list[str]) -> None:
        start = _in_common(a, b)
        end = _in_common(a[start:][::-1], b[start:][::-1])
        last_a, last_b = len(a) - end, len(b) - end
        middle: list[Any] = [("replace", 0, last_a - start, 0, last_b - start)]
        if 0 < (last_a - start) * (last_b - start) <= _MAX_COMPARISONS:
            middle = difflib.SequenceMatcher(None, a[start:last_a], b[start:last_b]).get_opcodes()
        self._codes = [
            ("equal", 0, start, 0, start),
            *((tag, *(start + place for place in places)) for tag, *places in middle),
            ("equal", last_a, len(a), last_b, len(b)),
        ]

    def get_opcodes(self) -> list[Any]:
        return self._codes


def _in_common(a: list[str], b: list[str]) -> int:
    differing = (index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _hunks(a: list[str], b: list[str]) -> Iterator[str]:
    for group in _Matcher(a, b).get_grouped_opcodes(3):
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n"
        for tag, i, j, k, m in group:
            sides = [(" ", a[i:j])] if tag == "equal" else [("-", a[i:j]), ("+", b[k:m])]
            for sign, lines in sides:
                for line in lines:
                    yield sign + line + "\n\\ No newline at end of file\n" * (line[-1] != "\n")


def _span(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"
