from search import find

assert [find([1, 3, 5], item) for item in (1, 3, 5, 6)] == [0, 1, 2, None]
