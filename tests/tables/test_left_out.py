"""Every row is a reading, or is listed as left out. Units come from wherever a form has them."""

import numpy as np
import openpyxl
import pytest

from simdyn.errors import TableError
from simdyn.tables import read_table

DAYS = "2021-03-01,A,1000\n2021-03-02,A,900\n"
HEAD = "Date,Remarks,Coal (t)\n"


@pytest.mark.parametrize(
    ("text", "coal", "rows"),
    [
        (HEAD + DAYS + "2021-03-03,2 mill trips in total,1100", 3000, []),
        (HEAD + DAYS + "2021-03-03,Total,1900", 1900, [4]),
        (HEAD + DAYS + "2021-03-03,Total,1100", 3000, []),
        (HEAD + DAYS + "2021-03-03,,1900", 3800, []),
        (HEAD + DAYS + "2021-03,,1900", 1900, [4]),
        (HEAD + DAYS + "2021-03-03,,1100\n2021-03-31,,3000", 3000, [5]),
        (HEAD + "2021-03-01,,1\n2021-03-02,,2\n2021-03-03,,3\n2021-03-04,,6", 12, []),
        (HEAD + "2021-03-01,,1\n2021-03-02,,1\n2021-03-03,,1\n2021-03-04,,3", 6, []),
        ("Date,Coal,a,b,Note\n2021-03-01,4,,,\n2021-03-02,5,,,\n2021-03-31,9,,,合计", 9, [4]),
        (HEAD + DAYS + "Total,,1900\nAverage,,950", 1900, [4, 5]),
        (HEAD + DAYS + ",,1900\n2021-03-03,,5\n2021-03-04,,6\nWeek 9,,11", 1911, [4, 7]),
        (HEAD + "Q1,,1900\n" + DAYS, 1900, [2]),
        (HEAD + DAYS + "3月,,1900", 1900, [4]),
        (HEAD + DAYS + ",Monthly total,1800", 1900, [4]),
        (HEAD + DAYS + "---,---,---\n" + HEAD + "2021-03-03,,5\n\nChecked: yes", 1905, [4, 5, 8]),
        ("Date,Hour,Coal (t)\n2021-03-01,1,4\n2021-03-01,2,5\n2021-03-01,Total,9", 9, [4]),
        ("Date,Hour,Coal (t)\n2021-03-01,1,4\n2021-03-01,2,5\n2021-03-01,,9", 9, [4]),
        ("Date,Unit,Coal (t)\n2021-03-01,A,4\n2021-03-01,B,5\n2021-03-01,合计,9", 9, [4]),
        ("Date,Unit,Coal (t)\n2021-03-01,A,4\n2021-03-01,B,5\n2021-03-01,A+B,9", 9, [4]),
        (HEAD + DAYS + "2021-03-03,,100\n2021-03-03,,2000", 2000, [5]),
        (HEAD + "2021-03-02,,1\n2021-03-03,,2\n2021-03-04,,4\n2021-03,,7", 7, [5]),
        (HEAD + DAYS + "2021-03-03,,100\n2021-03-01 - 2021-03-03,,2000", 2000, [5]),
        ("Coal,Ash\n5,9\n6,9\n7,9\n18,9\n1,9\n2,9\n6,9\n9,9\n27,9", 27, [5, 9, 10]),
        ("Year,Coal (t)\n2019,4\n2020,5\n2019 to 2020,9", 9, [4]),
        ("Coal (t),Carbon (%)\n1000,50\n1100,50\n1200,50\n3300,50", 3300, [5]),
        ("Coal (t),Carbon (%)\n1000,50\n1100,50\n2100,50", 4200, []),
        ("Remarks,Coal (t)\nfine,10\nBad Total,11\nfine,12", 33, []),
        ("Mill,Coal (t)\nA,10\nB,11\nNorth total,21\nC,5", 26, [4]),
    ],
)
def test_a_total_adds_up_and_has_no_time_of_its_own(saved, text, coal, rows):
    table = read_table(saved(text))
    assert table.numbers("Coal").sum() == coal
    assert table.left_out["place"].tolist() == [f"log.csv, row {row}" for row in rows]
    assert all(f"row {row}" in table.notes[0] for row in rows[:1])


ONE, TWO = np.array([1200, 1310, 0, 1255]), np.array([900, 1010, 980, 940])


def by_unit(coal, days):
    rows = (f"2021-03-0{day + 1},{u},{coal[u][day]}\n" for day in range(days) for u in coal)
    return "Date,Unit,Coal (t)\n" + "".join(rows)


