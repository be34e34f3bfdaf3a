"""One source's readings, brought to the rows of a joined table."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simdyn.tables.columns import label_key
from simdyn.tables.names import hints_at
from simdyn.tables.numbers import Numbers, State
from simdyn.tables.overlaps import Stretches, mean_within, overlaps
from simdyn.tables.screen import CODE_MARGIN, Fault, Sensor, screen
from simdyn.tables.source import Stack
from simdyn.tables.spans import ALIKE, DAY
from simdyn.tables.units import compatible, convert, period_hours

COVERED = 0.8
"""The share of a row that readings must cover for their mean to stand, as the EU's rules ask."""

_SLIVER = 0.25  # Of a row: what jitter may leave uncovered when no reading is lost.
_TAME = 2.5  # Widths of the usual range, within which the screen finds no spike.
_SAMPLED = DAY / 4  # Laboratories report once a shift at most. Anything faster is an instrument.


class Brought(NamedTuple):
    """A column on other rows, with the source's row behind each (-1 for none)."""

    numbers: Numbers
    origins: np.ndarray
    partial: np.ndarray
    """Where some of a row's time has readings, and some has none."""
    screened: int = 0


class Part:
    """A source in a join. `keys` are its columns of labels, by the kind of label."""

    def __init__(self, source: Stack, keys: dict[str, str]) -> None:
        assert source.timeline is not None
        self.source, self.keys = source, keys
        self.columns, self.timeline = source.columns, source.timeline
        labels = pd.DataFrame(index=range(len(self.columns)))
        for key, column in keys.items():
            codes, names = self.columns.labels(column)
            labels[key] = pd.Categorical.from_codes(codes, names.map(label_key))
        spans = self.timeline.spans
        self.rows = Stretches(spans.starts.astype(float), spans.ends.astype(float), labels)
        self.step = float(np.median(self.rows.lengths))
        self._met: dict[int, tuple[Any, Any, np.ndarray]] = {}

    def _flows(self, column: str) -> bool:
        return self.columns.stated_kind(column) in ("amount", "rate")

    @property
    def only_times_running(self) -> bool:
        """Whether the source has no amount or rate but its operating time."""
        return [*filter(self._flows, self.source.readings)] in ([], [self.source.operating_column])

    @cached_property
    def sampled(self) -> bool:
        """Whether the rows hold until the next: a laboratory's, or a tag's stored as it changes."""
        readings, lengths = self.source.readings, self.rows.lengths
        if not self.timeline.dated or any(map(self._flows, readings)):
            return False
        uneven = len(lengths) < 3 or np.quantile(lengths, 0.75) > ALIKE * np.quantile(lengths, 0.25)
        if uneven and self.columns.sheets[0].is_tag:
            return True
        if self.step < _SAMPLED:
            return False
        apart = np.diff(np.unique(self.rows.starts))
        seldom = len(apart) > 0 and np.median(apart) > ALIKE * DAY
        return bool(seldom) or any(map(self.source.is_analysis, readings))

    def within(self, rows: Stretches) -> Any:
        """Return the time that each of the source's rows has in each of these."""
        return self._matrices(rows)[0]

    def _matrices(self, rows: Stretches) -> tuple[Any, Any, np.ndarray]:
        """Return that time, the share of the source's row that it is, and its sum in each row."""
        if id(rows) not in self._met:
            shared = overlaps(self.rows, rows)
            shares = shared.copy()
            shares.data /= self.rows.lengths[shares.indices]
            self._met[id(rows)] = shared, shares, shared @ (1 / self.source.sharing)
        return self._met[id(rows)]

    def holding(self, column: str) -> tuple[Stretches, np.ndarray]:
        """Return the stretches over which a column's analyses hold, and their rows."""
        states = self.columns.numbers(column).states
        rows = np.flatnonzero((states == State.NUMBER) | (states >= State.STRAY))
        most = self.source.spec.holding / pd.Timedelta(1, "us")
        # A sample says nothing of the time before it, unless its row is stamped at its end.
        starts = self.rows.starts if self.timeline.ending else self.timeline.stamps.astype(float)
        held = Stretches(starts, starts + most, self.rows.labels).take(rows)
        for own in held.by_unit().values():
            times = held.starts[own]
            following = np.append(times, np.inf)[np.searchsorted(times, times, "right")]
            held.ends[own] = np.minimum(held.ends[own], following)
        return held, rows

    def bring(
        self, column: str, rows: Stretches, hold: bool, timer: "Part | None" = None
    ) -> Brought:
        """Return a column's amounts summed over these rows, or its other readings averaged.

        Rates are averaged over the operating time that the `timer` has, if there is one.
        """
        numbers, kind = self.source.numbers(column, counted=True), self.source.kind(column)
        values, states, stretches = numbers.values, numbers.states, self.rows
        if hold:
            stretches, own = self.holding(column)
            values, states = values[own], states[own]
        shared = overlaps(stretches, rows) if hold else self.within(rows)
        counts = np.diff(shared.indptr)
        untrue = self._untrue(values, stretches) if (counts > 1).any() else np.empty(0, int)
        if hold and (counts > 1).any() and self.source.is_analysis(column):
            # A zero is a sample that was not analysed. In a mean, nothing could tell.
            most = 100 if self.columns.unit(column) == "%" else np.inf
            untrue = np.union1d(untrue, np.flatnonzero((values <= 0) | (values > most)))
        if len(untrue):
            values = values.copy()
            values[untrue] = np.nan
        blank = states == np.uint8(State.BLANK)
        if self.source.spec.blanks == "outage" and kind in ("amount", "rate"):
            values = np.where(blank, 0, values)

        covered = shared.sum(axis=1) if hold else self._matrices(rows)[2]
        if gappy := (unknown := np.isnan(values)).any():
            covered = shared @ (~unknown if hold else ~unknown / self.source.sharing)
        lacking, sliver = rows.lengths - covered, _SLIVER * np.minimum(rows.lengths, self.step)
        if kind == "amount" and not hold:
            brought = self._matrices(rows)[1] @ (np.where(unknown, 0, values) if gappy else values)
            enough = lacking <= sliver
        else:
            # Tonnes a day, in daily rows, are the day's however long the unit ran.
            daily = (period_hours(numbers.unit or "") or 0) >= 24 and ALIKE * self.step > DAY
            weights = shared
            if timer and kind == "rate" and not daily:
                weights = shared.copy()
                weights.data *= timer._running(self.rows)[weights.indices]
            brought = mean_within(weights, values, unknown)
            # A sample taken at noon is that day's.
            enough = (covered >= COVERED * rows.lengths) | (hold & (lacking < DAY))
            enough &= ~np.isnan(brought)
        found = np.where(enough, State.NUMBER, State.PLACEHOLDER).astype(np.uint8)
        if blank.any():
            found[(counts > 0) & (shared @ (~blank).astype(float) == 0)] = State.BLANK
        origins = np.full(len(counts), -1)
        origins[counts > 0] = shared.indices[
            (shared.indptr[1:] - 1 if hold else shared.indptr[:-1])[counts > 0]
        ]
        if (faulty := states >= np.uint8(State.STRAY)).any():
            pairs = shared.tocoo()
            i, j = pairs.row[faulty[pairs.col]], pairs.col[faulty[pairs.col]]
            found[i], origins[i] = states[j], j
        brought = np.where(found == State.NUMBER, brought, np.nan)
        return Brought(
            Numbers(brought, found, self.columns.unit(column), numbers.unit_in_cells),
            np.append(own, -1)[origins] if hold else origins,
            (lacking > sliver) & (lacking < rows.lengths),
            len(untrue),
        )

    def _running(self, rows: Stretches) -> np.ndarray:
        """Return the share of each of these rows in which the unit ran, in proportion."""
        column = self.source.operating_column
        assert column is not None
        ran = np.nan_to_num(self.source.numbers(column, counted=True).values)
        if self.source.kind(column) == "amount":
            ran = ran / self.rows.lengths
        if rows is not self.rows:
            ran = np.nan_to_num(mean_within(self.within(rows), ran, np.isnan(ran)))
        # The mean of a row in which it never ran is still that of its readings.
        return np.asarray(np.maximum(ran / (ran.max() or 1), 1e-12))

    def _untrue(self, values: np.ndarray, rows: Stretches) -> np.ndarray:
        """Return where codes and lone spikes are, which nothing could take out of a mean or sum."""
        sample = values[:: len(values) // 2000 + 1]
        if not len(sample := np.sort(sample[~np.isnan(sample)])):
            return np.empty(0, int)
        # The screen takes longer than reading does, so it is spared columns with tame extremes.
        extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        low, middle, high = sample[[len(sample) // 20, len(sample) // 2, -1 - len(sample) // 20]]
        tame = (abs(extremes - middle) <= _TAME * (high - low)).all()
        if tame and extremes[0] >= min(CODE_MARGIN * low, 0) and extremes[1] <= CODE_MARGIN * high:
            return np.empty(0, int)
        # What is mostly off, as start-up oil is, may peak as it likes.
        sensor = Sensor("bounded" if self.sampled or not middle else "other")
        faults = np.zeros(len(values), int)
        for own in rows.by_unit().values():
            faults[own] = screen(values[own, None], [sensor])[:, 0]
        return np.flatnonzero((faults == Fault.SENTINEL) | (faults == Fault.SPIKE))

    @cached_property
    def coal_rate(self) -> np.ndarray | None:
        """The coal that flows through each row, in proportion, if the source has any."""
        rates = []
        for column in self.source.readings:
            unit = self.columns.stated_unit(column)
            if unit and hints_at(self.columns.headers[column], "coal") and self._flows(column):
                values = self.source.numbers(column, counted=True).values
                if compatible(unit, "t/h"):
                    rates.append(convert(values, unit, "t/h"))
                elif compatible(unit, "t"):
                    rates.append(convert(values, unit, "t") / (self.rows.lengths * 24 / DAY))
        return np.nansum(rates, axis=0).clip(0) if rates else None
