import statistics

from median import median


def test_agrees_with_the_standard_library():
    values = [7, 1, 8, 2, 8, 1, 9, 4]
    for size in range(1, len(values) + 1):
        assert median(values[:size]) == statistics.median(values[:size])
