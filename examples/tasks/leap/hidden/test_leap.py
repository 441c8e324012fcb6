import calendar

from leap import is_leap


def test_agrees_with_the_calendar():
    assert all(is_leap(year) == calendar.isleap(year) for year in range(1, 3000))
