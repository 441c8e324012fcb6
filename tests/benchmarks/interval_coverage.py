"""The table of coverage in docs/statistics.md.

Run from the repository's root: PYTHONPATH=tests python tests/benchmarks/interval_coverage.py
"""

from itertools import product
from statistics import fmean

from support.simulation import SHAPES, paired_coverage, rate_coverage

RUNS = 1000

if __name__ == "__main__":
    for size in product((5, 10, 30, 100), (1, 5)):
        means, gains = (0.05, 0.2, 0.5, 0.7, 0.9), (0, 0.05, 0.2, 0.4)
        rates = [rate_coverage(*case, *size, RUNS) for case in product(SHAPES, means)]
        pairs = {case: paired_coverage(*case, *size, RUNS) for case in product(SHAPES, gains)}
        held = [coverage for coverage, _ in pairs.values()]
        alarms = max(pairs[shape, 0][1] for shape in SHAPES)
        figures = fmean(rates), min(rates), fmean(held), min(held), alarms
        print("|", " | ".join([*map(str, size), *(f"{figure:.1%}" for figure in figures)]), "|")
