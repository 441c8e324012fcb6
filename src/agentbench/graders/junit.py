"""JUnit XML reports."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

import attrs

_STATES = {"failure": "failed", "error": "failed", "skipped": "skipped"}


@attrs.frozen
class Case:
    group: str
    name: str
    state: str

    @property
    def full_name(self) -> str:
        return f"{self.group}.{self.name}" if self.group else self.name


def parse(report: bytes) -> list[Case]:
    """Raises `ValueError` unless the report is XML with a test in it."""
    try:
        elements = list(ElementTree.fromstring(report).iter("testcase"))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"the test report is not XML ({error})") from None
    if not elements:
        raise ValueError("the test report lists no test")
    return [
        Case(case.get("classname", ""), case.get("name", ""), _state(case)) for case in elements
    ]


def states(cases: Sequence[Case], required: Sequence[str]) -> list[tuple[str, str]]:
    """The name and state of each required test, or of every test if none is named."""
    if not required:
        return [(case.full_name, case.state) for case in cases]
    found = defaultdict(set)
    for case in cases:
        for name in (case.name, case.full_name):
            found[name].add(case.state)
    seen = [(name, found.get(name) or found.get(_dotted(name)) or {"absent"}) for name in required]
    return [(name, min(all_of - {"passed"}, default="passed")) for name, all_of in seen]


def _state(case: ElementTree.Element) -> str:
    if not case.get("name"):  # As pytest reports the test that was running when it was ended.
        return "interrupted"
    return next((_STATES[child.tag] for child in case if child.tag in _STATES), "passed")


def _dotted(pytest_id: str) -> str:
    address, bracket, parameters = pytest_id.partition("[")
    path, *names = address.split("::")
    return ".".join([path.removesuffix(".py").replace("/", "."), *names]) + bracket + parameters
