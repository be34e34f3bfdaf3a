"""Rates, amounts and running counters."""

import numpy as np
import pandas as pd
import pytest

from simdyn.errors import TableError
from simdyn.tables import read_table

NAN = np.nan
BURNED = np.array([2400, 2310, 2520, 2450, 2290, 2380, 2475, 2360, 2410.0])


def log(columns, step="D", **spec):
    count = max(map(np.size, columns.values()))
    times = pd.date_range("2021-01-01", periods=count, freq=step)
    return read_table(pd.DataFrame({"Time": times, **columns}), spec)


def test_a_rate_counts_for_the_time_that_the_unit_ran():
    table = log({"Operating Time": [0.25, 1, 0], "Load (MW)": [100, 80, NAN], "Coal (t)": 9}, "h")
    assert table.amounts("Load", "MWh").tolist() == [25, 80, 0]
    assert table.rates("Load", "MW").tolist() == [25, 80, 0]
    assert table.amounts("Coal", "kg").tolist() == [9000] * 3
    assert table.rates("Coal", "t/Day").tolist() == pytest.approx([216] * 3)


def test_operating_hours_that_are_not_the_rows():
    since_built = log({"Operating hours": 5000 + 24 * np.arange(9), "Load (MW)": 1})
    assert since_built.amounts("Load", "MWh").tolist() == [24] * 9
    with pytest.raises(TableError, match="longer than the row"):
        log({"Operating time": [60, 15], "Load (MW)": 1}, "h").amounts("Load", "MWh")


def test_rates_in_years_and_in_model_time():
    years = read_table(pd.DataFrame({"Year": [2020, 2021], "Load (MW)": 1}))
    assert years.amounts("Load", "MWh").tolist() == [8784, 8760]
    weeks = read_table(pd.DataFrame({"Weeks": [0, 1], "Load (MW)": 1}))
    assert weeks.amounts("Load", "MWh").tolist() == [168, 168]
    with pytest.raises(TableError, match="needs the length of a row"):
        read_table(pd.DataFrame({"Load (MW)": [1]})).amounts("Load", "MWh")


@pytest.mark.parametrize(
    ("columns", "step", "name", "unit", "amount"),
    [
        ({"Coal (t)": 2400, "Average load": 200}, "D", "Average load", "MWh", 4800),
        ({"Coal": 2400, "Load": 200}, "D", "Load", "MWh", 4800),
        ({"Coal (t)": 2400, "Load": 4800}, "D", "Load", "MWh", 4800),
        ({"Coal": 120, "Load (MW)": 300}, "10min", "Coal", "t", 20),
        ({"Coal": 20, "Load (MW)": 300}, "10min", "Coal", "t", 20),
        ({"Coal": 2400}, "D", "Coal", "t", 2400),
        ({"Coal flow": 100}, "h", "Coal flow", "t", 100),
        ({"Coal flow": 100}, "D", "Coal flow", "t", None),
        ({"Coal": 100}, "10min", "Coal", "t", None),
    ],
)
def test_a_header_with_no_unit_is_settled_or_asked_about(columns, step, name, unit, amount):
    table = log({key: [value] * 3 for key, value in columns.items()}, step)
    if amount:
        assert table.amounts(name, unit).tolist() == pytest.approx([amount] * 3)
    else:
        with pytest.raises(TableError, match=f'"{name}": with no unit it may be'):
            table.amounts(name, unit)


def test_megatonnes_a_day_are_asked_about():
    with pytest.raises(TableError, match="metric tons"):
        log({"Coal (Mt)": [6000, 5900]}).amounts("Coal", "t")
    assert log({"Coal (Mt)": [1, 2]}, "YS").amounts("Coal", "t").tolist() == [1e6, 2e6]


def test_feeders_are_summed_in_one_unit():
    feeders = {"Feeder A (t/h)": [1, 2], "Feeder B (kg/s)": [10, NAN], "Feeder A speed (rpm)": 900}
    table = log(feeders, "h", derive={"Coal (t/h)": "sum(`Feeder * (t/h)`)"})
    np.testing.assert_allclose(table.amounts("Coal", "t"), [37, NAN])


def counter(start=1e6):
    return start + np.append(0, np.cumsum(BURNED))


def changed(readings, rows, change):
    readings[rows] = change(readings[rows])
    return readings


