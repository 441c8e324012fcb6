import math

from pages import page_count


def test_rounds_up():
    for per_page in range(1, 8):
        assert all(page_count(n, per_page) == math.ceil(n / per_page) for n in range(40))
