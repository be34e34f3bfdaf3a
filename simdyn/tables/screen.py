"""Readings that cannot be true, found with hindsight or as they arrive.

`Screen.learn` finds what is usual for one unit's sensors. Every rule then needs only that and a
few neighbouring rows, so the same rules serve a finished log and a live feed.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from simdyn.tables.sensors import (
    AT_LOAD,
    DRIFT,
    FEWEST,
    MEMORY,
    OVERFLOW,
    Floats,
    Marks,
    Sensor,
    Usual,
    is_code,
    sensors_named,
    with_extremes,
    with_full_load,
    with_habits,
)

__all__ = ["Fault", "Screen", "Sensor", "screen", "sensors_named"]

Faults = NDArray[np.int8]

CODE_MARGIN = 1.5  # a code this near the other readings may be a reading
_LONE = 2  # rows; whatever lasts longer is a step
_WILD = 100  # reaches, beyond which no other sensor can vouch for a reading
_PLAY = 0.01  # of a range, within which a reading is at the end of it
_OVERLOAD = 1.25  # of full load, which no unit sustains
_STEP = 5  # how far fuel or CO2 per load may move for good, as when a monitor is changed
_AROUND = 15  # rows on each side


class Fault(IntEnum):
    """Why a reading cannot be true. Of several reasons, the first counts."""

    NONE = 0
    SENTINEL = 1
    IMPOSSIBLE = 2
    SPIKE = 3
    FROZEN = 4
    ZERO_AT_LOAD = 5
    CONTRADICTED = 6

    @property
    def reason(self) -> str:
        """The fault in a plant engineer's words."""
        return _REASONS[self]


_REASONS = {
    Fault.NONE: "",
    Fault.SENTINEL: "a code for no reading",
    Fault.IMPOSSIBLE: "an impossible value",
    Fault.SPIKE: "a lone spike",
    Fault.FROZEN: "a frozen sensor",
    Fault.ZERO_AT_LOAD: "zero while the unit ran",
    Fault.CONTRADICTED: "at odds with the load, fuel or stack",
}


