"""Reading files that people wrote: bounded, and with every fault placed."""

from agentbench._documents.document import Document, Node, nearest
from agentbench._documents.kinds import boolean, duration, integer, mapping, number, one_of, text
from agentbench._documents.reading import (
    MAX_DEPTH,
    MAX_YAML_BYTES,
    decode,
    no_break_space,
    parse_json,
    parse_yaml,
    read_gitignore,
    read_text,
    read_yaml,
)

__all__ = [
    "MAX_DEPTH",
    "MAX_YAML_BYTES",
    "Document",
    "Node",
    "boolean",
    "decode",
    "duration",
    "integer",
    "mapping",
    "nearest",
    "no_break_space",
    "number",
    "one_of",
    "parse_json",
    "parse_yaml",
    "read_gitignore",
    "read_text",
    "read_yaml",
    "text",
]
