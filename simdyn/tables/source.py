"""All the rows of one kind of file: their time, their units, and what their columns count."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pandas as pd

from simdyn.errors import TableError
from simdyn.tables.clocks import Clock, Stamps, distinct, find_clock
from simdyn.tables.columns import Columns, Stacked
from simdyn.tables.counters import Counters
from simdyn.tables.expressions import Expression
from simdyn.tables.names import Kind, hints_at, is_named, kind_of_column
from simdyn.tables.numbers import Numbers, State
from simdyn.tables.stamps import find_time, read_stamps, stated_lengths, stepped_stamps
from simdyn.tables.timeline import Timeline
from simdyn.tables.units import compatible, convert


def _commonest_count(counts: pd.Series) -> int:
    """Return how many rows most times have, given each row's count of those with its time."""
    rows = np.bincount(counts)[1:]
    return int((rows / np.arange(1, len(rows) + 1)).argmax()) + 1


class Source(ABC):
    """Columns with their rows placed in time, before any filter. A `Table` is some of its rows."""

    def __init__(self, columns: Columns, time_columns: list[str], group: tuple[str, ...]) -> None:
        self.columns, self.spec = columns, columns.spec
        self.time_columns, self.group_columns = time_columns, group

    @cached_property
    @abstractmethod
    def timeline(self) -> Timeline | None:
        """The rows' stamps and spans; None if they have no time."""

    @cached_property
    def series(self) -> np.ndarray:
        """A number for each row's unit or plant."""
        # A filter that picks a unit by its label tells units apart as well as a group does.
        filtered = [
            self.columns.find(n) for text in self.spec.filter for n in Expression(text).names
        ]
        labels = [c for c in self.columns.named("unit", "plant") if c in filtered]
        units = [column for column in self.group_columns if column not in self.day_parts]
        return self.columns.codes([*units, *labels])

    @cached_property
    def day_parts(self) -> list[str]:
        """The group columns that are hours or shifts. They divide a day, as units do not."""
        parts = "hour", "minute", "period", "shift"
        return [c for c in self.group_columns if is_named(self.columns.headers[c], *parts)]

    @cached_property
    def together(self) -> np.ndarray:
        """How many rows have each row's time, where they may follow one another within it."""
        if self.timeline is None or not (self.spec.repeats == "keep" or self.day_parts):
            return np.ones(len(self.columns), int)
        keys = [self.series, self.timeline.stamps]
        return pd.Series(self.series).groupby(keys, dropna=False).transform("size").to_numpy()

    @cached_property
    def sharing(self) -> np.ndarray:
        """How many rows share each row's span, as shifts share a date."""
        if (self.together == 1).all():
            return self.together
        # Where a day lacks a shift, the others are no longer for it.
        usual = pd.Series(self.together).groupby(self.series).transform(_commonest_count)
        return np.asarray(np.maximum(self.together, usual))

    @cached_property
    def readings(self) -> list[str]:
        """The columns other than the time and the labels of units."""
        others = {*self.time_columns, *self.group_columns, *self.columns.named("unit", "plant")}
        return [column for column in self.columns.stored if column not in others]

    @cached_property
    def operating_column(self) -> str | None:
        """The column that says for how much of each row the unit ran."""
        return next((c for c, h in self.columns.headers.items() if is_named(h, "operating")), None)

    @abstractmethod
    def grouped(self, group: tuple[str, ...]) -> "Source":
        """Return the source with its units told apart by these columns."""

    def check_times(self, rows: np.ndarray) -> None:
        """Refuse the first of these rows whose time cannot be read."""
        return

    def kind(self, column: str) -> Kind:
        """Return whether a column adds up over rows, flows through them, or does neither."""
        return kind_of_column(self.columns.headers[column], self.columns.unit(column))

    def is_analysis(self, column: str) -> bool:
        """Return whether a column describes the coal or its ash."""
        flows = self.columns.stated_kind(column) in ("amount", "rate")
        return not flows and hints_at(self.columns.headers[column], "analysis")

    def numbers(self, column: str, counted: bool = False) -> Numbers:
        """Return a column's readings or, if `counted`, what a counter counted in each row."""
        return self.columns.numbers(column)

    @property
    def lone(self) -> bool:
        """Whether all the rows have one time of day, so that nothing shows their length."""
        return False

    def runs_with(self, column: str) -> bool | None:
        """Return whether a column's rates are those of the operating time; None if unknown."""
        return True

    def held(self, column: str) -> np.ndarray | None:
        """Return the time of the analysis that each row takes, if the column is a held one."""
        return None

    def doubt(self, column: str) -> str | None:
        """Return why a column cannot be added up over rows as it stands, if it cannot."""
        return None

    @property
    def notes(self) -> list[str]:
        """What reading did to the rows, in sentences."""
        return []