class Screen:
    """The screen of one unit. Values are arrays of rows in time order by sensors, NaN if missing.

    Its methods return a `Fault` for each reading, as an array of the same shape.
    """

    def __init__(self, usual: Sequence[Usual]) -> None:
        self._usual = list(usual)
        self._habits = {
            name: np.array([each.flat()[name] for each in usual]) for name in Usual(Sensor()).flat()
        }
        self._family = np.flatnonzero(self._habits["full"] > 0)

    @classmethod
    def learn(cls, values: ArrayLike, sensors: Sequence[Sensor]) -> Self:
        """Return the screen for rows like these, which may hold faults themselves."""
        values = np.asarray(values, float)
        usual = [with_extremes(x, sensor) for x, sensor in zip(values.T, sensors, strict=True)]
        possible = np.where(cls(usual)._alone(values) == Fault.NONE, values, np.nan)
        usual = [with_habits(x, each) for x, each in zip(possible.T, usual, strict=True)]
        return cls(with_full_load(possible, usual))

    def review(self, values: ArrayLike) -> Faults:
        """Judge a finished log, each reading by the rows on both sides of it."""
        return self._judge(np.asarray(values, float), hindsight=True)

    def watch(self, values: ArrayLike, memory: ArrayLike | None = None) -> tuple[Faults, Floats]:
        """Judge new rows, each by those before it, and return the `memory` for the next call.

        Row by row it gives the faults of one call. A step far beyond all that was learned loses
        its first rows, and a frozen sensor is found only once it has stood long enough.
        """
        before = np.reshape([] if memory is None else memory, (-1, len(self._usual)))
        rows = np.vstack([before, np.asarray(values, float)])
        return self._judge(rows, hindsight=False)[len(before) :], rows[-MEMORY:].copy()

    def to_json(self) -> list[dict[str, Any]]:
        """Return the screen as strict JSON values: at most ten for each sensor."""
        return [
            {
                key: value
                for key, value in each.flat().items()
                if key == "role" or np.isfinite(value)
            }
            for each in self._usual
        ]

    @classmethod
    def from_json(cls, saved: Sequence[dict[str, Any]]) -> Self:
        """Return the screen that `to_json` gave."""
        usual = []
        for each in map(dict, saved):
            known = {key: each.pop(key) for key in ("role", "low", "high") if key in each}
            usual.append(Usual(Sensor(**known), **each))
        return cls(usual)

    def _judge(self, values: Floats, hindsight: bool) -> Faults:
        faults = self._alone(values)
        possible = np.where(faults == Fault.NONE, values, np.nan)
        faults[self._frozen(possible, hindsight)] = Fault.FROZEN
        faults[self._spikes(possible, hindsight)] = Fault.SPIKE
        if len(self._family):
            family = self._family
            shares = possible[:, family] / self._habits["full"][family]
            sound = np.where(faults[:, family] == Fault.NONE, shares, np.nan)
            loads = self._habits["role"][family] == "load"
            found = _contradicted(sound, shares, loads, hindsight)
            faults[:, family] = np.where(found, found, faults[:, family])
        return faults

    def _alone(self, values: Floats) -> Faults:
        """Return the faults that a reading shows by itself."""
        habits = self._habits
        faults = np.zeros_like(values, np.int8)
        faults[(values < habits["low"]) | (values > habits["high"])] = Fault.IMPOSSIBLE
        beyond = values > CODE_MARGIN * habits["most"]
        beyond |= values < CODE_MARGIN * np.fmin(habits["least"], 0)
        beyond[beyond] = is_code(values[beyond])
        faults[beyond | (np.abs(values) >= OVERFLOW)] = Fault.SENTINEL
        return faults

    def _spikes(self, values: Floats, hindsight: bool) -> Marks:
        habits = self._habits
        excess = np.fmax(values - habits["top"], habits["bottom"] - values) / habits["reach"]
        spikes = excess > 1
        # Two sensors that leave their ranges together have seen something real.
        vouched = (excess > 0.1).sum(axis=1, keepdims=True) > 1
        # So has one that peaks as the unit starts, before its burners and scrubber have settled.
        off = ((habits["role"] == "load") & (habits["top"] > 0) & ~(values > 0)).any(axis=1)
        starting = np.convolve(np.r_[False, off], np.ones(_LONE))[: len(off), None] > 0
        vouched = vouched | (starting & (habits["role"] == "other"))
        spikes &= ~vouched | (excess > _WILD)
        # Zero is within any reach, as at a trip; but no steady level drops to it at load.
        loaded = (values > habits["top"] / 2) & (habits["role"] == "load")
        steady = (habits["bottom"] > habits["top"] / 2) & (habits["role"] == "other")
        spikes |= (values == 0) & steady & loaded.any(axis=1, keepdims=True)
        for column in np.flatnonzero(spikes.any(axis=0)):
            rows, readings = np.flatnonzero(spikes[:, column]), values[:, column]
            offsets = np.arange(-_LONE, _LONE + 1) if hindsight else np.arange(-2 * _LONE, 1)
            level = _median_near(readings, rows, offsets)
            spikes[rows, column] = ~(abs(readings[rows] - level) <= abs(readings[rows]) / 2)
        return spikes

    def _frozen(self, values: Floats, hindsight: bool) -> Marks:
        habits = self._habits
        repeats = np.zeros_like(values, bool)
        repeats[1:] = (values[1:] == values[:-1]) & (values[1:] != 0)
        # A damper against its stop stands still, and so does a load at its set point.
        play = _PLAY * (habits["most"] - habits["least"])
        at_stop = (values >= habits["most"] - play) | (values <= habits["least"] + play)
        repeats &= ~at_stop | (habits["role"] == "burns")
        frozen = np.zeros_like(values, bool)
        for column in np.flatnonzero(repeats.sum(axis=0) >= habits["frozen_after"] - 1):
            runs = np.cumsum(~repeats[:, column]) - 1
            first = np.flatnonzero(~repeats[:, column])[runs]
            length = np.bincount(runs)[runs] if hindsight else np.arange(len(runs)) - first + 1
            found = repeats[:, column] & (length >= habits["frozen_after"][column])
            if habits["role"][column] == "load":
                found &= self._disputed(values, int(column), first, hindsight)
            frozen[:, column] = found
        return frozen

    def _disputed(
        self, values: Floats, load: int, first: NDArray[np.intp], hindsight: bool
    ) -> Marks:
        """Return where what burns says that a load moved, which has stood since the rows `first`.

        A doubt lasts while the load stands, or it would lapse whenever the true load passed by.
        """
        if load not in self._family:
            return np.zeros(len(values), bool)
        shares = values / self._habits["full"]
        witnesses = shares[:, self._family[self._family != load]]
        apart = np.fmin.reduce(abs(witnesses - shares[:, [load]]), axis=1) > AT_LOAD / 2
        if hindsight:
            return (np.bincount(first, apart) > _LONE)[first]
        counts = np.append(0, apart.cumsum())
        since = np.maximum(first, np.arange(len(first)) - MEMORY)
        return apart | (counts[1:] - counts[since] > _LONE)


