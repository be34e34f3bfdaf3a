"""The stretch of the plant's calendar that each row covers, and the stretches that none does."""

import numpy as np
import pandas as pd

from simdyn.errors import TableError
from simdyn.tables import Table
from simdyn.tables.spans import year_starts

DAY = pd.Timedelta(days=1)
ADDED_LIMIT = 2_000_000
"""The most rows that are added for the stretches that a log skips."""

_HOUR = DAY / 24
_JITTERED = 0.75  # of a day, which a daily row lasts at least when its reading is late
_SLACK = 0.01  # of a row, by which the next may start late with no gap between them


def row_clock(table: Table, units: pd.Series | None) -> pd.DataFrame:
    """Return the rows' `time` and `unit` and, if the times are dates, their length in `days`.

    Dated rows also have their `start` and `end` in the plant's calendar, which keeps summer time.
    """
    times, spans = table.times(), table.spans()
    known = {name: x for name, x in (("time", times), ("unit", units)) if x is not None}
    clock = pd.DataFrame(known, table.index)
    if times is None or spans is None:
        return clock
    if times.dtype.kind == "M" and (local := table.local_times()) is not None:
        start = local
    elif times.between(1900, 2200).all() and not (times % 1).any():
        start = clock["time"] = pd.Series(year_starts(times.to_numpy()), times.index)
        spans = year_starts(times.to_numpy() + 1) - start
    else:
        return clock
    # A plant's day may start with its morning shift, and have an hour more or less.
    reach = spans * table.together()  # shifts cover their day together
    whole = reach >= DAY * (_JITTERED if reach.median() >= DAY - _HOUR else 23 / 24)
    if whole.any():
        day = start.dt.floor("D")
        # Among days that start at midnight, one stamped at 23:55 is the next.
        early = (start - day > DAY - _HOUR) & (start - day < _HOUR)[whole].any()
        start = start.mask(whole, day.mask(early, day + DAY))
        reach = reach.mask(whole, reach.dt.round("D"))
    return clock.assign(days=spans / DAY, start=start, end=start + reach)


def gaps(clock: pd.DataFrame) -> pd.DataFrame:
    """Return the stretches between a unit's rows: a clock, with the `step` of the row before."""
    units = clock["unit"] if "unit" in clock else np.zeros(len(clock))
    length = clock["end"] - clock["start"]
    # Rows under a day are timed without summer time, which would make a gap of its lost hour.
    first = clock["time"].where(length < DAY, clock["start"])
    reached = (first + length).groupby(units).cummax()
    room = first.groupby(units).shift(-1) - reached
    # The hour that comes twice in autumn takes no room in the calendar, but is a gap all the same.
    end = np.maximum(clock["start"].groupby(units).shift(-1), clock["end"] + room / 2)
    found = clock.filter(["unit"]).assign(
        time=reached + (clock["time"] - first),
        days=room / DAY,
        start=clock["end"],
        end=end,
        step=length,
    )
    return found[room > _SLACK * length]


def with_absent(rows: pd.DataFrame, clock: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows and their clock, with missing rows for the stretches that a unit skips."""
    if "days" not in clock or not len(absent := gaps(clock)):
        return rows, clock
    counts = (absent["days"] * DAY / absent["step"]).round().clip(lower=1).astype(int)
    if counts.sum() > ADDED_LIMIT:
        longest = absent.iloc[int(counts.argmax())]
        raise TableError(
            f"Filling would add {counts.sum():,} rows, and the limit is {ADDED_LIMIT:,}. The log "
            f"skips from {longest['start']} to {longest['end']}. Is a date wrong?"
        )
    added = absent.iloc[np.repeat(np.arange(len(absent)), counts)].reset_index(drop=True)
    count = np.repeat(counts.to_numpy(), counts)
    place = np.arange(len(added)) - np.repeat((counts.cumsum() - counts).to_numpy(), counts)
    length = (added["days"] * DAY / count).dt.round("ms")
    start, time = added["start"] + length * place, added["time"] + length * place
    # Months differ in length, so their pieces are moved to the nearest first day.
    monthly = added["step"] >= 28 * DAY
    start, end = (
        each.mask(monthly, (each + 14 * DAY).dt.to_period("M").dt.start_time)
        for each in (start, start + length)
    )
    added = added.filter(["unit"]).assign(
        time=time.mask(monthly, start), days=(end - start) / DAY, start=start, end=end
    )
    added = added.astype(clock.dtypes.to_dict()).set_axis(-1 - added.index)
    clock = pd.concat([clock, added]).sort_values("time", kind="stable")
    rows = rows.reindex(clock.index).assign(**clock.filter(["time", "unit", "days"]))
    for name in rows.select_dtypes("category"):
        blank = {"status": "missing", "missing": "the whole row"}.get(name, "")
        labels = rows[name].cat.set_categories(
            [*dict.fromkeys([*rows[name].cat.categories, blank])]
        )
        rows[name] = labels.fillna(blank)
    return rows, clock
