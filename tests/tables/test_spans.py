"""The span of time that each row stands for."""

import numpy as np
import pandas as pd
import pytest

from simdyn.errors import TableError
from simdyn.tables import read_table

HOUR = pd.Timedelta(hours=1)


def table_at(times, **spec):
    return read_table(pd.DataFrame({"Time": times, "x": np.arange(len(times))}), spec)


def hours(table):
    return (table.spans() / HOUR).tolist()


def after_midnight(hours):
    return pd.Timestamp("2021-06-01") + pd.to_timedelta(hours, "h")


@pytest.mark.parametrize(
    ("stamps", "lengths"),
    [
        ([0, 1, 2, 5, 6], [1] * 5),
        ([0, 1, 3], [1] * 3),
        ([0, 1, 2, 3, 5, 7, 9, 10, 11, 12], [1] * 10),
        ([0, 1, 2, 3, 3.25, 3.5, 3.75, 4], [1, 1, 1, 0.25, 0.25, 0.25, 0.25, 0.25]),
        ([0, 0.25, 0.5, 0.75, 1, 2, 3, 4, 9, 10], [0.25] * 4 + [1] * 6),
        ([0, 1, 2, 2.25, 3, 4, 5], [1, 1, 0.25, 0.75, 1, 1, 1]),
        ([0, 1.05, 2, 2.95, 4, 6, 7], [1.05, 0.95, 0.95, 1.05, 1, 1, 1]),
        ([0, 10, 24, 34, 48], [10, 14, 10, 14, 12]),
        ([0, 1, 2, 3, 7, 11, 15, 16, 17, 18], [1] * 10),
        ([0, 24, 72, 120, 168], [24] * 5),
        ([0, 168, 336, 672], [168] * 4),
        ([0], [24]),
    ],
)
def test_a_longer_row_is_told_from_a_gap(stamps, lengths):
    assert hours(table_at(after_midnight(stamps))) == pytest.approx(lengths)


@pytest.mark.parametrize("seed", range(5))
def test_uneven_rows_cover_their_time_and_lost_ones_do_not(seed):
    rng = np.random.default_rng(seed)
    uneven = np.cumsum(rng.uniform(0.02, 1, 300))
    assert sum(hours(table_at(after_midnight(uneven)))[:-1]) == pytest.approx(np.ptp(uneven))
    kept = np.flatnonzero(rng.random(300) < 0.7)
    assert hours(table_at(after_midnight(kept))) == [1] * len(kept)
    jittered = kept + rng.uniform(-0.05, 0.05, len(kept))
    assert sum(hours(table_at(after_midnight(jittered)))) == pytest.approx(len(kept), rel=0.01)


@pytest.mark.parametrize(
    ("frequency", "first", "days"),
    [
        ("MS", "2020-01-01", [31, 29, 31]),
        ("ME", "2020-01-01", [31, 29, 31]),
        ("QE", "2020-01-01", [91, 91, 92]),
        ("YS", "2020-01-01", [366, 365, 365]),
    ],
)
def test_calendar_rows_have_their_true_lengths(frequency, first, days):
    table = table_at(pd.date_range("2020-01-01", periods=3, freq=frequency))
    assert table.spans().dt.days.tolist() == days


def test_spans_are_settled_for_each_unit_and_before_filters():
    times = after_midnight([0, 1, 2, 3, 4, 5, 0, 2, 4, 6])
    frame = pd.DataFrame({"Time": times, "Unit": [*"AAAAAABBBB"], "x": range(10)})
    table = read_table(frame, {"group": "Unit", "filter": "x != 1 and x != 3 and x != 5"})
    assert (table.spans() / HOUR).sort_index().tolist() == [1, 1, 1, 2, 2, 2, 2]
    assert hours(table.take([1])) == [2]


def test_model_time_and_steps():
    assert table_at([0, 0.5, 1, 3]).spans().tolist() == [0.5] * 4
    assert table_at([2000, 2005, 2010]).spans().tolist() == [1] * 3
    assert hours(table_at(after_midnight([0, 1, 9]), step="2h")) == [1, 2, 2]
    assert read_table(pd.DataFrame({"x": [1, 2]})).spans() is None
    assert hours(read_table(pd.DataFrame({"x": [1, 2]}), {"step": "1h"})) == [1, 1]


