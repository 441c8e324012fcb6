from itertools import combinations, product

from overlap import overlaps


def test_meetings_clash_only_when_they_share_an_hour():
    for first, second in product(combinations(range(6), 2), repeat=2):
        assert overlaps(first, second) == bool(set(range(*first)) & set(range(*second)))
