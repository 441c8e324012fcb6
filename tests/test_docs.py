"""A `python` block of the manual runs, after those above it on its page. A `py` block compiles."""

import ast
import inspect
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for block in re.finditer(r"^```(python|py)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        yield block[1], "\n" * text.count("\n", 0, block.start(2)) + block[2]


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if any(blocks(page))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
async def test_the_code_on_a_page_works(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for kind, source in blocks(page):
        code = compile(source, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if kind == "python" and inspect.iscoroutine(running := eval(code, namespace)):
            await running
