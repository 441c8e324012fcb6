from search import find


def test_finds_what_is_there_and_nothing_else():
    for size in range(20):
        items = list(range(0, 2 * size, 2))
        for wanted in range(-1, 2 * size + 1):
            assert find(items, wanted) == (items.index(wanted) if wanted in items else None)
