"""All that a surrogate remembers of one unit, which does not grow with the unit's history."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from simdyn import State
from surrogate.data.observations import Observations
from surrogate.simulators.resuming import Resumed
from surrogate.uncertainty.drift import Level
from surrogate.uncertainty.forgetting import Doubt
from surrogate.uncertainty.stocks import Filtered
from surrogate.uncertainty.tracking import Track


@dataclass(eq=False)
class Memory:
    """A unit at the `time` of its last row.

    Training ended at `trained_to`, and left the `level` and the `shape` of its errors.
    `recent` has the inputs that later windows look back on. `seen` is the screen's memory, and
    `faults` its verdict on the last row. The models' run began at `origin`, and has reached their
    `states` at the time `stopped`; `filtered` has the stocks as the readings put them.
    `doubt` is what unseen inputs have left.
    """

    level: Level
    track: Track
    shape: NDArray | None = None
    trained_to: float = -np.inf
    time: float = -np.inf
    recent: Observations | None = None
    seen: NDArray | None = None
    faults: NDArray | None = None
    origin: float = np.inf
    stopped: float = -np.inf
    states: dict[int, State] = field(default_factory=dict)
    filtered: Filtered | None = None
    doubt: Doubt = Doubt()  # noqa: RUF009

    def copy(self) -> Self:
        """Return a memory that can move on while this one stays."""
        return replace(self, track=deepcopy(self.track))

    def rewound(self, blank: Self, time: float) -> Self:
        """Return a `blank` memory with what still serves rows from an earlier `time` on."""
        kept = replace(blank, level=self.level, shape=self.shape, origin=self.origin)
        if time > self.stopped:
            return replace(kept, recent=self.recent, states=self.states, stopped=self.stopped)
        return kept

    def lacks_stocks(self, time: float) -> bool:
        """Return whether the stocks at a time after the run's start are forgotten."""
        return self.origin < time and self.recent is None and not self.states

    def resumed(self, rows: Observations) -> Resumed:
        """Return what runs the models on through rows."""
        return Resumed(min(self.origin, float(rows.times[0])), self.states)

    def before(self, rows: Observations) -> Observations:
        """Return the rows behind the recent ones that came before them."""
        if self.recent is None or not (earlier := self.recent.times < rows.times[0]).any():
            return rows
        return Observations.joined([self.recent.take(earlier), rows])

    def keep(self, rows: Observations, window: int, run: Resumed | None = None) -> None:
        """Remember the inputs of the last `window` rows, and where the `run` stood before them."""
        needed = np.arange(max(len(rows) - window, 0), len(rows))
        if run:
            self.origin, (self.states, earlier) = run.origin, run.stopped_before(len(rows) - window)
            self.stopped = float(rows.times[earlier[-1]]) if len(earlier) else self.stopped
            needed = np.append(earlier, needed)
        self.time, self.recent = float(rows.times[-1]), None
        if len(needed):
            last = rows.take(needed)
            inputs = last.inputs.set_axis(np.arange(-len(last), 0))
            self.recent = replace(last, inputs=inputs, target=np.full(len(last), np.nan))
