"""Which columns hold a table's time, and what they say for each row."""

import re
from itertools import takewhile

import numpy as np
import pandas as pd

from simdyn.errors import TableError
from simdyn.tables.clocks import HOUR, Stamps, distinct
from simdyn.tables.columns import Stacked
from simdyn.tables.dates import (
    after,
    at_seconds,
    calendar_days,
    looks_like_clock,
    looks_like_date,
    month_named,
    numbered_dates,
    parse_clock,
    parse_dates,
)
from simdyn.tables.names import TIME_PARTS, is_named
from simdyn.tables.numbers import State
from simdyn.tables.units import is_unit

DEFAULT_START = "2000-01-01"

_PERIODS_IN_A_DAY = (24, 48, 96, 288)
_MARKET = re.compile(r"(?i)settlement|trading")
_ENDING = re.compile(r"(?i)\b(end|ending|he)\b|(?-i:[a-z]End)|结束|截止")
_UTC = re.compile(r"(?i)\b(?:utc|gmt)\b ?([+-]\d\d?)?(?::(\d\d))?")
_STANDARD = re.compile(r"(?i:standard time)|\b[LECMP]ST\b")


def _spelling(columns: Stacked, column: str) -> str | None:
    """Return "date" or "clock" if most of a column's first written cells are spelled so."""
    sample = columns.sample(column)
    for spelling, test in (("date", looks_like_date), ("clock", looks_like_clock)):
        if 2 * sum(map(test, sample)) > len(sample):
            return spelling
    return None


def _time_of_day(columns: Stacked, date: str) -> list[str]:
    """Return the columns that say when in its day a row is."""
    named = [column for column in columns.named(*TIME_PARTS) if column != date]
    if clocks := [column for column in named if _spelling(columns, column) == "clock"]:
        return clocks[:1]
    if hours := columns.named("hour"):
        return [hours[0], *columns.named("minute")[:1]]
    counts = {
        c: np.fmax.reduce(columns.numbers(c).values)
        for c in columns.named("period", "time")
        if c != date
    }
    return [
        column
        for column, most in counts.items()
        if most in (23, 25, *_PERIODS_IN_A_DAY) or 2300 <= most <= 2400
    ][:1]


def find_time(columns: Stacked, grouped: bool = False) -> list[str]:
    """Return the columns that together give each row's time; none if the table has no time."""
    spec = columns.spec
    if spec.time != ():
        return [columns.column(name, "time") for name in spec.time or ()]
    dates = [column for column in columns.stored if _spelling(columns, column) == "date"]
    named = [column for column in columns.named(*TIME_PARTS) if column in dates]
    if date := next(iter([*named, *columns.named("date"), *dates]), None):
        return [date, *_time_of_day(columns, date)]
    roles = {role: found[0] for role in TIME_PARTS if (found := columns.named(role))}
    if "year" in roles and "month" in roles:
        parts = takewhile(roles.__contains__, ["year", "month", "day", "hour", "minute"])
        return [roles[role] for role in parts]
    for role in ("time", "year", "day", "month", "hour", "minute"):
        if role in roles:
            values, states, *_ = columns.numbers(roles[role])
            # Hours that start again each day do not order the rows; years with a step only label.
            repeated = len(np.unique(values)) < len(values)
            is_time = not repeated or grouped or (role in ("time", "year") and not spec.step)
            if is_time and 2 * np.isin(states, (State.NUMBER, State.AMBIGUOUS)).sum() > len(values):
                return [roles[role]]
    rising = [c for c in columns.named("elapsed") if (np.diff(columns.numbers(c).values) > 0).all()]
    return rising[:1]


