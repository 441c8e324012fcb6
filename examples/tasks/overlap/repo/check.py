from overlap import overlaps

assert overlaps((9, 11), (10, 12))
assert not overlaps((9, 10), (10, 11))
assert not overlaps((9, 10), (14, 15))
