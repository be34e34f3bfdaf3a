"""Rows of totals and averages. A row is one because it adds up, and stands apart from the rest."""

import math
from functools import cached_property, partial, reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simdyn.tables.columns import Stacked
from simdyn.tables.dates import spelled_as_times
from simdyn.tables.names import hints_at, is_named
from simdyn.tables.numbers import filled, lettered, matches, mostly_numbers
from simdyn.tables.sheet import Sheet
from simdyn.tables.spec import TableSpec
from simdyn.tables.stamps import find_time
from simdyn.tables.unit_totals import ROUNDING, summing_units
from simdyn.tables.units import measure

_TOTAL = r"\b(?:(?:sub-?)?totals?|sum|summe|gesamt)\b|[合总小累共] *计"
_STATISTIC = r"\b(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count)\b|平均|最[大小]"
_WHOSE = (
    r"(?:grand|day|daily|week|weekly|month|monthly|year|annual|plant|station) |[日月年]|全[厂月年]"
)
_LABEL = rf"(?i)^(?:{_WHOSE})?(?:{_TOTAL})[:：]?$"
_WHOLE = r"^(?:all|all units|both|combined|plant|site|station|全厂|\w+ ?[+&] ?\w+)$"
_WORD = f"(?i){_TOTAL}|{_STATISTIC}"
_LABEL_COLUMNS = 3
_TERMS = 3  # Fewer rows than this add up to the next by chance.

ADDS_UP, LABELLED = "it adds up other rows", "it is labelled a summary and has no time of its own"