def _one_column(columns: Stacked, column: str) -> Stamps:
    if column in columns.derived:
        raise TableError(f'{columns.source}: the time cannot be the derived column "{column}".')
    text = columns.text(column)
    if _spelling(columns, column) != "date":
        numbers, named = columns.numbers(column), is_named(columns.headers[column], "date")
        dates, known = numbered_dates(numbers.values), np.isfinite(numbers.values)
        dated = ~np.isnat(dates.written)[known]
        if dated.any() if named else dated.size and dated.all() and not is_unit(numbers.unit or ""):
            return dates
        if known.any():
            return Stamps(numbers.values)

    def quote(row: int) -> str:
        return f'{columns.place(row, column)}: "{text[row].as_py()}"'

    return parse_dates(text, columns.spec.date_order, quote)


def _by_wall_clock(days: np.ndarray, hours: np.ndarray) -> np.ndarray:
    """Return hours 1 to 24 where markets count 25 as the clocks go back, and 23 as they go on."""
    dates, most = pd.DatetimeIndex(days), pd.Series(hours).groupby(days).transform("max").to_numpy()
    if not ((most == 25).any() or (24 in most and 0 not in hours)):
        return hours
    # Europe repeats the third hour in October, and America the second in November.
    back = (most == 25) & (hours >= np.where(dates.month == 10, 4, 3))
    forward = (most == 23) & (hours >= 3) & (dates.month == 3) & (dates.day_of_week == 6)
    return np.asarray(hours - back + forward)


def _period_seconds(columns: Stacked, name: str, most: float, days: np.ndarray) -> float | None:
    """Return the scenario's length of a day's periods. Without it, their count must show a day."""
    step = columns.spec.row_length
    if isinstance(step, pd.Timedelta) and most * step.total_seconds() <= 86400:
        return step.total_seconds()
    # Markets settle half hours or less, unless a count of hours starts again the next day.
    lone = _MARKET.search(name) and len(distinct(days)) == 1
    if most < 23 or (most <= 25 and lone) or (25 < most < 48):
        raise TableError(
            f'{columns.source}, "{name}": periods up to {most:g} may be only part of a day. Set '
            'step = "30min" or "1h" under [data] in the scenario, or write their times of day.'
        )
    return None


def _timed(columns: Stacked, names: list[str], days: np.ndarray) -> Stamps:
    """Return days at the times that these columns give: a clock, hours, or counted periods."""
    if _spelling(columns, names[0]) == "clock":
        return at_seconds(days, parse_clock(columns.text(names[0])))
    count = columns.numbers(names[0]).values
    if np.isnan(count).all():
        count = (
            columns.text(names[0])
            .to_pandas()
            .str.extract(r"(?i)^h[er]? ?(\d+)$")[0]
            .astype(float)
            .to_numpy()
        )
    count = _by_wall_clock(days, count)
    most = np.fmax.reduce(count)
    if names[0] in columns.named("period") and most > 0:
        length = _period_seconds(columns, names[0], most, days)
        if length:
            return Stamps(after(days, count * length), ending=0 not in count)
    if most in _PERIODS_IN_A_DAY:
        seconds = count * (86400 / most)
    else:
        # 0130 is half past one.
        seconds = count // 100 * 3600 + count % 100 * 60 if most >= 100 else count * 3600
    for name in names[1:2]:
        seconds = seconds + 60 * columns.numbers(name).values
    return at_seconds(days, np.where((seconds >= 0) & (seconds <= 86400), seconds, np.nan))