@pytest.mark.parametrize(
    ("name", "cells"), [("Operating Time", [0.25, 1]), ("运行时间(min)", [15, 60])]
)
def test_part_hours(name, cells):
    table = read_table(pd.DataFrame({"Time": after_midnight([0, 1]), name: cells}))
    assert table.operating().tolist() == [0.25, 1]
    assert table_at(after_midnight([0, 1])).operating().tolist() == [1, 1]


TWO_DAYS = [(day, hour) for day in (30, 31) for hour in range(24)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,Hour", lambda d, h: f"2021-12-{d},{h}"),
        ("Date,Hour", lambda d, h: f"2021-12-{d},{h + 1}"),
        ("Date,Hour Ending", lambda d, h: f"12/{d}/2021,{h + 1:02}:00"),
        ("Date,HE", lambda d, h: f"12/{d}/2021,{h + 1}"),
        ("Date,Hour", lambda d, h: f"2021-12-{d},HE{h + 1:02}"),
        ("Date,Hour Ending EST", lambda d, h: f"2021-12-{d},{h + 1}"),
        ("Time", lambda d, h: f"2021-12-{d} {h:02}"),
        ("Time", lambda d, h: f"2021-12-{d} {h:02}:59"),
        ("Date,Period", lambda d, h: f"{d}.12.2021,{h + 1}"),
        ("Date,Time", lambda d, h: f"2021-12-{d},{h + 1:02}00"),
        ("Date,Time", lambda d, h: f"2021-12-{d},{h:02}:00-{h + 1:02}:00"),
        ("Time", lambda d, h: f"2021-12-{d} {h + 1:02}:00"),
        ("Time", lambda d, h: f"202112{d}{h:02}"),
        ("Time", lambda d, h: f"202112{d}{h + 1:02}"),
        ("Time", lambda d, h: f"202112{d}{h:02}00"),
        ("Hour ending", lambda d, h: pd.Timestamp(2021, 12, d, h) + HOUR),
        ("Year,Month,Day,Hour", lambda d, h: f"2021,12,{d},{h + 1}"),
        ("End,Start", lambda d, h: f"{pd.Timestamp(2021, 12, d, h) + HOUR},2021-12-{d} {h}:00"),
    ],
)
def test_hours_stay_in_their_day(saved, header, row):
    table = read_table(saved(f"{header},x\n" + "".join(f"{row(*t)},7\n" for t in TWO_DAYS)))
    assert table.times().tolist() == list(pd.date_range("2021-12-30", periods=48, freq="h"))
    assert hours(table) == [1] * 48


def test_rows_named_by_their_last_day_or_by_both_ends(saved):
    weeks = read_table(saved("Week ending,x\n2021-03-07,1\n2021-03-14,1\n2021-03-21,1\n"))
    assert weeks.times().tolist() == list(pd.date_range("2021-03-01", periods=3, freq="7D"))
    stated = read_table(saved("From,To,x\n2021-03-01,2021-03-03,1\n2021-03-05,2021-03-05,1\n"))
    assert hours(stated) == [72, 24]
    assert hours(read_table(saved("Month,x\n2021-02,1\n"))) == [28 * 24]
    assert table_at(after_midnight([1, 2]), stamps="end").times()[0] == after_midnight(0)


@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Berlin", "Australia/Sydney"])
@pytest.mark.parametrize("step", ["30min", "1h", "1D", "MS"])
@pytest.mark.parametrize("form", ["offsets", "named", "bare", "utc"])
def test_a_day_is_the_plants_in_summer_too(zone, step, form):
    times = pd.date_range("2021-01-01", "2022-01-01", freq=step, tz=zone, inclusive="left")
    written = {"offsets": times, "bare": times.tz_localize(None), "utc": times.tz_convert("UTC")}
    written["named"] = times.strftime("%Y-%m-%d %H:%M %Z")
    table = table_at(written[form], **({"zone": zone} if form == "utc" else {}))
    assert table.local_times().tolist() == list(times.tz_localize(None))
    assert table.times().is_unique
    assert sum(hours(table)) == 8760