@pytest.mark.parametrize(
    ("readings", "lost"),
    [
        (counter(), []),
        (counter(0), []),
        (counter(990_000) % 1e6, []),
        (changed(counter(), slice(5, None), lambda x: x - counter()[4]), []),
        (changed(counter(), slice(5, None), lambda x: x - x[0]), [4]),
        (changed(counter(), slice(5, None), lambda x: x - 500_000), [4]),
        (changed(counter(), slice(5, None), lambda x: x + 5_000_000), [4]),
    ],
    ids=["plain", "new", "rolls over", "reset", "reset unread", "lower meter", "higher meter"],
)
def test_a_counter_gives_what_it_counted(readings, lost):
    table = log({"Coal totaliser (t)": readings})
    expected = np.append(BURNED, NAN)
    expected[lost] = NAN
    np.testing.assert_allclose(table.amounts("Coal totaliser", "t"), expected)
    assert "running counter" in table.notes[0]


@pytest.mark.parametrize("reading", [NAN, 0, -9999, 9e9])
def test_a_counter_loses_nothing_by_a_bad_reading(reading):
    table = log({"Coal counter (t)": changed(counter(), 4, lambda _: reading)})
    assert table.amounts("Coal counter", "t").sum() == pytest.approx(BURNED.sum())


def test_a_counter_loses_nothing_by_a_lost_row():
    frame = pd.DataFrame(
        {"Date": pd.date_range("2021-01-01", periods=10), "累计煤量(t)": counter()}
    )
    table = read_table(frame.drop(index=[3, 4]))
    assert table.amounts("累计煤量", "t").sum() == pytest.approx(BURNED.sum())
    assert table.spans().sum() == pd.Timedelta(days=10)


def test_the_month_to_date_includes_its_day():
    daily = pd.Series(np.resize(BURNED, 40), pd.date_range("2021-01-01", periods=40))
    table = log({"Coal MTD (t)": daily.groupby(daily.index.month).cumsum().to_numpy()})
    np.testing.assert_allclose(table.amounts("Coal MTD", "t"), daily)


def test_a_counter_with_a_plain_name_is_asked_about():
    with pytest.raises(TableError, match=r'counters = \["Coal \(t\)"\]'):
        log({"Coal (t)": counter()}).amounts("Coal", "t")
    assert log({"Coal (t)": counter()}, counters="Coal").amounts("Coal", "t").sum() == BURNED.sum()
    assert log({"Coal (t)": counter()}, counters=False).amounts("Coal", "t")[0] == 1e6
    assert log({"Total coal (t)": counter()}).amounts("Total coal", "t").sum() == BURNED.sum()


@pytest.mark.parametrize("name", ["Total coal (t)", "累计耗煤量(t)", "Coal (t)"])
def test_amounts_that_go_up_and_down_are_no_counter(name):
    assert log({name: BURNED}).amounts(name, "t").tolist() == BURNED.tolist()


def test_a_counters_readings_stay_as_written_and_counters_can_be_summed():
    both = {"Counter A (t)": counter(), "Counter B (kg)": 1e3 * counter(0)}
    table = log(both, derive={"Coal (t)": "sum(`Counter * (t)`)"})
    assert table.numbers("Counter A").tolist() == counter().tolist()
    assert table.amounts("Coal", "t").sum() == pytest.approx(2 * BURNED.sum())


def test_a_start_is_no_counter():
    start = [0, 10, 50, 120, 200, 300, 380, 400]
    assert log({"Coal (t)": start}, "h").amounts("Coal", "t").tolist() == start


@pytest.mark.parametrize("count", [4, 5])
def test_a_few_readings_that_rise_evenly_are_asked_about(count):
    with pytest.raises(TableError, match="as a running counter does"):
        log({"Coal (t)": counter()[:count]}).amounts("Coal", "t")
    table = log({"Coal (t)": counter()[:count]}, counters="Coal")
    assert table.amounts("Coal", "t").sum() == BURNED[: count - 1].sum()


@pytest.mark.parametrize("name", ["Coal (t)", "Total coal (t)"])
@pytest.mark.parametrize(
    "burned", [[2400, 2440, 2481], [2310, 2400, 2410, 2450, 2520], [1000, 1100, 1200, 1300]]
)
def test_a_few_amounts_may_rise(name, burned):
    assert log({name: burned}).amounts(name, "t").tolist() == burned
