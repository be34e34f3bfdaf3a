"""Several sources make one table."""

import numpy as np
import pandas as pd
import pytest

from simdyn.errors import TableError
from simdyn.tables import read_table

NAN = np.nan


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Save columns as a file with a row each `step`, and return its name."""
    monkeypatch.chdir(tmp_path)

    def save(name, step, columns, start="2021-01-01", without=()):
        count = max(map(np.size, columns.values()))
        times = pd.date_range(start, periods=count, freq=step) if isinstance(step, str) else step
        frame = pd.DataFrame({"Time": times, **columns}).drop(index=list(without))
        frame.to_csv(f"{name}.csv", index=False)
        return f"{name}.csv"

    return save


def values(table, name):
    return pytest.approx(table.numbers(name).tolist(), nan_ok=True)


def test_rates_are_averaged_and_amounts_summed_within_the_row(file):
    minutes = np.repeat([10.0, 20, 60], 60)
    dcs = file("dcs", "min", {"Load (MW)": minutes, "Oil (kg)": minutes, "Pile (t)": minutes})
    table = read_table([dcs, file("cems", "h", {"CO2 (t)": [1, 2, 3]})])
    assert table.columns == ["Time", "Load (MW)", "Oil (kg)", "Pile (t)", "CO2 (t)"]
    assert values(table, "Load") == values(table, "Pile").expected == [10, 20, 60]
    assert values(table, "Oil") == [600, 1200, 3600]
    assert table.place(1, "Load") == 'dcs.csv, row 62, "Load (MW)"'


def test_a_row_that_is_not_covered_has_no_reading(file):
    lost = [5, *range(60, 90)]
    dcs = file("dcs", "min", {"Load (MW)": np.ones(180), "Oil (kg)": 1}, without=lost)
    table = read_table([dcs, file("cems", "h", {"CO2 (t)": [1, 2, 3, 4]})], {"blanks": "outage"})
    assert values(table, "Load") == [1, NAN, 1, NAN]
    assert values(table, "Oil") == [NAN, NAN, 60, NAN]
    assert not table.outages("Oil").any()
    assert 'Rows in which "Oil (kg)" has too few readings to count: 2.' in table.notes


@pytest.mark.parametrize(("step", "each"), [("h", 1), ("D", 24), ("MS", None)])
def test_no_source_loses_the_time_that_the_others_lack(file, step, each):
    coal = file("coal", "h", {"Coal (t)": np.ones(24 * 120)})
    other = file("co2", step, {"CO2 (t)": [1, 1, 1, 1]}, "2021-02-01", without=[1])
    for files in ([coal, other], [other, coal]):
        table = read_table(files)
        assert table.numbers("Coal").sum() == 24 * 120
        assert each is None or set(table.numbers("Coal")) == {each}


def test_step_sets_the_joined_rows(file):
    files = [file("a", "10min", {"Coal (t)": np.ones(288)}), file("b", "h", {"Oil (t)": [1] * 48})]
    assert values(read_table(files, {"step": "1D"}), "Coal") == [144, 144]
    halves = read_table(files, {"step": "30min"})
    assert set(halves.numbers("Coal")) == {3}
    with pytest.raises(TableError, match="an amount is not split"):
        halves.numbers("Oil")


def test_an_analysis_holds_until_the_next_for_31_days(file):
    coal = file("coal", "D", {"Coal (t)": np.ones(45)})
    dates = ["2021-01-03", "2021-01-10"]
    files = [file("lab", dates, {"Carbon (%)": [50, 52], "Ash (%)": [20, NAN]}), coal]
    table = read_table(files)
    assert values(table, "Carbon") == [NAN] * 2 + [50] * 7 + [52] * 31 + [NAN] * 5
    assert table.numbers("Ash").count() == 31
    assert table.held("Carbon").value_counts().sort_index().tolist() == [7, 31]
    assert table.held("Carbon").iloc[9] == pd.Timestamp(dates[1])
    assert table.held("Coal") is None
    assert read_table(files, {"hold": "2D"}).numbers("Carbon").count() == 4


def test_an_analysis_is_that_of_the_rows_coal(file):
    daily = file("coal", "D", {"Coal (t)": [3] * 14 + [1] * 14}, "2021-02-01")
    lab = file("lab", "14D", {"Carbon (%)": [40, 60]}, "2021-02-01")
    table = read_table([daily, lab, file("oil", ["2021-02"], {"Oil (t)": [1]})])
    assert values(table, "Carbon") == [45]


def test_codes_and_spikes_stay_out_of_a_mean(file):
    load = np.random.default_rng(0).normal(300, 1, 180)
    sound = load.copy()
    load[[7, 70]], sound[[7, 70]] = [-9999, 30_000], NAN
    table = read_table([file("a", "min", {"Load (MW)": load}), file("b", "h", {"y (t)": [1] * 3})])
    assert values(table, "Load") == np.nanmean(sound.reshape(3, 60), axis=1).tolist()
    assert 'Codes or lone spikes left out of "Load (MW)": 2.' in table.notes


def test_a_stray_word_is_refused_in_its_own_file(file):
    dcs = file("dcs", "min", {"Load (MW)": [1] * 70 + ["oops"] + [1] * 49, "Air (t/h)": 2})
    table = read_table([dcs, file("cems", "h", {"CO2 (t)": [1, 2]})])
    assert values(table, "Air") == [2, 2]
    with pytest.raises(TableError, match=r'dcs.csv, row 72, "Load \(MW\)": "oops" is not'):
        table.numbers("Load")


def test_the_operating_time_belongs_to_its_own_files_rates(file):
    cems = file("cems", "h", {"Operating Time": [0.5, 1] * 12, "Load (MW)": [100, 400] * 12})
    dcs = file("dcs", "30min", {"Coal (t/h)": [0, 8, 8, 8] * 12})
    for more in ([], [file("daily", "D", {"Oil (t)": [1]})]):
        table = read_table([cems, dcs, *more])
        assert table.amounts("Load", "MWh").sum() == pytest.approx(450 * 12)
        assert table.amounts("Coal", "t").sum() == pytest.approx(144)


def test_units_join_with_their_own_rows(file):
    days = pd.date_range("2021-01-01", periods=2).repeat(2)
    coal = file("coal", days, {"Unit": ["01", "02"] * 2, "Coal (t)": [1, 2, 3, 4]})
    cems = file("cems", days, {"Unit ID": [2, 1] * 2, "CO2 (t)": [20, 10, 40, 30]})
    lab = file("lab", "D", {"Carbon (%)": [50]})
    table = read_table([lab, coal, cems, file("plant", "D", {"Oil (t)": [1, 1]})])
    assert table.groups().tolist() == ["01", "02"] * 2
    assert values(table, "CO2") == [10, 20, 30, 40]
    assert values(table, "Carbon") == [50] * 4
    with pytest.raises(TableError, match="would count for each"):
        table.numbers("Oil")
    with pytest.raises(TableError, match="Spell them alike"):
        read_table([coal, file("other", days, {"Unit": ["A", "B"] * 2, "Oil (t)": 1})])


def test_two_records_of_one_reading_must_agree(file):
    dcs = file("dcs", "h", {"Load (MW)": [300.2, 310.4, NAN], "Air (t/h)": 1})
    cems = file("cems", "h", {"Load (kW)": [300e3, 310e3, 320e3], "CO2 (t)": 1})
    assert values(read_table([dcs, cems]), "Load") == [300.2, 310.4, 320]
    with pytest.raises(TableError, match="with different readings"):
        read_table([dcs, file("two", "h", {"Load (MW)": [90, 80, 70]})]).numbers("Load")


def test_clocks_are_matched(file):
    hours = pd.date_range("2021-03-13", periods=71, freq="h", tz="America/New_York")
    dcs = file("dcs", hours.tz_localize(None), {"a (t)": np.arange(71)})
    standard = file("cems", "h", {"b (t)": np.arange(71)}, "2021-03-13")
    utc = file("grid", hours.tz_convert("UTC"), {"c (t)": np.arange(71)})
    table = read_table([dcs, standard, utc], {"zone": "America/New_York"})
    assert values(table, "a") == values(table, "b").expected == values(table, "c").expected
    daily = read_table([dcs, file("daily", "D", {"d (t)": [1, 1, 1]}, "2021-03-13")])
    assert values(daily, "a") == [sum(range(24)), sum(range(24, 47)), sum(range(47, 71))]
    with pytest.raises(TableError, match="Set zone"):
        read_table([dcs, utc])


def test_a_column_with_no_unit_is_not_added_up(file):
    table = read_table([file("a", "h", {"Coal": [1] * 48}), file("b", "D", {"Oil": [1, 2]})])
    assert table.amounts("Oil", "t").tolist() == [1, 2]
    with pytest.raises(TableError, match="with no unit it may be a rate"):
        table.amounts("Coal", "t")


def test_a_file_with_no_time_cannot_join(file, saved):
    with pytest.raises(TableError, match="no time to join"):
        read_table([file("a", "h", {"Coal (t)": [1, 2]}), saved("Carbon (%),Ash (%)\n50,20\n")])


def test_exports_that_overlap(file):
    first = file("a", "h", {"Coal (t)": [1, 2, NAN]})
    table = read_table([first, file("b", "h", {"Coal (kg)": [2e3, 3e3, 4e3]}, "2021-01-01 01:00")])
    assert values(table, "Coal") == [1, 2, 3, 4]
    assert table.left_out["place"].tolist() == ["a.csv, row 4", "b.csv, row 2"]
    files = [first, file("c", "h", {"Coal (t)": [1, 7, 8]})]
    with pytest.raises(TableError, match=r'group = "file".*repeats = "last"'):
        read_table(files).times()
    assert values(read_table(files, {"repeats": "last"}), "Coal") == [1, 7, 8]
    assert read_table(files, {"group": "file"}).groups().tolist() == ["a", "c"] * 3


@pytest.mark.parametrize(
    ("good", "bad"), [("Good", "Bad"), (192, 0), (0, 1), ("", "Uncertain"), ("正常", "故障")]
)
def test_a_row_for_each_tag(saved, good, bad):
    rows = [f"{m // 60}:{m % 60:02},LOAD,{m},MW,{good}" for m in range(0, 180, 30)]
    rows += [f"0:00,CO2,1,t,{good}", f"1:00,CO2,0,t,{bad}", f"2:00,co2,3000,kg,{good}"]
    text = "Timestamp,Tag Name,Value,Units,Quality\n" + "".join(f"2021-01-01 {r}\n" for r in rows)
    table = read_table(saved(text))
    assert table.columns == ["Timestamp", "LOAD (MW)", "CO2 (t)"]
    assert values(table, "Load") == [15, 75, 135]
    assert values(table, "CO2") == [1, NAN, 3]
    assert len(read_table("log.csv", {"filter": "`Tag Name` == 'load'"})) == 6


def test_tags_under_other_names(saved):
    name = saved("at,pt,v,q\n2021-01-01,a,1,ok\n2021-01-01,b,2,fault\n")
    table = read_table(name, {"tags": ["pt", "v", "q"]})
    assert (values(table, "a"), values(table, "b")) == ([1], [NAN])


@pytest.mark.parametrize(("name", "other"), [("Quality", NAN), ("b status", 2)])
def test_a_column_of_qualities_beside_the_readings(file, name, other):
    table = read_table(file("log", "h", {"a": [1, 2], "b": [3, 4], name: ["Good", "Bad"]}))
    assert (values(table, "a"), values(table, "b")) == ([1, other], [3, NAN])


def test_hours_within_another_files_day_do_not_count_twice(file):
    daily = file("a", "D", {"Coal (t)": [24, 24, 24]})
    hourly = file("b", "h", {"Coal (t)": np.ones(30)}, "2021-01-03 01:00")
    with pytest.raises(TableError, match=r"b.csv, row 2 lies within the time of a.csv, row 4"):
        read_table([daily, hourly]).amounts("Coal", "t")
    later = file("c", "h", {"Coal (t)": np.ones(30)}, "2021-01-04")
    assert read_table([daily, later]).amounts("Coal", "t").sum() == 102


def test_on_request_an_analysis_holds_over_the_blanks_of_its_own_file(file):
    name = file("log", "D", {"Coal (t)": [1, NAN, 1, 1, 1], "Carbon (%)": [50, NAN, NAN, NAN, 52]})
    assert read_table(name).numbers("Carbon").count() == 2
    table = read_table(name, {"hold": "3D"})
    assert values(table, "Carbon") == [50, 50, 50, NAN, 52]
    assert table.held("Carbon").dt.day.fillna(0).tolist() == [1, 1, 1, 0, 5]
    assert table.numbers("Coal").count() == 4


def test_units_whose_files_have_other_columns(file):
    one = file("one", "D", {"Unit": 1, "Coal (t)": [5, 6], "Oil (t)": 1})
    table = read_table([one, file("two", "D", {"Unit": 2, "Coal (t)": [5, 6]})])
    assert table.numbers("Coal").groupby(table.groups()).sum().to_dict() == {"1": 11, "2": 11}


def test_a_tag_that_seldom_changes_does_not_lengthen_the_rows(saved):
    rows = [f"2021-01-01 0{hour}:00,Load (MW),300\n" for hour in range(5)]
    rows += ["2021-01-01 00:00,Damper (%),40\n", "2021-01-01 02:30,Damper (%),60\n"]
    table = read_table(saved("Time,Tag,Value\n" + "".join(rows)))
    assert values(table, "Damper") == [40, 40, 50, 60, 60]


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_does_not_take_another_files_unit(file, order):
    stated = file("a", "D", {"Coal (kg)": [2e3, 3e3], "Load (MW)": 1})
    files = [stated, file("b", "D", {"Coal": [4, 5], "Load (MW)": 1}, "2021-01-03")][::order]
    assert values(read_table(files), "Load") == [1] * 4
    for more in ([], [file("lab", "D", {"Carbon (%)": [50]})]):
        with pytest.raises(TableError, match=r'b.csv, row 2, .*no unit, and a.csv has "kg"'):
            read_table([*files, *more]).amounts("Coal", "t")
    same = read_table(files, {"units": {"Coal": "kg"}})
    assert same.amounts("Coal", "t").tolist() == [2, 3, 0.004, 0.005]


def test_what_needs_no_unit_of_its_own(file, saved):
    blank = file("b", "D", {"Oil": [NAN], "Coal": 1}, "2021-01-02")
    table = read_table([file("a", "D", {"Oil (t)": [1], "Coal (gross)": 1}), blank])
    assert (values(table, "Oil"), values(table, "Coal")) == ([1, NAN], [1, 1])
    tags = saved("Date,Tag,Value,Units\n2021-01-01,Oil,1,kg\n2021-01-02,Oil,2,\n")
    assert values(read_table(tags), "Oil (t)") == [0.001, 0.002]


def test_a_time_does_not_take_another_files_unit(saved):
    with pytest.raises(TableError, match=r'b.csv, row 2, .*no unit, and a.csv has "h"'):
        read_table([saved("Time (h),x\n0,1\n1,1\n", "a.csv"), saved("Time,x\n120,1\n", "b.csv")])


@pytest.mark.parametrize("ran", [[0.5, 1], ["0:30", "1:00"]])
@pytest.mark.parametrize("daily", [False, True])
def test_a_file_of_operating_hours_serves_the_other_files_rates(file, ran, daily):
    files = [file("a", "h", {"Load (MW)": [100, 400] * 12}), file("b", "h", {"Run time": ran * 12})]
    table = read_table(files + [file("c", "D", {"Oil (t)": [1]})] * daily)
    assert table.amounts("Load", "MWh").sum() == pytest.approx(450 * 12)


def test_shorter_rows_show_the_stops_themselves_and_longer_ones_do_not(file):
    hourly = file("a", "h", {"Load (MW)": [0, 100] * 12})
    table = read_table([hourly, file("b", "D", {"Hours run": [12]})])
    assert table.amounts("Load", "MWh").tolist() == [1200]
    hourly = file("c", "h", {"Hours run": [0, 1] * 12})
    table = read_table([hourly, file("d", "D", {"Load (MW)": [100]})])
    assert table.amounts("Load", "MWh").tolist() == [1200]


def test_two_files_with_the_operating_time_each_count_it(file):
    one = file("a", "D", {"Hours run": [6, 24], "Load (MW)": 100})
    table = read_table([one, file("b", "D", {"Hours run": [6, 24], "Coal (t/h)": 10})])
    assert table.amounts("Coal", "t").tolist() == [60, 240]


def test_another_systems_operating_time_is_asked_about_where_it_matters(file):
    dcs = file("dcs", "h", {"Coal (t/h)": [0, 40, 80]})
    files = [file("cems", "h", {"Operating Time": [0, 0.5, 1], "CO2 (t)": 1}), dcs]
    with pytest.raises(TableError, match=r'dcs.csv, row 3, "Coal.*while_running'):
        read_table(files).amounts("Coal", "t")
    assert read_table(files, {"while_running": True}).amounts("Coal", "t").sum() == 100
    assert read_table(files, {"while_running": False}).amounts("Coal", "t").sum() == 120
    for running, shares in (True, [0, 0.5, 1]), (False, [1, 1, 1]):
        assert read_table(files, {"while_running": running}).operating("Coal").tolist() == shares
    whole = file("whole", "h", {"Operating Time": [0, 1, 1], "CO2 (t)": 1})
    assert read_table([whole, dcs]).amounts("Coal", "t").sum() == 120


@pytest.fixture
def summer(saved):
    """Save a summer's hours, numbered from midnight in standard time, under these headers."""

    def save(name, header, ahead=0, lead=""):
        times = pd.date_range("2021-07-02", periods=48, freq="h") + pd.Timedelta(hours=ahead)
        rows = (f"{lead}{t:%Y-%m-%d},{t.hour},{hour}\n" for hour, t in enumerate(times))
        return saved(f"{header}\n{''.join(rows)}", name)

    return save


