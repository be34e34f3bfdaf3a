"""Sources with different columns, joined on time."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simdyn.errors import TableError
from simdyn.tables.aligning import joined_rows, label_columns, one_clock
from simdyn.tables.columns import Columns, label_key
from simdyn.tables.numbers import Cells, Numbers, State, parse_numbers
from simdyn.tables.overlaps import mean_within, overlaps
from simdyn.tables.parts import COVERED, Brought, Part
from simdyn.tables.repeats import check_repeats
from simdyn.tables.sheet import name_key
from simdyn.tables.source import Source, Stack
from simdyn.tables.spans import ALIKE, DAY, Spans
from simdyn.tables.spec import TableSpec
from simdyn.tables.timeline import Timeline
from simdyn.tables.units import compatible, convert

_AGREE = 0.02  # Of full scale: how far two records of one reading may differ, in nine rows of ten.


class Joined(Columns):
    """The columns of several sources, on the rows of the one that has the longest."""

    def __init__(self, stacks: list[Stack], spec: TableSpec) -> None:
        super().__init__([sheet for stack in stacks for sheet in stack.columns.sheets], spec)
        self.clock, self.parts = one_clock(stacks, spec), []
        for stack, keys in zip(stacks, label_columns(stacks, spec.groups), strict=True):
            stack.clock, stack.group_columns = self.clock, tuple(keys.values())
            stack.columns.frugal = True
            check_repeats(stack, np.arange(len(stack.columns)))
            self.parts.append(Part(stack, keys))
        logs = [part for part in self.parts if not part.sampled]
        logs = logs or [min(self.parts, key=lambda part: part.step)]
        self.held = [part for part in self.parts if part not in logs]
        # Only a source that tells all the units apart can give the rows.
        keys = max((part.keys for part in logs), key=len)
        logs = [part for part in logs if part.keys.keys() == keys.keys()]
        longest = [part for part in logs if ALIKE * part.step >= max(p.step for p in logs)]
        self.base = min(longest, key=lambda part: np.ptp(part.rows.lengths) > DAY / 86400)
        step = spec.row_length
        size = step / pd.Timedelta(1, "us") if isinstance(step, pd.Timedelta) else step
        self.rows, self.step = joined_rows(logs, self.base, size), size or self.base.step
        if not len(self):
            raise TableError(
                f'{self.source}: no file covers half of a row of step = "{spec.step}".'
            )
        self.time_column = self.base.source.time_columns[0]
        self.suppliers: dict[str, list[tuple[Part, str]]] = defaultdict(list)
        self.brought: dict[str, Brought] = {}
        self._suppliers_by_row: dict[str, np.ndarray] = {}
        self._refusals: dict[str, str] = {}
        for column in (self.time_column, *self.base.keys.values()):
            self._add(self.base.columns.headers[column])
        for part in self.parts:
            self._check_labels(part)
            for column in part.columns.stored:
                if column not in (*part.source.time_columns, *part.keys.values()):
                    self._supply(part, column)

    def __len__(self) -> int:
        return len(self.rows.starts)

    def _check_labels(self, part: Part) -> None:
        alike = any(map(self.base.columns.find, part.source.readings))
        for key, column in part.keys.items():
            if key not in self.base.keys:
                cause = f"{self.base.columns.source} does not tell these apart. Keep only one"
            elif not (
                alike or part.rows.labels[key].isin(self.base.rows.labels[key].unique()).any()
            ):
                cause = f"none of its labels is in {self.base.columns.source}. Spell them alike"
            else:
                continue
            raise TableError(f'{part.columns.source}, "{column}": {cause}.')

    def _supply(self, part: Part, column: str) -> None:
        """Add a source's column, as another record of an earlier one if name and unit agree."""
        header, unit = part.columns.headers[column], part.columns.stated_unit(column)
        for name in self._by_alias.get(name_key(header.aliases[0]), []):
            for other, its in self.suppliers.get(name, [])[:1]:
                theirs = other.columns.stated_unit(its)
                if other is not part and (unit == theirs or compatible(unit or "?", theirs or "!")):
                    self.suppliers[name].append((part, column))
                    return
        if column in self.headers:
            header = replace(header, name=f"{column} #{len(self.headers)}")
        self._add(header)
        self.suppliers[header.name].append((part, column))

    @cached_property
    def spans(self) -> Spans:
        """The rows' spans, as dates or numbers."""
        like = self.base.timeline.spans
        starts, lengths = self.rows.starts, self.rows.lengths
        return Spans(starts.astype(like.starts.dtype), lengths.astype(like.lengths.dtype))

    def _origin(self, row: int, column: str) -> tuple[Part, str, int]:
        self.numbers(column)
        part, name = self.suppliers[column][self._suppliers_by_row[column][row]]
        return part, name, int(self.brought[column].origins[row])

    def place(self, row: int, column: str | None = None) -> str:
        """Return the file, row and column of the first cell behind a joined one, or its time."""
        if column in self.suppliers:
            part, name, origin = self._origin(row, column)
            if origin >= 0:
                return part.columns.place(origin, name)
        place = f"{self.source}, at {self.text(self.time_column)[row].as_py()}"
        return f'{place}, "{column}"' if column else place

    def fault(self, column: str, row: int) -> str:
        """Return the message for a cell that is no number, with its place and the way out."""
        if column in self._refusals:
            return self._refusals[column]
        if column not in self.suppliers:
            return super().fault(column, row)
        part, name, origin = self._origin(row, column)
        return part.columns.fault(name, origin)

    def text(self, column: str) -> pa.Array:
        """Return a column as text: blank where no source has a row, and "n/a" for too few."""
        if column == self.time_column:
            return pa.array(pd.Series(self.spans.starts).astype(str), pa.string())
        for key, name in self.base.keys.items():
            if name == column:
                labels = [p.columns.labels(p.keys[key])[1] for p in self.parts if key in p.keys]
                spelled = {label_key(x): x for each in reversed(labels) for x in each}
                return pa.array(self.rows.labels[key].map(spelled).astype(str), pa.string())
        numbers, brought = self.numbers(column), self.brought[column]
        text = pa.repeat("", len(self))
        for number, (part, name) in enumerate(self.suppliers[column]):
            own = (self._suppliers_by_row[column] == number) & (brought.origins >= 0)
            text = pc.if_else(
                own, part.columns.text(name).take(np.where(own, brought.origins, 0)), text
            )
        text = pc.if_else(brought.partial & (numbers.states == State.PLACEHOLDER), "n/a", text)
        return Cells(text, numbers.values).as_text()

    def numbers(self, column: str) -> Numbers:
        """Return a column on the joined rows. Of several records, the first counts."""
        if column not in self.suppliers:
            return parse_numbers(Cells(self.text(column)), ".", lambda _: ".")
        if column not in self.brought:
            (part, name), *others = self.suppliers[column]
            brought, by_row = self._bring(column, part, name), np.zeros(len(self), int)
            for number, (part, name) in enumerate(others, 1):
                lacks = np.isin(brought.numbers.states, [State.BLANK, State.PLACEHOLDER])
                brought, taken = self._merged(
                    column, brought, self._bring(column, part, name), lacks
                )
                by_row[taken] = number
            if column in self._refusals:
                brought.numbers.states[:], brought.numbers.values[:] = State.AMBIGUOUS, np.nan
            self.brought[column], self._suppliers_by_row[column] = brought, by_row
        return self.brought[column].numbers

    def _merged(
        self, column: str, first: Brought, second: Brought, lacks: np.ndarray
    ) -> tuple[Brought, np.ndarray]:
        values, unit = second.numbers.values, second.numbers.unit
        if unit and first.numbers.unit:
            values = convert(values, unit, first.numbers.unit)
        apart = np.abs(first.numbers.values - values)
        apart = apart[~np.isnan(apart)]
        if len(apart) and np.quantile(apart, 0.9) > _AGREE * np.nanmax(np.abs(values)):
            files = " and ".join(part.columns.source for part, _ in self.suppliers[column])
            self._refusals[column] = (
                f'{files} both have "{column}" for the same times, with different readings. '
                "Rename it in one or, if they are two units', add a Unit column to each."
            )
        taken = lacks & (second.origins >= 0)
        numbers = first.numbers._replace(
            values=np.where(taken, values, first.numbers.values),
            states=np.where(taken, second.numbers.states, first.numbers.states),
        )
        origins = np.where(taken, second.origins, first.origins)
        partial = np.where(taken, second.partial, first.partial)
        return Brought(numbers, origins, partial, first.screened + second.screened), taken

    def _timer(self, part: Part) -> Part | None:
        """Return the source whose operating time a source's rates may count for."""
        return next((p for p in (part, *self.parts) if p.source.operating_column), None)

    def runs_with(self, part: Part, name: str) -> bool | None:
        """Return whether a source's column counts only for the operating time; None if unknown."""
        if (timer := self._timer(part)) is part:
            return True
        # Shorter rows show the stops themselves.
        shorter = ALIKE * part.step < (timer or self).step
        if shorter or part in self.held or part.columns.stated_kind(name) in ("amount", "level"):
            return False
        # A system that logs flows may keep the time for its own, as a stack's monitor does.
        if self.spec.while_running is None and timer and not timer.only_times_running:
            return None
        return self.spec.while_running is not False

    def _bring(self, column: str, part: Part, name: str) -> Brought:
        timer = self._timer(part) if self.runs_with(part, name) else None
        brought = part.bring(name, self.rows, part in self.held, timer)
        if cause := self._objection(part, name):
            self._refusals[column] = f'{part.columns.source}, "{name}": {cause}'
        if part.source.is_analysis(name):
            self._weigh_by_coal(part, name, brought.numbers.values)
        return brought

    def _objection(self, part: Part, name: str) -> str | None:
        kind = part.source.kind(name)
        shared = len(self.rows.by_unit()) > len(self.rows.by_unit(list(part.keys)))
        if kind in ("amount", "rate") and shared:
            return (
                f"it is for all the units of {self.base.columns.source} together, and would count "
                "for each. Give it by unit, or leave one of the files out."
            )
        if kind == "amount" and part.step > ALIKE * self.step:
            return "its rows are longer than the step, and an amount is not split. Remove step."
        return part.source.doubt(name) if kind == "amount" else None

    def _weigh_by_coal(self, part: Part, name: str, means: np.ndarray) -> None:
        """Make an analysis that of the coal in each row, in place, where shorter rows show it."""
        for fuel in self.parts:
            if ALIKE * fuel.step < self.step and fuel.coal_rate is not None:
                own = part.bring(name, fuel.rows, part in self.held).numbers.values
                weights = fuel.within(self.rows).copy()
                weights.data *= fuel.coal_rate[weights.indices]
                weighed = mean_within(weights, own, np.isnan(own))
                np.copyto(means, weighed, where=~np.isnan(means) & ~np.isnan(weighed))
                return


