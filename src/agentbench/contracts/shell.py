"""Just enough of the shell's grammar to see where a word of a command line stands."""

import posixpath
import re

import attrs

SHELLS = re.compile(r"(ba|da|z|k|a)?sh")
INTERPRETERS = re.compile(rf"{SHELLS.pattern}|(python|pypy|perl|ruby|php|lua)[\d.]*|node|bun|\$.*")
# Expansions simple enough to step over.
_EXPANSION = re.compile(r"\$\{[\w:=+#%/.@-]*\}|\$\([\w ./-]*\)")
# After these, quoting follows other rules, and the rest is not understood.
_OPAQUE = re.compile(r"`|\$[({\[]")
_OPAQUE_UNQUOTED = re.compile(r"<<|\(\(|\[\[|\$['\"]")
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_PREFIXES = {"!", "{", "if", "then", "else", "elif", "do", "while", "until"} | {
    *("exec", "env", "time", "nohup", "command", "sudo")
}


@attrs.define
class Word:
    """`value` is the word without its quotes. A `dynamic` one has a part that the shell expands."""

    start: int
    end: int = 0
    value: str = ""
    dynamic: bool = False

    @property
    def program(self) -> str:
        return self.value if self.value.startswith("$") else posixpath.basename(self.value)


class Script:
    """The simple commands of `text`, and the quote in force at each position that is understood."""

    def __init__(self, text: str) -> None:
        self.commands: list[list[Word]] = [[]]
        self.quotes: dict[int, str] = {}
        self._text, self._quote = text, ""
        self._word: Word | None = None
        position = 0
        while position < len(text) and (step := self._step(position)):
            position += step

    def _step(self, at: int) -> int:
        """Take in what starts at `at`, and give its length; 0 if it is not understood."""
        text, char, quote = self._text, self._text[at], self._quote
        if quote == "'" and char != "'":
            return self._add(at, 1, char)
        if expansion := _EXPANSION.match(text, at):
            return self._add(at, len(expansion[0]), expansion[0], dynamic=True)
        if _OPAQUE.match(text, at) or (not quote and _OPAQUE_UNQUOTED.match(text, at)):
            self._add(at, 0, "", dynamic=True)
            return 0
        if char == "\\":
            return self._escape(at)
        if char in "'\"" and quote in ("", char):
            self._quote = "" if quote else char
            return self._add(at, 1, "")
        if quote or not (char in " \t\n;&|()<>" or (char == "#" and not self._word)):
            return self._add(at, 1, char, dynamic=char in ("$" if quote else "$*?[~"))
        self._word = None
        if char == "#":
            return len(text) - at if (end := text.find("\n", at)) < 0 else end - at
        if char in "\n;&|()" and text[at - 1 : at + 1] not in (">&", "<&", ">|"):
            self.commands.append([])
        return 1

    def _escape(self, at: int) -> int:
        following = self._text[at + 1 : at + 2]
        if following == "\n":
            return 2
        is_kept = not following or (self._quote and following not in '$`"\\')
        return self._add(at, 1 + len(following), "\\" * bool(is_kept) + following)

    def _add(self, at: int, length: int, value: str, *, dynamic: bool = False) -> int:
        if self._word is None:
            self._word = Word(at)
            self.commands[-1].append(self._word)
        self._word.end = at + length
        self._word.value += value
        self._word.dynamic |= dynamic
        if length == 1:
            self.quotes[at] = self._quote
        return length


def program_of(command: list[Word]) -> Word | None:
    """The word that names what a command runs."""
    named = (word for word in command if word.value not in _PREFIXES)
    return next((word for word in named if not _ASSIGNMENT.fullmatch(word.value)), None)


def operand_of(command: list[Word], interpreter: int) -> tuple[list[Word], Word | None]:
    """The options after the interpreter at that index, and the script or code that follows them."""
    options: list[Word] = []
    for word in command[interpreter + 1 :]:
        takes_value = options and re.fullmatch(r"[-+]\w*[oO]|-[WX]|--rcfile", options[-1].value)
        if not (takes_value or word.value.startswith(("-", "+"))):
            return options, word
        options.append(word)
    return options, None
