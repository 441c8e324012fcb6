"""The checks on `artifacts/model.patch`."""

import codecs
import re

_NAMED = re.compile(r"(?:diff --git|rename from|rename to|copy from|copy to|---|\+\+\+) (.*)")
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_UNSAFE = re.compile(r'(^|[ "])([ab]/)?/|(^|[ "/])(\.\.|\.git)(/|"|$| )', re.IGNORECASE)


def validate(data: bytes) -> None:
    """Raise `ValueError` unless this is a UTF-8 text diff whose paths stay in the repository."""
    try:
        lines = data.decode().split("\n")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8") from None
    named, old, new = False, 0, 0
    for line in lines:
        if "\0" in line or line.startswith(("GIT binary patch", "Binary files ")):
            raise ValueError("it is not a text diff")
        if (old > 0 or new > 0) and line[:1] in " +-\\":
            old, new = old - (line[:1] in " -"), new - (line[:1] in " +")
        elif hunk := _HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
        elif header := _NAMED.match(line):
            named = True
            _check_path(header[1].partition("\t")[0].strip())
    if not named:
        raise ValueError("it is not a diff")


def _check_path(name: str) -> None:
    plain = codecs.decode(name.encode(), "unicode_escape") if '"' in name else name
    if name != "/dev/null" and _UNSAFE.search(plain):
        raise ValueError(f"it names the unsafe path {name[:200]}")
