"""The public interface is released for good, so any change to it must be made on purpose.

To accept an addition: python tests/test_interface.py >tests/interface.txt
"""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import attrs

MODULES = ["agentbench", "agentbench.graders", "agentbench.testing", "agentbench.ray"]


def signature(function):
    """Names, kinds and simple defaults. Annotations print differently from Python to Python."""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=default(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def default(value):
    is_simple = value is inspect.Parameter.empty or isinstance(value, str | int | float | None)
    return value if is_simple and value is not attrs.NOTHING else ...


def describe(name, value):
    if inspect.isroutine(value):
        yield f"{'async ' * inspect.iscoroutinefunction(value)}{name}{signature(value)}"
    elif not inspect.isclass(value):
        yield name
    elif issubclass(value, Exception):
        yield f"{name} < {', '.join(base.__name__ for base in value.__bases__)}"
    else:
        is_protocol = getattr(value, "_is_protocol", False)
        yield f"protocol {name}" if is_protocol else f"class {name}{signature(value)}"
        for member in sorted(dir(value)):
            if not re.match("_|test_", member):
                yield from describe(f"{name}.{member}", getattr(value, member))


def listing():
    lines = []
    for module in map(importlib.import_module, MODULES):
        lines.append(f"# {module.__name__}")
        for name in sorted(module.__all__):
            lines += describe(name, getattr(module, name))
    return lines


def test_the_public_names_and_signatures_are_those_on_record():
    assert listing() == Path(__file__).with_name("interface.txt").read_text().splitlines()


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, agentbench; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    heavy = {"aiodocker", "aiobotocore", "botocore", "aiohttp", "jinja2", "pandas", "ray", "tqdm"}
    assert "agentbench.runs" in loaded
    assert heavy.isdisjoint(loaded)


if __name__ == "__main__":
    print(*listing(), sep="\n")