@pytest.mark.parametrize(
    ("header", "lead"),
    [
        ("Date,Hour (LST)", ""),
        ("Date,Hour CST", ""),
        ("All times are local standard time\nDate,Hour", ""),
        ("Facility ID,Operating Time,Date,Hour", "3,1,"),
        ("ORISPL_CODE,OP_TIME,OP_DATE,OP_HOUR", "3,1,"),
    ],
)
def test_a_summers_file_that_says_it_is_in_standard_time(file, summer, header, lead):
    cems = summer("cems.csv", f"{header},a (t)", lead=lead)
    files = [cems, summer("dcs.csv", "Date,Hour,b (t)", ahead=1)]
    table = read_table(files, {"zone": "America/Chicago"})
    assert values(table, "a") == values(table, "b").expected == list(range(48))
    assert len(read_table(files, {"zone": "America/Phoenix"})) == 49
    offsets = pd.date_range("2021-07-02", periods=9, freq="h", tz="America/Chicago")
    for other in (files[1], file("offsets", offsets, {"b (t)": np.ones(9)})):
        with pytest.raises(TableError, match=rf"{other}: .*cems.csv is in standard time. Set zone"):
            read_table([cems, other])

    year = pd.date_range("2021-01-01", periods=8760, freq="h", tz="America/Chicago")
    hours = (year - year[0]) / pd.Timedelta(hours=1) - 182 * 24
    for times in (year.tz_localize(None), pd.date_range("2021-01-01", periods=8760, freq="h")):
        both = read_table([cems, file("year", times, {"b (t)": hours})]).frame.dropna()
        assert both["a (t)"].tolist() == both["b (t)"].tolist() == list(range(48))
