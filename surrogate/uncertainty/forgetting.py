"""How far a model's output is in doubt after inputs that nobody saw, and how soon it forgets them.

Such are the inputs within a gap in the log, and those before a new run's first row.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from simdyn.errors import ModelError
from surrogate.data.observations import Observations
from surrogate.simulators import Adjustment, ModelSimulator

_GAP = 3  # usual steps between two rows


class Doubt(NamedTuple):
    """The deviation of the output, its `size`, at the last `time` that had inputs.

    So many `readings` have come since the last gap.
    """

    time: float = -np.inf
    size: float = 0.0
    readings: int = 0


class Doubts(NamedTuple):
    """Each row's doubt, what a gap just before it `added`, and the `readings` since a gap."""

    sizes: NDArray
    added: NDArray
    readings: NDArray


class Forgetting(NamedTuple):
    """A gap of these `lengths` leaves a doubt of these `sizes`, which fades over a `life`.

    A new run begins with the doubt `at_start`. Lengths are in rows that are a `step` apart.
    """

    lengths: NDArray
    sizes: NDArray
    life: float
    at_start: float
    step: float

    @classmethod
    def of(cls, simulator: ModelSimulator, adjustment: Adjustment, rows: Observations) -> Self:
        """Return what the calibrated model shows on the rows that have all its drivers."""
        rows = rows.take(driven(simulator, rows))
        whole, run = simulator.predict(adjustment, rows), rows.largest_group()
        values = whole[rows.groups == run.groups[0]]
        halves = 2 ** np.arange(int(np.log2(max(len(values) / 2, 2))))
        # A gap is bridged by a straight line, so what counts is how far the output strays from one.
        strays = [values[h:-h] - (values[: -2 * h] + values[2 * h :]) / 2 for h in halves]
        sizes = np.maximum.accumulate([np.sqrt(own @ own / max(len(own), 1)) for own in strays])
        at_start = 0.0
        if adjustment.starts:
            apart = np.abs(simulator.predict(adjustment._replace(starts={}), rows) - whole)
            at_start = np.sqrt(np.mean([apart[own].max() ** 2 for own in rows.by_group().values()]))
        elif simulator.binding.clock.from_first_row:
            at_start = sizes[-1]
        life = _life(simulator, adjustment, run, values)
        return cls(2 * halves, sizes, life, float(at_start), rows.step)

    def along(self, before: Doubt, times: NDArray, is_read: NDArray) -> tuple[Doubt, Doubts]:
        """Return the doubt after one run's next rows that have inputs, and in each of them."""
        last = before.time if np.isfinite(before.time) else times[0]
        steps = np.diff(times, prepend=last) / self.step
        added = np.where(steps > _GAP, np.interp(steps, self.lengths, self.sizes), 0)
        ages = (times - last) / self.step / self.life
        # Variances add, and each fades from its own time. Logarithms keep a long log from overflow.
        with np.errstate(divide="ignore"):
            terms = 2 * (np.log(np.append(before.size, added)) + np.append(0, ages))
        sizes = np.exp(np.logaddexp.accumulate(terms)[1:] / 2 - ages)
        earlier = before.readings + is_read.cumsum() - is_read
        readings = earlier - np.maximum.accumulate(np.where(added > 0, earlier, 0))
        after = Doubt(float(times[-1]), float(sizes[-1]), int(readings[-1] + is_read[-1]))
        return after, Doubts(np.minimum(sizes, max(self.sizes[-1], self.at_start)), added, readings)

    def in_doubt(self, rows: Observations, tolerated: float) -> NDArray:
        """Return which of some rows, that all have inputs, follow a gap too closely."""
        runs = rows.each_group()
        doubts = [self.along(Doubt(), run.times, run.measured)[1].sizes for run in runs]
        return np.concatenate(doubts) > tolerated


def has_gaps(rows: Observations) -> bool:
    """Return whether any run skips some rows."""
    return bool((np.diff(rows.times)[rows.groups[1:] == rows.groups[:-1]] > _GAP * rows.step).any())


def driven(simulator: ModelSimulator, rows: Observations) -> NDArray:
    """Return which rows have all of a model's drivers."""
    return rows.inputs[list(simulator.inputs.values())].notna().all(axis=1).to_numpy()


def _life(
    simulator: ModelSimulator, adjustment: Adjustment, run: Observations, values: NDArray
) -> float:
    """Return in how many rows the output forgets that each driver was level for a while."""
    cut, effects = len(run) // 3, np.zeros(len(run))
    for column in dict.fromkeys(simulator.inputs.values()):
        level = run.inputs[column].to_numpy(copy=True)
        # Far from where it then goes on, but at a value that the model has met.
        level[:cut] = np.quantile(level, 0.1 if level[cut] > np.median(level) else 0.9)
        other = replace(run, inputs=run.inputs.assign(**{column: level}))
        with suppress(ModelError):  # a model may not bear that level for so long
            effects += np.abs(simulator.predict(adjustment, other) - values)
    left = np.maximum.accumulate(effects[cut:][::-1])
    return max(float(left.sum() / left[-1]), 1) if left[-1] else 1.0
