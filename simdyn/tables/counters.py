"""Running counters: telling one from an amount, and the amount that it counted in each row."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from simdyn.tables.columns import Columns
from simdyn.tables.names import hints_at
from simdyn.tables.numbers import Numbers, State
from simdyn.tables.screen import Sensor, screen
from simdyn.tables.spans import ALIKE
from simdyn.tables.timeline import Timeline

_FEWEST = 6  # Readings that rise by chance in one log of 720.
_FEWEST_EVEN = 4  # Readings that rise by chance as seldom, if their rises are alike.
_FAR_ON = 20  # Rises that a counter has behind it, when no amount would grow so smoothly.
_FALLS = 0.1  # The share of steps that may be resets.


def counts_up(values: np.ndarray, units: np.ndarray, named: bool) -> Literal["yes", "maybe", "no"]:
    """Return whether readings in time order are a counter's. `named`: its name hints so."""
    known = ~np.isnan(values)
    values, units = values[known], units[known]
    steps = np.diff(values)[units[1:] == units[:-1]]
    rises, falls = steps[steps > 0], steps[steps < 0]
    few = len(rises) < _FEWEST - 1
    even = _FEWEST_EVEN - 1 <= len(rises) == len(steps) and rises.max() <= ALIKE * rises.min()
    # A counter stands still through an outage, however long; so does a figure that is seldom set.
    if (few and not even) or (len(falls) and len(rises) < len(steps) / 4):
        return "no"
    rise = np.median(rises)
    if len(falls) > max(1, _FALLS * len(rises)):
        return "maybe" if _restarts_evenly(steps, rises) else "no"
    if (-falls < 2 * rise).any() and len(falls) > _FALLS**2 * len(rises):
        return "no"
    far_on = np.median(values) > _FAR_ON * rise
    if named and not few:
        return "yes" if far_on else "maybe"
    if np.allclose(rises, rise, rtol=1e-3):
        # Made-up logs rise in small equal steps, which plants do not.
        return "maybe" if rise >= _FAR_ON and np.median(values) > 10 * _FAR_ON * rise else "no"
    telling = far_on or len(rises) >= _FAR_ON
    return "maybe" if telling else "no"


def _restarts_evenly(steps: np.ndarray, rises: np.ndarray) -> bool:
    """Return whether all that a rise gained falls away at even intervals, as at each shift."""
    apart = np.diff(np.flatnonzero(steps < 0))
    if np.ptp(apart) or apart[0] < _FEWEST or np.allclose(rises, rises[0], rtol=1e-3):
        return False
    return bool(-np.median(steps[steps < 0]) > apart[0] / 2 * np.median(rises))


def _mostly_rises(values: np.ndarray, units: np.ndarray) -> bool:
    """Return whether readings in time order bear out a name that calls them a counter."""
    steps = pd.Series(values).dropna().groupby(units[~np.isnan(values)]).diff()
    return bool((steps < 0).sum() <= max((steps > 0).sum() / 3, (steps > 0).any()))


def _rises(readings: np.ndarray, to_date: bool) -> np.ndarray:
    """Return what was counted between readings; NaN where a reset hides it."""
    rises = np.diff(readings)
    fell = rises < 0
    if not fell.any():
        return rises
    around = pd.Series(np.where(fell, np.nan, rises)).rolling(7, 1, center=True)
    least, most = around.min().to_numpy(), around.max().to_numpy()
    before, since = readings[:-1], readings[1:]
    # A dial that runs out of digits starts again with nothing lost.
    over = 10 ** np.ceil(np.log10(np.maximum(before, 1))) - before + since
    rolled = (over <= 1.5 * most) & (before > 10 * _FAR_ON * most)
    restarted = to_date | ((since >= least / 2) & (since <= 2 * most))
    wavered = -rises < np.fmax(most / 100, before * 1e-6)
    return np.select([~fell, rolled, wavered, restarted], [rises, over, rises, since], np.nan)


def _counted(
    readings: np.ndarray, instants: np.ndarray, starts: np.ndarray, ends: np.ndarray, to_date: bool
) -> np.ndarray:
    """Return what one counter, read at `instants` in order, counted from each start to its end.

    What it counted while it was not read is spread evenly. `to_date` says that it starts from
    nothing with each period, so that its first reading in one is an amount.
    """
    known = ~np.isnan(readings) & (screen(readings[:, None], [Sensor("bounded")])[:, 0] == 0)
    readings, instants = readings[known], instants[known]
    # Readings out of line with neighbours that agree are dropouts, and not resets.
    before, own, after = readings[:-2], readings[1:-1], readings[2:]
    usual = np.median(np.abs(np.diff(readings))) if len(own) else 0
    astray = (before <= after) & ((own < before) | (own > after)) & (before > 2 * usual)
    astray &= after - before < _FAR_ON * np.maximum(usual, before * 1e-3)
    if astray.any():
        sound = np.pad(~astray, 1, constant_values=True)
        readings, instants = readings[sound], instants[sound]
    if len(readings) < 2:
        return np.full(len(starts), np.nan)
    if to_date and readings[0] <= 2 * np.diff(readings[:_FEWEST]).max():
        readings, instants = np.append(0, readings), np.append(starts[0], instants)
    rises = _rises(readings, to_date)
    # A leap far beyond every other rise is a new meter.
    paces = rises / np.maximum(np.diff(instants), 1)
    if len(ranked := np.sort(paces[paces > 0])) >= _FEWEST - 1:
        rises[paces > _FAR_ON * ranked[-2]] = np.nan

    def between(steps: np.ndarray) -> np.ndarray:
        total = np.append(0, np.cumsum(steps))
        first, last = (np.interp(t, instants, total, np.nan, np.nan) for t in (starts, ends))
        return last - first

    return np.where(between(np.isnan(rises)) > 0, np.nan, between(np.nan_to_num(rises)))