class Stack(Source):
    """Files with the same columns, end to end."""

    columns: Stacked

    def __init__(self, columns: Stacked, group: tuple[str, ...] = ()) -> None:
        super().__init__(columns, find_time(columns, bool(group)), group)
        self.clock: Clock | None = None

    def grouped(self, group: tuple[str, ...]) -> "Stack":
        """Return the source with its units told apart by these columns."""
        regrouped = Stack(self.columns, group)
        if self.time_columns:
            regrouped.stamps = self.stamps
        return regrouped

    @cached_property
    def stamps(self) -> Stamps | None:
        """The rows' times as they are written."""
        if self.time_columns:
            return read_stamps(self.columns, self.time_columns)
        return stepped_stamps(self.columns, self.series) if self.spec.step else None

    def _settled(self, series: np.ndarray) -> Timeline | None:
        if self.stamps is None:
            return None
        clock = self.clock or find_clock([self.stamps] if self.time_columns else [], self.spec.zone)
        timeline = Timeline.settle(self.stamps, series, clock, self.spec.row_length)
        lengths = stated_lengths(self.columns, self.time_columns, self.stamps)
        return timeline if lengths is None else timeline.lasting(lengths)

    @cached_property
    def _counters(self) -> Counters | None:
        timeline = self._settled(self.series)
        return Counters(self.columns, self.readings, timeline, self.series) if timeline else None

    @cached_property
    def timeline(self) -> Timeline | None:
        """The rows' stamps and spans; None if they have no time."""
        return self._counters.timeline if self._counters else None

    @property
    def lone(self) -> bool:
        """Whether all the rows have one time of day, so that nothing shows their length."""
        if self.spec.step or not self.stamps or not self.stamps.dated:
            return False
        times = distinct(self.stamps.written)
        if len(times) > 1:
            return False
        hours = [is_named(self.columns.headers[c], "time", "hour") for c in self.time_columns[1:]]
        timed = any(hours) or bool((times > times.astype("datetime64[D]")).any())
        return timed and stated_lengths(self.columns, self.time_columns, self.stamps) is None

    def _analysed(self, column: str) -> np.ndarray | None:
        """Return the row whose analysis each row takes, if the scenario holds them over blanks."""
        if self.spec.hold is None or not self.is_analysis(column):
            return None
        if self.timeline is None or not self.timeline.dated:
            return None
        starts, rows = self.timeline.spans.starts, np.arange(len(self.columns))
        own = pd.Series(rows).mask(self.columns.numbers(column).states == State.BLANK)
        order = np.argsort(starts, kind="stable")
        last = (
            own[order]
            .groupby(self.series[order])
            .ffill()
            .sort_index()
            .fillna(own.index.to_series())
        )
        taken = last.to_numpy(int)
        return np.where(starts - starts[taken] < self.spec.holding, taken, rows)

    def numbers(self, column: str, counted: bool = False) -> Numbers:
        """Return a column's readings or, if `counted`, what a counter counted in each row."""
        if counted and self._counters and column in self._counters.names:
            return self._counters.counted(column)
        numbers = self.columns.numbers(column)
        if column == self.operating_column and (numbers.states == State.STRAY).any():
            return self._clock_hours(column) or numbers
        if (rows := self._analysed(column)) is None:
            return numbers
        return numbers._replace(values=numbers.values[rows], states=numbers.states[rows])

    def _clock_hours(self, column: str) -> Numbers | None:
        """Return lengths of time in the column's unit, if all are written as `7:30`."""
        text, numbers = self.columns.text(column).to_pandas(), self.columns.numbers(column)
        parts = text.str.extract(r"^(\d+):(\d\d)(?::\d\d)?$").astype(float)
        hours = (parts[0] + parts[1] / 60).to_numpy()
        if (np.isnan(hours) & (text != "")).any():
            return None
        unit = self.columns.unit(column) or "h"
        values = convert(hours, "h", unit) if compatible(unit, "h") else hours
        states = np.where(np.isnan(hours), State.BLANK, State.NUMBER)
        return numbers._replace(values=values, states=states)

    def held(self, column: str) -> np.ndarray | None:
        """Return the time of the analysis that each row takes, if the column is a held one."""
        if column in self.columns.derived or (rows := self._analysed(column)) is None:
            return None
        assert self.timeline is not None
        known = self.columns.numbers(column).states[rows] == State.NUMBER
        return np.where(known, self.timeline.local[rows], np.datetime64("NaT"))

    def doubt(self, column: str) -> str | None:
        """Return why a column cannot be added up over rows as it stands, if it cannot."""
        if self._counters and column not in self.columns.derived and self._counters.may_be(column):
            return (
                "it rises from row to row, as a running counter does. If it is one, set counters = "
                f'["{column}"] under [data] in the scenario. If each row has its own amount, set '
                "counters = false."
            )
        return self._covered_twice

    @cached_property
    def _covered_twice(self) -> str | None:
        """Say where a row of one file lies within a longer row of another, if one does."""
        if len(self.columns.sheets) == 1 or self.spec.repeats == "keep":
            return None
        files = self.columns.sheet_of(np.arange(len(self.columns)))
        if not (apart := self._settled(self.series * len(self.columns.sheets) + files)):
            return None
        order = np.lexsort((-apart.spans.lengths, apart.spans.starts, self.series))
        starts, lengths = apart.spans.starts[order], apart.spans.lengths[order]
        shared = np.minimum(starts[:-1] + lengths[:-1] - starts[1:], lengths[1:])
        twice = (np.diff(self.series[order]) == 0) & (2 * shared >= lengths[1:])
        twice &= (np.diff(files[order]) != 0) & (np.bincount(files)[files[order]][:-1] > 2)
        if not twice.any():
            return None
        outer, inner = order[twice.argmax() :][:2]
        return (
            f"{self.columns.place(inner)} lies within the time of {self.columns.place(outer)}, so "
            'it would count twice. If each file is another unit\'s, set group = "file" under '
            "[data] in the scenario. If not, keep that time in only one of the files."
        )

    @property
    def notes(self) -> list[str]:
        """What reading did to the rows, in sentences."""
        notes = [
            f'"{column}" is a running counter: each row has what it counted, and none where it '
            "was not read at both ends."
            for column in (self._counters.used if self._counters else ())
        ]
        if self.stamps and self.stamps.ending:
            notes.append(f"The times in {self.columns.source} are the ends of their rows.")
        if self.timeline and (self.timeline.local > self.timeline.times).any():
            notes.append("Times are given in standard time, and days follow summer time.")
        return notes

    def check_times(self, rows: np.ndarray) -> None:
        """Refuse the first of these rows whose time cannot be read."""
        if self.stamps is None or not (unread := np.isnan(self.stamps.written[rows])).any():
            return
        row = int(rows[unread.argmax()])
        if self.columns.numbers(self.time_columns[0]).states[row] == State.AMBIGUOUS:
            raise TableError(self.columns.fault(self.time_columns[0], row))
        cell = " ".join(self.columns.text(c)[row].as_py() for c in self.time_columns).strip()[:60]
        cause = f'"{cell}" is not a date or time' if cell else "the time is blank"
        raise TableError(
            f"{self.columns.place(row, self.time_columns[0])}: {cause}. Correct it, or set time "
            "under [data] in the scenario to another column, or to false."
        )