class Join(Source):
    """Sources with different columns, as one."""

    columns: Joined

    def __init__(self, columns: Joined) -> None:
        super().__init__(columns, [columns.time_column], tuple(columns.base.keys.values()))

    @cached_property
    def timeline(self) -> Timeline:
        """The joined rows' spans."""
        return Timeline(self.columns.spans.starts, self.columns.spans, self.columns.clock)

    def grouped(self, group: tuple[str, ...]) -> "Join":
        """Return the source with these columns as its group. The join has told the units apart."""
        regrouped = Join(self.columns)
        regrouped.group_columns = tuple(dict.fromkeys([*group, *self.group_columns]))
        return regrouped

    def _supplier(self, column: str) -> tuple[Part, str] | None:
        """Return the first source that has a column, and its name there."""
        return next(iter(self.columns.suppliers.get(column, [])), None)

    def runs_with(self, column: str) -> bool | None:
        """Return whether a column's rates are those of the operating time; None if unknown."""
        if expression := self.columns.derived.get(column):
            answers = {self.runs_with(self.columns.column(name)) for name in expression.names}
            return next((answer for answer in (True, None) if answer in answers), False)
        supplier = self._supplier(column)
        return self.columns.runs_with(*supplier) if supplier else False

    def held(self, column: str) -> np.ndarray | None:
        """Return the time of the analysis that each row takes, if the column is a held one."""
        if not (supplier := self._supplier(column)) or supplier[0] not in self.columns.held:
            return None
        part, name = supplier
        held, rows = part.holding(name)
        shared, times = overlaps(held, self.columns.rows), part.timeline.stamps
        times = part.timeline.clock.local(times)
        latest = pd.Series(times[rows[shared.indices]]).groupby(shared.tocoo().row).max()
        return latest.reindex(range(len(self.columns))).to_numpy()

    def doubt(self, column: str) -> str | None:
        """Return why a column cannot be added up over rows as it stands, if it cannot."""
        if not (supplier := self._supplier(column)) or self.columns.unit(column):
            return None
        part, name = supplier
        if part not in self.columns.held and 1 / ALIKE < part.step / self.columns.step < ALIKE:
            return part.source.doubt(name)
        return (
            "with no unit it may be a rate, to be averaged over the joined rows, or an amount, to "
            f'be summed. Set units = {{"{column}" = "..."}} under [data] in the scenario.'
        )

    @property
    def notes(self) -> list[str]:
        """What the join did, and what it found in the columns that have been used."""
        columns = self.columns
        rows = (
            f"rows of {self.spec.step}"
            if self.spec.step
            else f"the rows of {columns.base.columns.source}"
        )
        notes = [f"The readings were joined on {rows}: amounts summed, and the rest averaged."]
        notes += [note for part in columns.parts for note in part.source.notes]
        notes += [
            f"The samples of {part.columns.source} hold until the next, for "
            f"{self.spec.holding / pd.Timedelta(days=1):g} days at most."
            for part in columns.held
        ]
        for column, brought in columns.brought.items():
            lost = np.count_nonzero(brought.partial & np.isnan(brought.numbers.values))
            if brought.screened:
                notes.append(f'Codes or lone spikes left out of "{column}": {brought.screened:,}.')
            if lost:
                notes.append(f'Rows in which "{column}" has too few readings to count: {lost:,}.')
            if short := np.count_nonzero(brought.partial) - lost:
                notes.append(
                    f'Rows in which "{column}" is the mean of {COVERED:.0%} or more of the time, '
                    f"but not of all: {short:,}."
                )
        return list(dict.fromkeys(notes))