def screen(values: ArrayLike, sensors: Sequence[Sensor], units: ArrayLike | None = None) -> Faults:
    """Return the `Fault` of each reading of a finished log. `units` labels each row's unit."""
    values = np.asfortranarray(values, float)  # the rules run down columns
    if units is None or len(pd.unique(np.asarray(units))) == 1:
        return Screen.learn(values, sensors).review(values)
    faults = np.zeros(values.shape, np.int8)
    low, high = [sensor.low for sensor in sensors], [sensor.high for sensor in sensors]
    suspect = np.asarray((is_code(values) | (values < low) | (values > high)).any(axis=1))
    compares = any(sensor.role != "bounded" for sensor in sensors)
    for rows in pd.Series(suspect).groupby(np.asarray(units)).indices.values():
        # A fleet's table has thousands of units with too few rows to compare.
        if (compares and len(rows) >= FEWEST) or suspect[rows].any():
            faults[rows] = screen(values[rows], sensors)
    return faults


def _contradicted(sound: Floats, shares: Floats, loads: Marks, hindsight: bool) -> Faults:
    """Return the faults of readings, as shares of full load, that all their witnesses deny."""
    faults = np.zeros(sound.shape, np.int8)
    offsets = np.arange(-_AROUND, _AROUND + 1 if hindsight else 1)
    for column, own in enumerate(sound.T):
        others = np.delete(sound, column, axis=1)
        least, most = np.fmin.reduce(others, axis=1), np.fmax.reduce(others, axis=1)
        # A boiler is fired before its turbine takes load, so a load may lag far behind.
        share, above = (1 / _STEP, 2 * AT_LOAD) if loads[column] else (1 / 2, AT_LOAD)
        low = (own < share * least) & (least > above)
        high = own > DRIFT * most + AT_LOAD
        # Of two that disagree, the higher is wrong only if the unit cannot run so high.
        alone = np.isfinite(others).sum(axis=1) == 1
        low &= ~alone | (least <= _OVERLOAD) | (own <= 0)
        high &= ~alone | (own > _OVERLOAD)
        if not len(rows := np.flatnonzero(low | high)):
            continue
        witness = np.fmax.reduce(np.delete(shares, column, axis=1), axis=1)
        ratios = shares[:, column] / np.where(witness > AT_LOAD, witness, np.nan)
        level = _median_near(ratios, rows, offsets)
        lasting = (ratios[rows] < DRIFT * level) & (ratios[rows] > level / DRIFT)
        rows = rows[~(lasting & (level > 1 / _STEP) & (level < _STEP))]
        faults[rows, column] = np.where(own[rows] <= 0, Fault.ZERO_AT_LOAD, Fault.CONTRADICTED)
    return faults


def _median_near(readings: Floats, rows: NDArray[np.intp], offsets: NDArray[np.intp]) -> Floats:
    """Return the median of the readings at `offsets` from each row; NaN if under three."""
    near = np.sort(
        np.pad(readings, MEMORY, constant_values=np.nan)[rows[:, None] + offsets + MEMORY]
    )
    count = np.isfinite(near).sum(axis=1)
    middle = np.take_along_axis(near, np.stack([(count - 1) // 2, count // 2], axis=1), axis=1)
    return np.where(count > _LONE, middle.mean(axis=1), np.nan)