class _Rows:
    def __init__(self, sheet: Sheet, spec: TableSpec) -> None:
        self.columns = Stacked([sheet], TableSpec(decimal=spec.decimal, missing=spec.missing))
        self.time = find_time(self.columns, grouped=True)
        self.cells = dict(zip(self.columns.headers, sheet.columns, strict=True))
        self.none = np.zeros(len(self.columns), bool)

    def saying(self, pattern: str, columns: list[str]) -> np.ndarray:
        def says(text: pa.Array) -> np.ndarray:
            found, rows = np.zeros(len(text), bool), lettered(text)
            found[rows] = matches(text.take(rows), pattern)
            return found

        def says_in(column: str) -> np.ndarray:
            # Units are numbered, so that their "1&2" has no letter.
            numbered = is_named(self.columns.headers[column], "unit")
            return self.cells[column].where(partial(matches, pattern=pattern) if numbered else says)

        return reduce(np.logical_or, map(says_in, columns), self.none)

    @cached_property
    def numeric(self) -> list[str]:
        """The first few columns of numbers, with the amounts, which add up, before the others."""
        headers = self.columns.headers
        others = [c for c in headers if c not in self.time and not is_named(headers[c], "unit")]
        others.sort(key=lambda column: measure(headers[column].unit) != "amount")
        return [*islice((c for c in others if mostly_numbers(self.columns.numbers(c).states)), 8)]

    @cached_property
    def amounts(self) -> list[str]:
        """The first few columns that are known to be amounts."""
        return [
            column
            for column, header in self.columns.headers.items()
            if (measure(header.unit) == "amount" if header.unit else hints_at(header, "coal"))
        ][:8]

    def adding_up(
        self, suspects: np.ndarray, terms: int, blocks: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the suspects that have, in some column, the sum of at least `terms` other rows.

        Those are the rows of its block, or else those down to it, those under it, or all.
        """
        above, found = np.cumsum(suspects) - suspects, self.none.copy()
        ways = [above, above + suspects, np.zeros_like(above)] if blocks is None else [blocks]
        for column in self.numeric if suspects.any() else ():
            values = self.columns.numbers(column).values
            parts = np.nan_to_num(np.where(suspects, 0, values))
            for way in ways:
                sums, counts = (
                    np.bincount(way, each)[way[suspects]] for each in (parts, parts != 0)
                )
                found[suspects] |= (counts >= terms) & np.isclose(
                    sums, values[suspects], ROUNDING, 0
                )
        return found


def summaries(sheet: Sheet, spec: TableSpec) -> dict[int, str]:
    """Return the positions of the rows that sum up others, each with how that is known."""
    rows = _Rows(sheet, spec)
    leading = [c for c in list(rows.cells)[:_LABEL_COLUMNS] if c not in rows.time]
    leading += [c for c in rows.columns.named("unit") if c not in (*leading, *rows.time)]
    labelled, added = (_with_times if rows.time else _without_times)(rows, leading)
    if rows.time:
        added |= summing_units(rows.columns, rows.time, ~(labelled | added), spec)
    found = [] if (labelled | added).all() else np.flatnonzero(labelled | added).tolist()
    return {row: ADDS_UP if added[row] else LABELLED for row in found}


def _unlike_the_rest(times: pa.Array) -> np.ndarray:
    """Return the stamps of another shape, such as a month among days."""
    lengths, worded = pc.binary_length(times).to_numpy(), np.zeros(len(times), bool)
    worded[lettered(times)] = True
    usual = np.median(lengths[:: len(times) // 100 + 1]) if len(times) else 0
    unlike = (np.abs(lengths - usual) >= 3) | (worded & (2 * worded.sum() < len(times)))
    return unlike & (3 * unlike.sum() <= len(times))


def _with_times(rows: _Rows, leading: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the summaries of a log: those labelled so, and those that add up."""
    times = [rows.cells[column] for column in rows.time]
    timeless = ~np.all([cells.where(spelled_as_times, numbers=True) for cells in times], axis=0)
    total, whole = rows.saying(_LABEL, leading), rows.saying(f"{_LABEL}|{_WHOLE}", leading)
    labelled = timeless & (total | rows.saying(_WORD, rows.time)) if timeless.any() else timeless
    doubtful = timeless | total | times[0].where(_unlike_the_rest)
    added = rows.none.copy()
    if (doubtful & ~labelled).any():
        added = doubtful & rows.adding_up(doubtful, 2)
    if (whole & ~timeless).any():
        # The total of a day's units or hours has the stamp of the rows that it adds.
        stamps = rows.columns.labels(rows.time[0])[0]
        added |= total & rows.adding_up(timeless | total, 1, stamps)
        added |= rows.adding_up(timeless | whole, 2, stamps)
    if len(plain := np.flatnonzero(~(labelled | added))) > 2:
        added[plain[-1]] = _ends_in_its_total(rows, plain)
    return labelled, added


def _ends_in_its_total(rows: _Rows, plain: np.ndarray) -> bool:
    """Return whether the last of these rows is the sum of the others, though it has a time."""
    if any(matches(c.take(plain[-1:]).as_text(), _LABEL).any() for c in rows.cells.values()):
        terms = 2
    elif all(len(set(rows.cells[c].take(plain[-2:]).as_text())) == 1 for c in rows.time):
        terms = _TERMS  # Its date was filled down.
    else:
        return any(_towers(rows.columns.numbers(c).values[plain]) for c in rows.amounts)
    suspects = ~rows.none
    suspects[plain[:-1]] = False
    return bool(rows.adding_up(suspects, terms, np.zeros(len(suspects), int))[plain[-1]])


def _towers(values: np.ndarray) -> bool:
    """Return whether the last amount is the sum of the others, as no step or ramp would make it."""
    others, last = np.nan_to_num(values[:-1]), values[-1]
    apart = last > 2 * others.max() and np.ptp(others[others != 0] if others.any() else 0) > 0
    return bool(apart) and math.isclose(last, others.sum(), rel_tol=ROUNDING / 10)


def _without_times(rows: _Rows, leading: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the summaries of a table with no times: those labelled so, and those that add up."""
    # Among names "Max" may be a name, but in a column of numbers it labels a summary.
    among_numbers = [
        column for column in leading[:1] if mostly_numbers(rows.columns.numbers(column).states)
    ]
    labelled = rows.saying(_LABEL, leading) | rows.saying(_WORD, among_numbers)
    first = rows.cells[leading[0]].where(filled, numbers=True)
    hinted = rows.saying(f"(?i){_TOTAL}", leading) | (~first & (first.mean() > 0.5))
    added = hinted & rows.adding_up(hinted | labelled, 2)
    # A row with no sign at all must add up in a column of amounts.
    plain = np.flatnonzero(~(labelled | added))
    for column in rows.amounts:
        added[plain[_bare_sums(rows.columns.numbers(column).values[plain])]] = True
    return labelled, added


def _bare_sums(values: np.ndarray) -> list[int]:
    """Return where a number is the sum of those since the last such, or of all, or their mean."""
    found: list[int] = []
    block, terms, whole, mean = 0.0, 0, 0.0, np.nan
    for row, value in enumerate(np.nan_to_num(values).tolist()):
        sums = [block] if terms >= _TERMS else [whole, mean] if found and not terms else []
        if value and any(math.isclose(value, each, rel_tol=ROUNDING / 10) for each in sums):
            found.append(row)
            block, terms, mean = 0.0, 0, block / terms if terms else mean
        else:
            block, terms, whole = block + value, terms + (value != 0), whole + value
    return found
