def overlaps(first, second):
    return first[0] <= second[1] and second[0] <= first[1]