def read_stamps(columns: Stacked, names: list[str]) -> Stamps:
    """Return what the columns that `find_time` gives say of each row."""
    stamps, rest = _one_column(columns, names[0]), names[1:]
    if rest and not stamps.dated:
        month = np.fmax(columns.numbers(rest[0]).values, month_named(columns.text(rest[0])))
        day = columns.numbers(rest[1]).values if rest[1:] else np.ones(len(month))
        stamps = Stamps(calendar_days(stamps.written, month, day), monthly=not rest[1:])
        rest = rest[2:]
    headers = " ".join(names).replace("_", " ")
    said = columns.spec.stamps
    if not stamps.dated:
        return stamps._replace(ending=said == "end")
    dates_only = not stamps.ending and _at_midnight(stamps.written)
    if rest and dates_only:
        timed = _timed(columns, rest, stamps.written)
        stamps, dates_only = timed._replace(offsets=stamps.offsets), False
    if stamps.offsets is None and (utc := _UTC.search(headers)):
        hours = int(utc[1] or 0)
        offset = (hours + np.copysign(int(utc[2] or 0) / 60, hours)) * HOUR
        stamps = stamps._replace(offsets=np.full(len(columns), offset))
    stamps = stamps._replace(standard=_says_standard_time(columns, names))
    if said != "start" and not dates_only and (closed := _closing(stamps.written)) is not None:
        stamps = stamps._replace(written=closed, ending=True)
    shown = stamps.ending or bool(_ENDING.search(headers)) or _fill_days_as_ends(stamps.written)
    ending = said == "end" if said else shown
    if ending and dates_only and not stamps.monthly:
        # A week that ends on Sunday has all of Sunday.
        stamps = stamps._replace(written=stamps.written + 24 * HOUR)
    return stamps._replace(ending=ending and not stamps.monthly)


def _says_standard_time(columns: Stacked, names: list[str]) -> bool:
    """Return whether a header or title says so, or the columns are those of the US EPA's hours."""
    headers = [columns.headers[name] for name in names]
    if any(_STANDARD.search(f"{h.title} {h.name}".replace("_", " ")) for h in headers):
        return True
    return all(map(columns.named, ("epa plant", "operating", "hour")))


def _closing(times: np.ndarray) -> np.ndarray | None:
    """Return the hours that stamps such as 23:59 and 0:59:59 close, if all of them do so."""
    sample = times[:100]
    if len(times) < 2 or not (sample - sample.astype("datetime64[h]") >= HOUR * 59 / 60).all():
        return None
    hours = times.astype("datetime64[h]").astype(times.dtype)
    return None if (times - hours < HOUR * 59 / 60).any() else hours + HOUR


def _fill_days_as_ends(times: np.ndarray) -> bool:
    """Return whether stamps run from one step into a month to a midnight, as 01:00 to 00:00 do."""
    if len(times := distinct(times)) < 3 or not _at_midnight(times[-1:]):
        return False
    step = times[1] - times[0]
    return bool(step <= 12 * HOUR and times[0] - step == times[0].astype("datetime64[M]"))


def _at_midnight(times: np.ndarray) -> bool:
    return not (times > times.astype("datetime64[D]")).any()


def stated_lengths(columns: Stacked, names: list[str], stamps: Stamps) -> np.ndarray | None:
    """Return the rows' lengths, if a column of ends stands beside their starts."""
    ends = [c for c in columns.named("end") if c not in names and _spelling(columns, c) == "date"]
    if not ends or not stamps.dated or stamps.ending:
        return None
    last = _one_column(columns, ends[0])
    lengths = last.written - stamps.written
    if last.offsets is not None and stamps.offsets is not None:
        lengths -= last.offsets - stamps.offsets
    # "1 to 7 March" has all of the 7th, unless the next row starts then.
    whole_days = _at_midnight(stamps.written) and _at_midnight(last.written) and not last.ending
    if whole_days and not np.isin(last.written[lengths > 0 * HOUR], stamps.written).any():
        lengths += 24 * HOUR
    return lengths if (lengths > 0 * HOUR).all() else None


def stepped_stamps(columns: Stacked, units: np.ndarray) -> Stamps | None:
    """Return the times of rows that follow the start a step apart, if there is a step."""
    spec = columns.spec
    if (step := spec.row_length) is None:
        return None
    counts = pd.Series(units).groupby(units).cumcount().to_numpy()
    if spec.start is not None and isinstance(step, float) != isinstance(spec.start, float):
        raise TableError(
            f"{columns.source}: start and step under [data] must both be numbers, or a date and "
            'a length of time such as "1h".'
        )
    if isinstance(step, float):
        return Stamps(counts * step + (spec.start if isinstance(spec.start, float) else 0.0))
    start = pd.Timestamp(spec.start or DEFAULT_START).tz_localize(None).as_unit("us")
    return Stamps(after(start.to_datetime64(), counts * step.total_seconds()))