def test_hours_named_by_their_end_skip_and_repeat_later():
    times = pd.date_range("2021-01-01", periods=8760, freq="h", tz="America/Chicago")
    frame = pd.DataFrame({"Date": times.date, "Hour Ending": times.hour + 1, "x": 1.0})
    assert read_table(frame).local_times().tolist() == list(times.tz_localize(None))


@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Berlin"])
def test_days_of_23_and_25_counted_hours(zone):
    times = pd.date_range("2021-01-01", periods=8760, freq="h", tz=zone)
    counts = times.to_series().groupby(times.date).cumcount().to_numpy() + 1
    table = read_table(pd.DataFrame({"Date": times.date, "Hour": counts, "x": 1.0}))
    assert table.local_times().tolist() == list(times.tz_localize(None))


def test_an_hour_lost_among_many_is_not_summer_time():
    times = pd.date_range("2021-03-01", periods=720, freq="h")
    kept = times[(times != "2021-03-14 02:00") & (np.arange(720) % 50 != 7)]
    assert table_at(kept).times().tolist() == list(kept)


@pytest.mark.parametrize(
    ("name", "cells", "advice", "spec"),
    [
        ("Std", range(1, 25), r'time = \["Date", "Std"\]', {"time": ["Date", "Std"]}),
        ("Shift", "ABC", 'repeats = "keep"', {"repeats": "keep"}),
    ],
)
def test_advice_on_repeated_dates_keeps_the_total(name, cells, advice, spec):
    rows = [(f"2021-01-0{day}", cell, 100) for day in (1, 2) for cell in cells]
    frame = pd.DataFrame(rows, columns=["Date", name, "Coal (t/h)"])
    with pytest.raises(TableError, match=advice) as refusal:
        read_table(frame).times()
    assert "group" not in str(refusal.value)
    assert read_table(frame, spec).amounts("Coal", "t").sum() == 4800


@pytest.mark.parametrize(("name", "cells"), [("Hour Ending", range(1, 25)), ("Shift", "ABC")])
def test_parts_of_a_day_named_as_the_group_do_not_multiply_a_rate(name, cells):
    rows = [(f"2021-01-0{day}", cell, 100) for day in range(1, 6) for cell in cells]
    table = read_table(pd.DataFrame(rows, columns=["Date", name, "Coal (t/h)"]), {"group": name})
    assert len(table.times()) == len(rows)
    assert table.amounts("Coal", "t").sum() == 12_000


def test_leading_zeros_do_not_make_another_unit():
    frame = pd.DataFrame({"Time": after_midnight([0, 1, 2]), "Unit": ["001", "1", "1B"]})
    assert read_table(frame, {"group": "Unit"}).groups().tolist() == ["001", "001", "1B"]


@pytest.mark.parametrize("name", ["Weeks", "Seconds", "Quarter", "Time (h)"])
def test_a_column_named_for_a_unit_of_time(name):
    assert read_table(pd.DataFrame({name: [0, 2, 4], "x": 1.0})).spans().tolist() == [2] * 3


def periods(name, counts, days=("2021-03-02",)):
    return pd.DataFrame(
        [(d, n, 10) for d in days for n in counts], columns=["Date", name, "x (MW)"]
    )


@pytest.mark.parametrize("counts", [range(1, 25), range(24), range(1, 13), range(25, 41)])
def test_the_periods_of_part_of_a_day_need_their_length(counts):
    frame, spec = periods("Settlement Period", counts), {"time": ["Date", "Settlement Period"]}
    with pytest.raises(TableError, match='Set step = "30min"'):
        read_table(frame, {} if len(counts) == 24 else spec)
    table = read_table(frame, spec | {"step": "30min"})
    assert table.amounts("x", "MWh").sum() == 5 * len(counts)
    assert table.times()[0] == pd.Timestamp("2021-03-02") + HOUR / 2 * max(counts[0] - 1, 0)


def test_periods_that_fill_their_days():
    days = periods("Settlement Period", range(1, 25), ["2021-03-02", "2021-03-03"])
    assert hours(read_table(days)) == [1] * 48
    assert hours(read_table(periods("Period", range(1, 25)))) == [1] * 24
    assert hours(read_table(periods("Settlement Period", range(1, 49)))) == [0.5] * 48
    quarters = read_table(periods("Period", range(1, 49)), {"step": "15min"})
    assert quarters.times().max() == pd.Timestamp("2021-03-02 11:45")
