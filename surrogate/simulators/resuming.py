"""A model that goes on through new rows from where earlier ones left it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn import State
from simdyn.binding import Setup
from simdyn.binding.replay import Replay
from simdyn.equations import Points
from simdyn.errors import ModelError
from simdyn.model import Function
from surrogate.data.observations import Observations
from surrogate.simulators.base import Adjustment
from surrogate.simulators.model import ModelSimulator

_STEPS_A_PROGRAM = 256  # each FINAL TIME is compiled anew, so it moves in strides


class Course:
    """One unit's rows, laid on the clock of a run that began at the table's time `origin`.

    Its rows are those that are `driven`, and `times` are theirs, on the saved step at or before.
    """

    def __init__(
        self,
        simulator: ModelSimulator,
        adjustment: Adjustment,
        rows: Observations,
        labels: list[str],
        origin: float,
    ) -> None:
        self.simulator, self.labels = simulator, labels
        setup, log = simulator.bound(adjustment, rows, labels)
        self._first = setup.times[0]
        if (clock := simulator.binding.clock).from_first_row:
            since = clock.times(np.array([origin, rows.times[0]]), 0)[1]
            log = replace(log, values=log.values.set_axis(log.values.index + since))
        self._replay = Replay(setup, log, list(simulator.inputs), labels, independent=False)
        self.driven, setup = np.flatnonzero(self._replay.complete), self._replay.setup
        self._step, starts = setup.saved_step, log.values.index.to_numpy(float)[self.driven]
        self._ends = starts + log.lengths[self.driven]
        self.times = self._first + self._step * np.floor(
            ((starts - self._first) / self._step).round(9)
        )
        self._overrides = setup.overrides | {"TIME STEP": setup.time_step, "SAVEPER": self._step}

    def values(self, start: State | None, levels: Mapping[str, float] | None = None) -> NDArray:
        """Return the values over (row, label); NaN before the `start`, which takes the `levels`."""
        overrides = self._overrides | dict(levels or {})
        run = self.simulator.model.run(overrides, self.labels, start=start)
        first, values = self._place(run.index[0]), np.empty((len(self.driven), len(self.labels)))
        for column, reader in enumerate(self._replay.readers):
            part = reader[:, first:]
            values[:, column] = part @ run.to_numpy()[: part.shape[1], column] / reader.sum(axis=1)
        values[self.times < run.index[0] - 1e-6 * self._step] = np.nan
        return values

    def state(
        self, row: int, start: State | None, levels: Mapping[str, float] | None = None
    ) -> State:
        """Return the state at a row's time. It keeps none of the series that drove the run."""
        model, time = self.simulator.model, max(self.times[row], start.time if start else -np.inf)
        overrides = self.near(row, start) | dict(levels or {})
        try:
            state = model.state(time, overrides, start=start)
        except ModelError:  # a part of the model that the labels do not need may lack its data
            state = model.state(time, overrides, self.labels, start=start)
        # A delay's length or an INITIAL is read from the first values of the series alone.
        first = {
            name: replace(it, xs=it.xs[:1], ys=it.ys[:1])
            if name in self.simulator.inputs and isinstance(it, Points)
            else it
            for name, it in state.first.overrides.items()
        }
        latest = {
            n: it for n, it in state.latest.overrides.items() if n not in self.simulator.inputs
        }
        return replace(
            state,
            first=replace(state.first, overrides=first),
            latest=replace(state.latest, overrides=latest),
        )

    def branches(self, row: int, start: State, levels: pd.DataFrame) -> tuple[NDArray, NDArray]:
        """Return for runs from these `levels` a row's first label, and the stocks at its time."""
        outputs = list(dict.fromkeys([self.labels[0], *levels]))
        near, reader = self.near(row, start), self._replay.readers[0]
        runs = self.simulator.model.sweep(
            levels, outputs, overrides=near, start=start, draws=0, workers=1
        )
        cubes = {label: runs.variables[label].values for label in outputs}
        first, read = self._place(start.time), slice(*reader.indptr[row : row + 2])
        shares, at_row = reader.data[read], self._place(self.times[row]) - first
        values = cubes[self.labels[0]][:, reader.indices[read] - first] @ shares / shares.sum()
        return values, np.column_stack([cubes[stock][:, at_row] for stock in levels])

    def _place(self, time: float) -> int:
        return int(np.ceil(round((time - self._first) / self._step, 6)))

    def near(self, row: int, start: State | None) -> dict[str, Any]:
        """Return the overrides for a run from a state to a row's end, without later inputs."""
        near: dict[str, Any] = dict(self._overrides)
        for name in self.simulator.inputs:
            times = near[name].index.to_numpy()
            first = max(times.searchsorted(start.time, "right") - 1, 0) if start else 0
            last = times.searchsorted(self._ends[row] - 1e-6 * self._step)
            near[name] = near[name].iloc[first : max(last, first + 1)]
        if not self.simulator.reads_final_time:
            steps = _STEPS_A_PROGRAM * (self._place(self._ends[row]) // _STEPS_A_PROGRAM + 1)
            near["FINAL TIME"] = self._first + self._step * steps
        return near


@dataclass
class Resumed:
    """Runs a pipeline's models for one unit's rows, each from its own of the `states`."""

    origin: float
    states: dict[int, State]
    courses: dict[int, Course] = field(default_factory=dict)
    values: dict[int, NDArray] = field(default_factory=dict)

    def __call__(
        self,
        number: int,
        simulator: ModelSimulator,
        adjustment: Adjustment,
        rows: Observations,
        labels: list[str],
    ) -> pd.DataFrame:
        """Return the variables of the model with this number."""
        values = np.full((len(rows), len(labels)), np.nan)
        if rows.inputs[list(simulator.inputs.values())].notna().all(axis=1).any():
            course = self.courses[number] = Course(simulator, adjustment, rows, labels, self.origin)
            values[course.driven] = self.values[number] = course.values(self.states.get(number))
        return pd.DataFrame(values, rows.inputs.index, labels)

    def stopped_before(self, row: int) -> tuple[dict[int, State], NDArray]:
        """Return the states at the last driven row before this one, and the rows that they need."""
        driven = self.courses[0].driven if self.courses else np.zeros(0, int)
        if not (earlier := int(driven.searchsorted(row))):
            return self.states, driven[:0]
        states = {n: c.state(earlier - 1, self.states.get(n)) for n, c in self.courses.items()}
        # The row before a state's may drive the step that the state starts.
        return states, driven[max(earlier - 2, 0) : earlier]


@dataclass
class RowByRow:
    """Runs a pipeline's models without memory: a single row through a function, which is quick."""

    _functions: dict[int, Function | None] = field(default_factory=dict)

    def __call__(
        self,
        number: int,
        simulator: ModelSimulator,
        adjustment: Adjustment,
        rows: Observations,
        labels: list[str],
    ) -> pd.DataFrame:
        """Return the variables of the model with this number."""
        if len(rows) == 1:
            if number not in self._functions:
                self._functions[number] = _function(simulator, adjustment.constants, labels)
            given = dict(zip(rows.inputs.columns.tolist(), rows.inputs.to_numpy()[0], strict=True))
            links, f = simulator.binding.links, self._functions[number]
            x = np.array([links[name].to_model(given[of]) for name, of in simulator.inputs.items()])
            if f and np.isfinite(x).all() and np.isfinite(values := f(x)).all():
                return pd.DataFrame(values, rows.inputs.index, labels)
        return simulator.variables(adjustment, rows, labels)


def _function(
    simulator: ModelSimulator, constants: dict[str, float], labels: list[str]
) -> Function | None:
    setup = Setup(simulator.model, simulator.section.set | constants)
    setup = setup.changed({"FINAL TIME": setup.times[0]})
    try:
        f = setup.function(list(simulator.inputs), labels, on_failure="nan")
    except ModelError:  # an input shapes the model
        return None
    return None if f.random or not simulator.inputs else f
