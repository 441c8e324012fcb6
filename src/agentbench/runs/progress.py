"""Showing how far a run is: a bar in a terminal or a notebook, and plain lines in a log."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from agentbench.trials import TrialResult

_LINE_SECONDS = 60
_BAR = "{desc} {bar} {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"
Show = Callable[[TrialResult], None]


class _Tally:
    def __init__(self, done: Iterable[TrialResult]) -> None:
        self.verdicts = Counter[bool | None]()
        self.cost = 0.0
        for result in done:
            self.add(result)

    def add(self, result: TrialResult) -> None:
        self.verdicts[result.passed] += 1
        self.cost += result.spent_usd or 0

    def __str__(self) -> str:
        text = f"{self.verdicts[True]} passed, {self.verdicts[False]} failed"
        text += f", {self.verdicts[None]} ungraded" * bool(self.verdicts[None])
        return text + f", ${self.cost:.2f}" * bool(self.cost)


@contextmanager
def showing(run_id: str, done: list[TrialResult], to_do: int, *, shown: bool) -> Iterator[Show]:
    """Gives a function to call with each new result."""
    if not shown or sys.stderr is None:
        yield lambda _: None
        return
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    display = _bar if in_notebook or sys.stderr.isatty() else _lines
    yield from display(run_id, _Tally(done), len(done) + to_do)


def _bar(run_id: str, tally: _Tally, total: int) -> Iterator[Show]:
    from tqdm import tqdm

    # With no monitor, tqdm starts no thread that would outlive the run.
    bar = type("Bar", (tqdm,), {"monitor_interval": 0})(
        desc=run_id,
        initial=tally.verdicts.total(),
        total=total,
        postfix=str(tally),
        bar_format=_BAR,
        miniters=1,
        smoothing=0,
        # A notebook shows stderr as an error.
        file=sys.stderr if sys.stderr.isatty() else sys.stdout,
        dynamic_ncols=sys.stderr.isatty(),
    )

    def show(result: TrialResult) -> None:
        tally.add(result)
        bar.set_postfix_str(str(tally), refresh=False)
        if not bar.update():  # Else it would be stale until the next trial ends, minutes on.
            bar.refresh()

    with bar:
        yield show


def _lines(run_id: str, tally: _Tally, total: int) -> Iterator[Show]:
    """A line at the start, at each tenth, after a quiet minute, and at the end."""
    last_count, last_time = -1, 0.0

    def write() -> None:
        nonlocal last_count, last_time
        if last_count != tally.verdicts.total():
            last_count, last_time = tally.verdicts.total(), time.monotonic()
            print(f"{run_id}: {last_count}/{total} trials, {tally}", file=sys.stderr, flush=True)

    def show(result: TrialResult) -> None:
        tally.add(result)
        is_due = time.monotonic() - last_time > _LINE_SECONDS
        if is_due or tally.verdicts.total() - last_count >= total / 10:
            write()

    write()
    try:
        yield show
    finally:
        write()
