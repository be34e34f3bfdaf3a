"""A user's table, read and in time order."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from simdyn.errors import TableError
from simdyn.tables.columns import Columns, unit_asked
from simdyn.tables.expressions import Expression, folded
from simdyn.tables.numbers import State, mostly_numbers
from simdyn.tables.quantities import Flows
from simdyn.tables.repeats import check_repeats
from simdyn.tables.sheet import name_key
from simdyn.tables.source import Source
from simdyn.tables.spec import TableSpec
from simdyn.tables.units import convert, split_header


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The rows of a table in time order, made by `read_table`.

    Everything that it returns is indexed by the rows' positions in the input, so `sort_index()`
    restores the input's order. A column is checked when it is used, and not before.
    """

    _source: Source
    _rows: np.ndarray
    _counted: bool = False
    _derived: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Table {self.source}: {len(self):,} rows, {len(self.columns)} columns>"

    def _repr_html_(self) -> str:
        return str(self.frame.to_html(max_rows=10, max_cols=20, show_dimensions=True))

    @property
    def source(self) -> str:
        """The files' names, for messages."""
        return self._columns.source

    @property
    def spec(self) -> TableSpec:
        """The options that the table was read with."""
        return self._columns.spec

    @property
    def columns(self) -> list[str]:
        """The columns' names as written, then the derived ones."""
        return list(self._columns.headers)

    @property
    def _columns(self) -> Columns:
        return self._source.columns

    @property
    def time_column(self) -> str | None:
        """The first of the columns that give the time."""
        return next(iter(self._source.time_columns), None)

    @property
    def operating_column(self) -> str | None:
        """The column that says for how much of each row the unit ran."""
        return self._source.operating_column

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns that tell units or plants apart."""
        return self._source.group_columns

    @property
    def group_column(self) -> str | None:
        """The first of the columns that tell units or plants apart."""
        return next(iter(self.group_columns), None)

    @cached_property
    def index(self) -> pd.Index:
        """Each row's position in the input."""
        return pd.Index(self._rows)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The table with its time, its clean numeric columns as floats, and the rest as text."""
        columns = {}
        for name in self.columns:
            if name == self.time_column:
                columns[name] = self.times(repeats=True)
            elif (self._states(name) < State.STRAY).all():
                columns[name] = self.numbers(name)
            else:
                columns[name] = self.text(name)
        return pd.DataFrame(columns, index=self.index)

    @property
    def left_out(self) -> pd.DataFrame:
        """The files' rows that are no readings, such as totals: their `place` and `reason`."""
        found = [
            (f"{sheet.source}, row {row}", reason)
            for sheet in self._columns.sheets
            for row, reason in sheet.left_out
        ]
        return pd.DataFrame(found, columns=["place", "reason"])

    @property
    def notes(self) -> list[str]:
        """What reading did, in sentences: rows left out, files joined, counters, summer time."""
        notes = []
        for reason, places in self.left_out.groupby("reason", sort=False)["place"]:
            more = f", and {len(places) - 1:,} more like it" if len(places) > 1 else ""
            notes.append(f"Left out, because {reason}: {places.iloc[0]}{more}.")
        return [*notes, *self._source.notes]

    def grouped(self, names: Iterable[str]) -> "Table":
        """Return the same rows, with units or plants told apart by these columns."""
        return Table(self._source.grouped(tuple(map(self.column, names))), self._rows).in_order()

    def in_order(self) -> "Table":
        """Return the rows in time order."""
        timeline = self._source.timeline
        if timeline is None:
            return self
        return self.take(np.argsort(timeline.spans.starts[self._rows], kind="stable"))

    def take(self, rows: ArrayLike) -> "Table":
        """Return some of the rows, given by a mask or by their positions in this table."""
        return replace(self, _rows=self._rows[np.asarray(rows)])

    def place(self, row: int, name: str | None = None) -> str:
        """Return the file, row and column, as the user sees them, of a position in this table."""
        return self._columns.place(self._rows[row], name and (self.find(name) or name))

    def find(self, *names: str) -> str | None:
        """Return the column that the first matching name means, in any case, unit or no unit."""
        return next(filter(None, map(self._columns.find, names)), None)

    def column(self, name: str) -> str:
        """Return the column that a name means, or raise an error that suggests one."""
        return self._columns.column(name)

    def unit(self, name: str) -> str | None:
        """Return a column's unit as its cells, the scenario or the header give it."""
        return self._columns.unit(self.column(name))

    def headings(self, name: str) -> tuple[str, str]:
        """Return what is written over a column's header: its group's heading, and the title."""
        header = self._columns.headers[self.column(name)]
        return header.heading, header.title

    def inputs(self, name: str) -> set[str]:
        """Return the columns that a derived column is computed from, at any remove."""
        found = {self.column(name)}
        for column, expression in reversed(self._columns.derived.items()):
            if column in found:
                found.update(map(self.column, expression.names))
        return found - {self.column(name)}

    def numeric_columns(self) -> list[str]:
        """Return the columns that hold mostly numbers, apart from the time and the group."""
        others = (self.time_column, *self.group_columns)
        return [n for n in self.columns if n not in others and mostly_numbers(self._states(n))]

    def numbers(
        self,
        name: str,
        unit: str | None = None,
        *,
        assume: str | None = None,
        written: str | None = None,
        low: float | None = None,
        high: float | None = None,
    ) -> pd.Series:
        """Return a column as floats, NaN where a reading is missing.

        The values come in `unit`, or in the unit that `name` ends with. The column's own unit is
        its cells', else the scenario's, `written`, the header's or `assume`. A cell that is not a
        number, or a value outside `low` to `high`, is refused with its place.
        """
        column = self.column(name)
        typed = values = self._values(column)
        unit = unit or (unit_asked(name) if name_key(name) != name_key(column) else None)
        own = self._columns.unit(column, written) or assume
        if unit and own:
            try:
                values = convert(values, own, unit)
            except TableError as error:
                raise TableError(
                    f'{self.source}, "{column}": {error} Correct the header, or set '
                    f'units = {{"{column}" = "..."}} under [data] in the scenario.'
                ) from None
        for bound, side, sign in ((low, "below", -1), (high, "above", 1)):
            # The margin keeps a value at the bound from failing by the rounding of a conversion.
            if bound is not None and (past := sign * (values - bound) > 1e-12 * abs(bound)).any():
                row = int(past.argmax())
                value, limit = f"{typed[row]:.10g}", f"{bound:.10g}"
                if unit and own and typed[row] != values[row]:
                    value, limit = f"{value} {own}", f"{convert(bound, unit, own):.6g} {own}"
                hint = "Is the decimal point missing, or the unit wrong?"
                if values[row] < 0:
                    hint = "If it marks a missing reading, list it in missing under [data]."
                elif sign < 0:
                    hint = "Is the unit wrong?"
                raise TableError(f"{self.place(row, column)}: {value} is {side} {limit}. {hint}")
        # A converted column must not keep a name that states its old unit.
        label = column if values is typed else f"{split_header(column)[0]} ({unit})"
        return pd.Series(values, self.index, name=label, copy=True)

    def amounts(
        self,
        name: str,
        unit: str,
        *,
        assume: str | None = None,
        written: str | None = None,
        low: float | None = None,
        high: float | None = None,
        ask: bool = True,
    ) -> pd.Series:
        """Return a column as the amount in each row: a rate counts for the time that the unit ran.

        A running counter gives what it counted. The options are those of `numbers`. A column with
        no unit is in `assume`, or in that an hour if the other columns show it to be a rate.
        Without `ask`, one that may be a counter is taken as it stands.
        """
        column = self.column(name)
        own = self._flows.unit(column, written, assume or unit, ask)
        return self._flows.amounts(column, own, unit, low, high)

    def rates(
        self, name: str, unit: str, *, assume: str | None = None, written: str | None = None
    ) -> pd.Series:
        """Return a column as the mean rate over each row's span, be it a rate or an amount."""
        column = self.column(name)
        return self._flows.rates(column, self._flows.unit(column, written, assume or unit), unit)

    @cached_property
    def _flows(self) -> Flows:
        return Flows(self, replace(self, _counted=True), self._source)

    def held(self, name: str) -> pd.Series | None:
        """Return the date of the analysis that each row takes, if the column is a laboratory's."""
        dates = self._source.held(self.column(name))
        return None if dates is None else pd.Series(dates[self._rows], self.index, name="sampled")

    def text(self, name: str) -> pd.Series:
        """Return a column as text, with "" for a blank."""
        column = self.column(name)
        if column in self._columns.derived:
            return self.numbers(column).map(lambda x: "" if np.isnan(x) else f"{x:.15g}")
        cells = self._columns.text(column).take(self._rows).to_pandas()
        return cells.set_axis(self.index).rename(column)

    def is_empty(self, name: str) -> bool:
        """Return whether nothing is written in a column, as in an unused part of a form."""
        # A number nearly always settles it, and spelling out a whole column is slow.
        numbers = self._states(self.column(name)) == State.NUMBER
        return not numbers.any() and bool((self.text(name) == "").all())

    def outages(self, *names: str) -> pd.Series:
        """Return where these columns are all blank, if the scenario calls that an outage."""
        blank = np.full(len(self), self.spec.blanks == "outage" and bool(names))
        for name in names:
            blank &= self._states(self.column(name)) == State.BLANK
        return pd.Series(blank, self.index, name="outage")

    def groups(self) -> pd.Series | None:
        """Return each row's unit or plant, if the scenario names a group column.

        Labels that differ only in letter case or leading zeros are one group, spelled as it first
        occurs.
        """
        if not self.group_columns:
            return None
        parts = []
        for column in self.group_columns:
            codes, labels = self._columns.labels(column)
            parts.append(pd.Series(labels[codes[self._rows]], self.index, name=column))
            if (blank := (parts[-1] == "").to_numpy()).any():
                place = self.place(int(blank.argmax()), column)
                raise TableError(f"{place}: the group is blank. Fill it in on every row.")
        return reduce(lambda left, right: left + " / " + right, parts)

    def times(self, repeats: bool = False) -> pd.Series | None:
        """Return the start of each row: dates, or numbers for years and model time. None if none.

        Rows shorter than a day are in standard time. A time that occurs twice in a group is
        refused, unless `repeats` or the scenario allows it.
        """
        if (timeline := self._source.timeline) is None:
            return None
        if not repeats:
            check_repeats(self._source, self._rows)
        return pd.Series(timeline.times[self._rows], self.index, name=self.time_column or "time")

    def local_times(self) -> pd.Series | None:
        """Return the start of each row on the plant's wall clock, which tells its day."""
        if (timeline := self._source.timeline) is None:
            return None
        return pd.Series(timeline.local[self._rows], self.index, name=self.time_column or "time")

    def spans(self) -> pd.Series | None:
        """Return the length of time that each row stands for, from its time on.

        It is settled before any filter, and leaves out a gap after the row. None without times.
        """
        if (timeline := self._source.timeline) is None:
            return None
        lengths = timeline.spans.lengths[self._rows] / self._source.sharing[self._rows]
        return pd.Series(lengths, self.index, name="span")

    def together(self) -> pd.Series:
        """Return how many rows follow one another from each row's time, as a day's shifts do."""
        return pd.Series(self._source.together[self._rows], self.index, name="together")

    def operating(self, rate: str | None = None) -> pd.Series:
        """Return the share of each row's span in which the unit ran: 1 unless a column says.

        If the table has the column `rate`, it is the share for which that rate counts.
        """
        if not (column := rate and self.find(rate)):
            return self._flows.operating().rename("operating")
        always = pd.Series(1.0, self.index, name="operating")
        return self._flows.over_span(column, always, self.unit(column) or "").rename("operating")

    def step(self) -> pd.Timedelta | float | None:
        """Return the scenario's step, or else the commonest gap between times."""
        if self.spec.step is not None:
            return self.spec.row_length
        timeline = self._source.timeline
        if timeline is None or len(times := np.unique(timeline.times[self._rows])) < 2:
            return None
        gaps = pd.Series(np.diff(times))
        if times.dtype.kind == "M":
            return gaps.mode()[0]
        return float(f"{gaps.round(9).mode()[0] or gaps.median():.9g}")

    def evaluate(self, expression: str) -> pd.Series:
        """Return an expression of the columns, written as in a scenario's `derive` and `filter`."""
        return self._evaluate(Expression(expression, self.find, self._columns.matching))

    def _evaluate(self, parsed: Expression) -> pd.Series:
        # Derived inputs first, so that the depths of a chain of expressions do not add up.
        for column in map(self.column, parsed.names):
            if column in self._columns.derived:
                self._values(column)
        values = parsed.evaluate(self._operand)
        return pd.Series(np.broadcast_to(values, len(self)), self.index, dtype=float, copy=True)

    def _operand(self, name: str, as_text: bool) -> np.ndarray:
        if not as_text:
            return self.numbers(name).to_numpy()
        timeline = self._source.timeline if self.column(name) == self.time_column else None
        if timeline and timeline.dated:
            return timeline.local[self._rows]
        return self.text(name).map(folded).to_numpy(dtype=object)

    def _states(self, column: str) -> np.ndarray:
        if column not in self._columns.derived:
            return self._source.numbers(column, self._counted).states[self._rows]
        missing = np.isnan(self._values(column))
        inputs = map(self.column, self._columns.derived[column].names)
        stored = [name for name in inputs if name not in self._columns.derived]
        marked = np.any([self._states(name) == State.PLACEHOLDER for name in stored], axis=0)
        return np.select([~missing, marked], [State.NUMBER, State.PLACEHOLDER], State.BLANK)

    def _values(self, column: str) -> np.ndarray:
        if expression := self._columns.derived.get(column):
            if column not in self._derived:
                self._derived[column] = self._evaluate(expression).to_numpy()
            return self._derived[column]
        if (faults := self._states(column) >= State.STRAY).any():
            raise TableError(self._columns.fault(column, int(self._rows[faults.argmax()])))
        return self._source.numbers(column, self._counted).values[self._rows]
