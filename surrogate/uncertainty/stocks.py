"""Readings update a model's stocks: an extended Kalman filter, with slopes from nudged runs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn import State
from simdyn.errors import ModelError
from surrogate.simulators.calibrating import moving
from surrogate.simulators.resuming import Course

_MOST_STOCKS = 12  # the nearest to the output; each costs a run a row
_NUDGE = 0.01  # of a stock's spread
_LEAST_RENEWAL = 0.02  # of a stock's variance that each row adds, however slow the stock is
_LASTING = 3  # wild readings in a row, which are a step
_WILD = 3  # deviations, beyond which a reading pulls no harder


class StockNoise(NamedTuple):
    """The `spreads` of some stocks in training, and their `floors`.

    A stock is taken to be off by the `share` of its spread by which the output is off.
    """

    names: list[str]
    spreads: NDArray
    floors: NDArray
    share: float

    @classmethod
    def of(cls, stocks: pd.DataFrame, predicted: NDArray, errors: NDArray) -> Self | None:
        """Return the noise of the stocks that moved, if any did."""
        stocks = moving(stocks).iloc[:, :_MOST_STOCKS]
        if not (stocks.shape[1] and (spread := np.nanstd(predicted))):
            return None
        share = float(np.clip(np.sqrt(np.mean(errors**2)) / spread, 0.01, 1))
        floors = np.where(stocks.min() >= 0, 0, -np.inf)
        return cls(list(stocks), stocks.std().to_numpy(), floors, share)


@dataclass(frozen=True, eq=False)
class Filtered:
    """A `state`, the `levels` that readings give its stocks, and their covariance, in spreads.

    `streak` counts the wild readings in a row, signed by their side.
    """

    state: State
    levels: NDArray
    covariance: NDArray
    streak: int = 0

    @classmethod
    def at(
        cls, course: Course, row: int, start: State | None, noise: StockNoise, doubt: float
    ) -> Self:
        """Return the unfiltered stocks at a row, each in `doubt` by that share of its spread."""
        state = course.state(row, start)
        run = course.simulator.model.run(course.near(row, state), noise.names, start=state)
        return cls(state, run.to_numpy()[0], doubt**2 * np.eye(len(noise.names)))

    def after(
        self, course: Course, row: int, noise: StockNoise, reading: float, deviation: float
    ) -> tuple[Self, float]:
        """Return the stocks at a row with its reading, and the output expected without it."""
        count = len(noise.names)
        nudged = self.levels + np.vstack([np.zeros(count), np.diag(_NUDGE * noise.spreads)])
        values, stocks = course.branches(row, self.state, pd.DataFrame(nudged, columns=noise.names))
        if not (np.isfinite(values).all() and np.isfinite(stocks).all()):
            raise ModelError("the run fails from these stocks")
        sensed = (values[1:] - values[0]) / _NUDGE
        carried = ((stocks[1:] - stocks[0]) / noise.spreads / _NUDGE).T
        renewed = np.clip(1 - np.diag(carried) ** 2, _LEAST_RENEWAL, 1) * noise.share**2
        covariance, moved = self.covariance + np.diag(renewed), np.zeros(count)
        streak = self.streak
        if not np.isnan(reading):
            link, surprise = covariance @ sensed, reading - values[0]
            variance = link @ sensed + deviation**2
            side = int(np.sign(surprise)) if surprise**2 > _WILD**2 * variance else 0
            streak = streak + side if side * streak > 0 else side
            if abs(streak) >= _LASTING and (seen := link @ sensed) > 0:
                # The stocks are further off than their history allowed: by a spread, at the most.
                factor = max(min(surprise**2 / seen, 1 / np.diag(covariance).max()), 1)
                covariance, link = factor * covariance, factor * link
                variance = factor * seen + deviation**2
            gain = link / (variance * max(1, abs(surprise) / (_WILD * np.sqrt(variance))))
            moved, covariance = gain * surprise, covariance - np.outer(gain, link)
        levels = np.maximum(stocks[0] + noise.spreads * (carried @ moved), noise.floors)
        state = course.state(row, self.state, self._by_name(noise))
        covariance = carried @ covariance @ carried.T
        # No stock is in more doubt than its whole spread, or a long silence would blow it up.
        covariance /= max(np.diag(covariance).max(), 1)
        return type(self)(state, levels, covariance, streak), float(values[0])

    def run_on(self, course: Course, noise: StockNoise) -> NDArray:
        """Return the output at each of a course's rows, with no further reading."""
        return course.values(self.state, self._by_name(noise))[:, 0]

    def _by_name(self, noise: StockNoise) -> dict[str, float]:
        return dict(zip(noise.names, self.levels.tolist(), strict=True))


def filtered_through(
    filtered: Filtered | None,
    course: Course,
    start: State | None,
    noise: StockNoise,
    doubt: float,
    first: int,
    readings: NDArray,
    deviations: NDArray,
    gaps: NDArray,
    to_the_end: bool,
) -> tuple[Filtered | None, NDArray]:
    """Return the filter after a course's rows from the `first` on, and each one's output.

    It begins at the first reading, from the run at `start`. Before that, and where a run fails, the
    output is NaN. Unless it must go `to_the_end`, the rows after the last reading take one run.
    A gap before a row leaves the stocks in doubt by its share of their spreads among the `gaps`.
    """
    outputs, read = np.full(len(readings), np.nan), ~np.isnan(readings)
    stepped = len(read) if to_the_end else max(np.flatnonzero(read), default=-1) + 1
    for row in range(stepped):
        try:
            if filtered is None and read[row]:
                filtered = Filtered.at(course, first + row, start, noise, doubt)
            if filtered is not None:
                seen = readings[row], deviations[row]
                filtered, outputs[row] = filtered.after(course, first + row, noise, *seen)
                if gaps[row]:
                    unseen = gaps[row] ** 2 * np.eye(len(noise.names))
                    filtered = replace(filtered, covariance=filtered.covariance + unseen)
        except ModelError:
            filtered = None
    if filtered is not None and stepped < len(read):
        with suppress(ModelError):
            outputs[stepped:] = filtered.run_on(course, noise)[first + stepped :]
    return filtered, outputs