class Counters:
    """The running counters among a log's `readings`. `series` numbers the rows' units."""

    def __init__(
        self, columns: Columns, readings: list[str], timeline: Timeline, series: np.ndarray
    ) -> None:
        self._columns, self._readings = columns, readings
        self._stamped, self._series = timeline, series
        self.used: dict[str, Numbers] = {}

    @cached_property
    def _order(self) -> np.ndarray:
        """The rows that have a time, unit by unit and in time order."""
        order = np.lexsort((self._stamped.stamps, self._series))
        return order[~np.isnan(self._stamped.stamps[order])]

    @cached_property
    def _days(self) -> float:
        """The usual length of a row; infinite without dates."""
        lengths = self._stamped.spans.lengths[self._order[:1000]]
        return (
            float(np.median(lengths / np.timedelta64(1, "D")))
            if self._stamped.dated and len(lengths)
            else np.inf
        )

    def _verdict(self, column: str) -> str:
        # Yearly amounts, such as a country's, do grow for decades.
        if (
            self._columns.spec.counters != ()
            or self._columns.stated_kind(column) in ("rate", "level")
            or self._days > 100
        ):
            return "no"
        header = self._columns.headers[column]
        readings = self._columns.numbers(column).values[self._order], self._series[self._order]
        if hints_at(header, "counter") and _mostly_rises(*readings):
            return "yes"
        return counts_up(*readings, hints_at(header, "total"))

    @cached_property
    def names(self) -> list[str]:
        """The columns that the scenario calls counters, or that their names and readings do."""
        if stated := self._columns.spec.counters:
            return [*filter(None, map(self._columns.find, stated))]
        headers = [self._columns.headers[column] for column in self._readings]
        hinted = [h.name for h in headers if hints_at(h, "counter") or hints_at(h, "total")]
        return [column for column in hinted if self._verdict(column) == "yes"]

    def may_be(self, column: str) -> bool:
        """Return whether a column that is not known to be a counter rises like one."""
        return column not in self.names and self._verdict(column) != "no"

    def _closes_rows(self, column: str) -> bool:
        """Return whether a counter is read at the end of its row, as a month to date is."""
        to_date = hints_at(self._columns.headers[column], "to date") and self._days > 0.9
        late = bool((self._stamped.stamps > self._stamped.spans.starts).any())
        return late or (to_date and self._columns.spec.stamps != "start")

    @cached_property
    def timeline(self) -> Timeline:
        """The rows' spans. Counters count while nobody reads them, so a log of them has no gaps."""
        others = (column for column in self._readings if column not in self.names)
        if not self.names or any(self._columns.stated_kind(column) != "level" for column in others):
            return self._stamped
        spans, backward = self._stamped.spans, self._closes_rows(self.names[0])
        edges = pd.Series(spans.ends if backward else spans.starts).iloc[self._order]
        steps = edges.groupby(self._series[self._order]).diff(1 if backward else -1).abs()
        lengths = np.fmax(steps.reindex(range(len(spans.starts))).to_numpy(), spans.lengths)
        return replace(self._stamped, ending=backward).lasting(lengths)

    def counted(self, column: str) -> Numbers:
        """Return what a counter counted in each row."""
        if column not in self.used:
            numbers, spans = self._columns.numbers(column), self.timeline.spans
            starts, ends = spans.starts.astype(float), spans.ends.astype(float)
            instants = ends if self._closes_rows(column) else starts
            to_date = hints_at(self._columns.headers[column], "to date")
            values = np.full(len(starts), np.nan)
            breaks = np.flatnonzero(np.diff(self._series[self._order])) + 1
            for rows in np.split(self._order, breaks):
                times = instants[rows], starts[rows], ends[rows]
                values[rows] = _counted(numbers.values[rows], *times, to_date)
            states = np.where(np.isnan(values), State.PLACEHOLDER, State.NUMBER)
            states = np.where(numbers.states >= State.STRAY, numbers.states, states)
            self.used[column] = numbers._replace(values=values, states=states)
        return self.used[column]
