"""Prints the edges of a calendar quota, in Unix microseconds, by Python's own dates and
zones.

Each line of input is: ZONE ANCHOR DAYS MONTHS FIRST_YEAR LAST_YEAR. Each line of output
has that quota's edges.
"""

import calendar
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo


def later(anchor, days, months):
    year, month = divmod(anchor.year * 12 + anchor.month - 1 + months, 12)
    day = min(anchor.day, calendar.monthrange(year, month + 1)[1])
    return anchor.replace(year=year, month=month + 1, day=day) + timedelta(days=days)


for line in sys.stdin:
    zone, anchor, *numbers = line.split()
    days, months, first_year, last_year = map(int, numbers)
    reach = 40 * 366 // (days + 30 * months)
    times = (
        later(datetime.fromisoformat(anchor), days * k, months * k)
        for k in range(-reach, reach)
    )
    # With the default fold, a skipped time moves forward by the gap and a repeated one
    # is the first.
    zoned = (
        time.replace(tzinfo=ZoneInfo(zone))
        for time in times
        if first_year <= time.year <= last_year
    )
    print(*sorted({int(time.timestamp()) * 1_000_000 for time in zoned}))
