"""Amounts and rates: which of the two a column is, and each as the other."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simdyn.errors import TableError
from simdyn.tables.counters import counts_up
from simdyn.tables.names import hints_at
from simdyn.tables.sheet import Header
from simdyn.tables.source import Source
from simdyn.tables.spans import ALIKE, are_years, year_starts
from simdyn.tables.units import compatible, convert, measure, period_hours, split_header

if TYPE_CHECKING:
    from simdyn.tables.table import Table

# What a coal unit takes or makes for each MWh, from the best steam cycle to the poorest fuel.
_PER_MWH = {"load": ("MWh", 1, 1), "co2": ("t", 0.6, 1.8), "coal": ("t", 0.25, 1.6)}
_CALENDAR = 1.1  # By this ratio February differs from the mean month.


@dataclass(frozen=True)
class Flows:
    """A table's amounts and rates. `counting` has what each counter counted for its readings."""

    table: "Table"
    counting: "Table"
    source: Source

    def unit(self, column: str, written: str | None, assumed: str, ask: bool = True) -> str:
        """Return the unit that a column is in, or refuse one that could be added up wrongly."""
        own, timeline = self.source.columns.unit(column, written), self.source.timeline
        doubt = self.source.doubt(column) if ask and measure(own or assumed) == "amount" else None
        megatonnes = timeline and timeline.dated and re.match(r"Mt\b", own or "")
        if megatonnes and row_hours(self.table, column).median() < 28 * 24:
            doubt = 'in rows so short, "Mt" may be metric tons. Write "t" or "megatonnes".'
        if doubt:
            raise TableError(f'{self.table.source}, "{column}": {doubt}')
        if not own and measure(assumed) == "amount":
            return _settle_unit(self.counting, column, assumed)
        return own or assumed

    def amounts(
        self, column: str, own: str, unit: str, low: float | None, high: float | None
    ) -> pd.Series:
        """Return a column that is written in `own` as the amount in each row."""
        if not compatible(own, f"{unit}/h"):
            return self.counting.numbers(column, unit, written=own, low=low, high=high)
        rates = self.table.numbers(column, f"{unit}/h", written=own, low=low, high=high)
        if self.source.lone:
            raise TableError(
                f'{self.table.source}, "{column}": a rate needs the length of a row, which one '
                'time of day does not show. Set step = "1h" or the like under [data].'
            )
        hours = row_hours(self.table, column)
        if (period := period_hours(own) or 0) >= 24:
            # Tonnes a month are the month's tonnes, however long it is.
            hours = hours.mask(hours.between(period / _CALENDAR, period * _CALENDAR), period)
        amounts = self.over_span(column, rates, own) * hours
        return amounts.rename(f"{split_header(column)[0]} ({unit})")

    def rates(self, column: str, own: str, unit: str) -> pd.Series:
        """Return a column that is written in `own` as the mean rate over each row's span."""
        if not compatible(f"{own}/h", unit):
            rates = self.table.numbers(column, unit, written=own)
            return self.over_span(column, rates, own) if measure(unit) == "rate" else rates
        hourly = self.counting.numbers(column) / row_hours(self.table, column)
        return convert(hourly, f"{own}/h", unit).rename(f"{split_header(column)[0]} ({unit})")

    def over_span(self, column: str, rates: pd.Series, own: str) -> pd.Series:
        """Return rates, written in the unit `own`, as means over the whole of their rows."""
        runs = self.source.runs_with(column) if self.source.operating_column else False
        if runs is False:
            return rates
        share = self.operating()
        means = (rates * share).mask(share == 0, 0)
        if (period := period_hours(own) or 0) >= 24 and (share != 1).any():
            # Tonnes a day, in a row of a day or more, do not depend on how long the unit ran.
            means = means.mask(row_hours(self.table, column) * _CALENDAR >= period, rates)
        if runs is None and (unsure := (share > 0) & ((means - rates).abs() > 0)).any():
            raise TableError(
                f"{self.table.place(int(unsure.argmax()), column)}: the unit ran for part of this "
                f'row, by "{self.source.operating_column}" in another file. Set while_running = '
                "true under [data] in the scenario if the rate is the mean of that part, or false "
                "if it is that of the whole row."
            )
        return means.rename(rates.name) if runs else rates

    def operating(self) -> pd.Series:
        """Return the share of each row's span in which the unit ran."""
        table, column = self.table, self.source.operating_column
        always = pd.Series(1.0, table.index)
        if column is None or self.source.timeline is None or self._is_unused(column):
            return always
        if compatible(table.unit(column) or "h", "fraction"):
            return table.numbers(column, "fraction", low=0, high=1)
        hours = table.numbers(column, "h", assume="h", low=0)
        shares = hours / row_hours(table, column)
        if not (shares > ALIKE).any():
            return shares.clip(upper=1)
        if counts_up(hours.to_numpy(), self.source.series[table.index], True) != "no":
            return always  # These are the hours since the unit was built.
        raise TableError(
            f"{table.place(int(shares.argmax()), column)}: the unit ran for longer than the row "
            f'lasts. If it is not in hours, set units = {{"{column}" = "min"}} or the like.'
        )

    def _is_unused(self, column: str) -> bool:
        every = np.arange(len(self.source.columns))
        return type(self.table)(self.source, every).is_empty(column)


