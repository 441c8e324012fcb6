from leap import is_leap

assert [is_leap(year) for year in (1900, 2000, 2023, 2024)] == [False, True, False, True]