@pytest.mark.parametrize(
    ("coal", "days", "sums"),
    [
        ({"1": ONE, "2": TWO, "Phase I": ONE + TWO}, 1, ["Phase I"]),
        ({"一期": ONE + TWO + 1, "1号机": ONE, "2号机": TWO}, 4, ["一期"]),
        ({"1A": ONE, "1B": TWO, "1": ONE + TWO, "2": TWO + 50}, 2, ["1"]),
        ({"North": ONE, "South": TWO, "Old works": ONE + TWO}, 4, ["Old works"]),
        (
            {"1": ONE, "2": TWO, "East": ONE + TWO, "3": 2 * ONE, "4": 3 * TWO}
            | {"West": 2 * ONE + 3 * TWO, "Works": 3 * ONE + 4 * TWO},
            4,
            ["East", "West", "Works"],
        ),
        ({"1": ONE, "2": TWO, "3": ONE + TWO}, 4, []),
        ({"North": ONE, "South": TWO, "East": ONE + TWO}, 1, []),
        ({"North": ONE, "South": ONE, "East": 0 * ONE}, 4, []),
        ({"1": ONE, "2": TWO, "Phase II": [2100, 2500, 2400, 2300]}, 4, []),
    ],
)
def test_a_unit_that_is_the_sum_of_others(saved, coal, days, sums):
    table = read_table(saved(by_unit(coal, days)))
    assert set(table.text("Unit")) == coal.keys() - sums
    assert table.numbers("Coal").sum() == sum(sum(coal[u][:days]) for u in coal.keys() - sums)
    assert len(table.left_out) == days * len(sums)


def test_a_filter_may_ask_for_the_sum(saved):
    name = saved(by_unit({"1": ONE, "2": TWO, "Phase I": ONE + TWO}, 4))
    table = read_table(name, {"filter": "Unit == 'phase i'"})
    assert table.numbers("Coal").tolist() == (ONE + TWO).tolist()


def test_each_plant_has_its_own_sums(saved):
    rows = ["A,1,4", "A,2,5", "A,New,9", "B,1,4", "B,2,5", "B,New,7"]
    table = read_table(saved("Plant,Unit,Coal (t),Year\n" + "".join(f"{r},2021\n" for r in rows)))
    assert table.numbers("Coal").tolist() == [4, 5, 4, 5, 7]


@pytest.mark.parametrize("last", [",2 mill trips in total,1100", "soon,,1100"])
def test_a_row_with_no_time_that_is_no_total_is_refused(saved, last):
    with pytest.raises(TableError, match="row 4"):
        read_table(saved(HEAD + DAYS + last))


@pytest.mark.parametrize(
    ("above", "header", "tonnes"),
    [
        ("单位：万吨", "Coal", 2e4),
        ("某电厂月报,,单位：万吨", "Coal", 2e4),
        ("Unit:,kt,", "Coal", 2e3),
        ("Fuel burned (in thousand tonnes)", "Coal", 2e3),
        ("All figures in '000 t", "Coal", 2e3),
        ("Fuel report (thousands)", "Coal (t)", 2e3),
        ("Period,Fuel (kt),", "Coal", 2e3),
        (",kt,", "Coal", 2e3),
        ("Units: kt", "Coal (t)", 2),
        ("Unit 1 (1000 MW)", "Coal", 2),
        ("Unit: D", "Coal", 2),
        ("单位：某电厂", "Coal", 2),
    ],
)
@pytest.mark.parametrize("spec", [{}, {"header": 2}])
def test_a_unit_above_the_header_counts(saved, above, header, tonnes, spec):
    table = read_table(saved(f"{above}\nDate,Oil,{header}\n2021-01,1,2\n2021-02,1,2\n"), spec)
    assert table.numbers("Coal", "t").tolist() == [tonnes] * 2
    assert table.spans().dt.days.tolist() == [31, 28]


def test_a_footnote_gives_the_unit_of_the_amounts_only(saved):
    text = "Date,Coal,Carbon,Load\n2021-01,2,50,7\n2021-02,2,50,7\n\nNote: all figures in kt\n"
    table = read_table(saved(text))
    assert [table.unit(name) for name in table.columns] == [None, "kt", None, None]


def test_a_title_with_several_units_is_refused(saved):
    table = read_table(saved("单位：万吨、万千瓦时\n日期,耗煤量\n2021-01,1\n2021-02,2\n"))
    with pytest.raises(TableError, match="万吨、万千瓦时"):
        table.numbers("耗煤量", "t")


def test_a_unit_merged_over_two_columns(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Date", "Oil", "Coal"], [None, "kt"], ["2021-01-01", 1, 2]]:
        book.active.append(row)
    book.active.merge_cells("B2:C2")
    book.save(tmp_path / "log.xlsx")
    assert read_table(tmp_path / "log.xlsx").numbers("Coal", "t").tolist() == [2000]


def test_percent_cells_of_an_old_workbook(shared):
    assert read_table(shared / "faults/percent.xls").numbers("Ash", "%").tolist() == [23.75, 20.65]


@pytest.mark.parametrize("state", ["Filtered", "Doubtful", "[-11057] Not Enough Values"])
def test_a_historians_states_are_missing_readings(saved, state):
    table = read_table(saved(f"n,Load\n1,1\n2,{state}\n3,3\n"))
    assert table.numbers("Load").isna().tolist() == [False, True, False]