def row_hours(table: "Table", column: str) -> pd.Series:
    """Return the rows' lengths in hours, which `column` needs."""
    spans, times = table.spans(), table.times(repeats=True)
    if spans is not None and spans.dtype.kind == "m":
        return spans / pd.Timedelta(hours=1)
    if spans is not None and times is not None and table.time_column:
        if are_years(years := times.to_numpy()):
            return spans * (year_starts(years + 1) - year_starts(years)) / np.timedelta64(1, "h")
        if compatible(unit := table.unit(table.time_column) or table.time_column, "h"):
            return convert(spans, unit, "h")
    raise TableError(
        f'{table.source}, "{column}": a rate needs the length of a row. Add a date column, or set '
        'step = "1h" or the like under [data].'
    )


def _topic(column: str, unit: str) -> str | None:
    named = (topic for topic in _PER_MWH if hints_at(Header.of(column), topic))
    return next((topic for topic in named if compatible(unit, _PER_MWH[topic][0])), None)


def _witnesses(table: "Table", column: str, hours: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Yield the other columns of load, coal and CO2 whose amounts are known."""
    for other in table.numeric_columns():
        unit = table.unit(other)
        if other == column or (
            not unit and (hints_at(Header.of(other), "rate") or hours.median() < 23)
        ):
            continue
        for topic, (whole, *_) in _PER_MWH.items():
            if hints_at(Header.of(other), topic) and (unit or topic != "load"):
                if compatible(unit or whole, whole):
                    yield topic, table.numbers(other, whole)
                elif compatible(unit or whole, f"{whole}/h"):
                    yield topic, table.numbers(other, f"{whole}/h") * hours


def _settle_unit(table: "Table", column: str, amount: str) -> str:
    """Return `amount`, or that an hour, for a column whose header has no unit.

    Load, coal and CO2 keep in proportion, which settles it. Else a plain name in rows of an hour or
    more is an amount, and anything else is asked about.
    """
    spans, rate = table.spans(), f"{amount}/h"
    if spans is None or spans.dtype.kind != "m":
        return amount
    hours = row_hours(table, column)
    if np.allclose(hours, 1):
        return amount
    if topic := _topic(column, amount):
        whole, least, most = _PER_MWH[topic]
        values = convert(table.numbers(column), amount, whole)
        for other, amounts in _witnesses(table, column, hours):
            low, high = least / _PER_MWH[other][2], most / _PER_MWH[other][1]
            ratios = (values / amounts)[(values > 0) & (amounts > 0)]
            fitting = [
                unit
                for unit, factor in ((amount, 1), (rate, hours))
                if other != topic and low <= (ratios * factor).median() <= high
            ]
            if len(fitting) == 1:
                return fitting[0]
    if hours.median() >= 0.9 and not hints_at(Header.of(column), "rate"):
        return amount
    per_hour = amount.removesuffix("h") if amount.endswith("Wh") else rate
    raise TableError(
        f'{table.source}, "{column}": with no unit it may be {amount} in each row or a rate, and '
        f'the other columns do not tell. Write "{split_header(column)[0]} ({amount})" or '
        f'"({per_hour})" in the header, or set units under [data] in the scenario.'
    )
