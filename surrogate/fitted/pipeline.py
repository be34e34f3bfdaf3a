"""From rows to predictions: the steps, the calibrated simulator and the fused learner."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn.binding import time_kind
from simdyn.tables import Table
from surrogate.data.observations import Observations
from surrogate.fusion import Fusion, Inputs
from surrogate.scenario import FitScenario
from surrogate.select.selector import Selector
from surrogate.simulators import Adjustment, ModelSimulator, Simulator
from surrogate.simulators.inside import Corrected, middle

Run = Callable[[int, ModelSimulator, Adjustment, Observations, list[str]], pd.DataFrame]
"""Returns some variables of a pipeline's model: number 0 is the plain one, then the corrected."""


def _from_the_start(
    number: int,
    simulator: ModelSimulator,
    adjustment: Adjustment,
    rows: Observations,
    labels: list[str],
) -> pd.DataFrame:
    return simulator.variables(adjustment, rows, labels)


@dataclass
class Pipeline:
    """What was fitted to one set of training rows. `levels` has a scale and shift by group.

    If the fusion needs them, there are `corrected` models, and `findings` on their flows.
    """

    features: list[str]
    steps: list[Any]
    minimum: float | None
    adjustment: Adjustment | None = None
    fusion: Fusion | None = None
    levels: dict[str, tuple[float, float]] = field(default_factory=dict)
    corrected: list[Corrected] = field(default_factory=list)
    findings: pd.DataFrame | None = None

    def prepared(self, rows: Observations) -> tuple[Observations, pd.DataFrame]:
        """Return the rows with their gaps filled, for the simulator, and the learner's features."""
        x = (
            rows.inputs
            if rows.inputs.columns.tolist() == self.features
            else rows.inputs[self.features]
        )
        for step in self.steps:
            x = step.transform(x, segments=rows.segments)
            if not isinstance(step, Selector):
                rows = replace(rows, inputs=rows.inputs.where(rows.inputs.notna(), x))
        return rows, x.fillna(0) if np.isnan(x.to_numpy()).any() else x

    def inputs(
        self, rows: Observations, simulator: Simulator | None, run: Run = _from_the_start
    ) -> Inputs:
        """Return what the fused learner predicts from."""
        rows, x = self.prepared(rows)
        starts = np.r_[False, rows.groups[1:] != rows.groups[:-1]][: len(rows)]
        runs = np.where(rows.complete, starts.cumsum(), -1)
        inputs = Inputs(x, rows.segments, np.full(len(rows), np.nan), runs)
        if not (simulator and self.adjustment):
            return inputs
        if not isinstance(simulator, ModelSimulator):
            return inputs._replace(simulated=simulator.predict(self.adjustment, rows))
        labels = list(dict.fromkeys([simulator.output, *simulator.stocks]))
        plain = run(0, simulator, self.adjustment, rows, labels)
        inside = [
            own.output_of(found, run(number, own, found, rows, [own.output]))
            for number, (own, found) in enumerate(self.corrected, 1)
        ]
        return inputs._replace(
            simulated=simulator.output_of(self.adjustment, plain),
            stocks=plain[simulator.stocks] if simulator.has_memory else None,
            inside=middle(inside) if inside else None,
        )

    def predict(self, rows: Observations, inputs: Inputs) -> NDArray:
        """Return a prediction a row, NaN where it is not complete."""
        assert self.fusion
        predicted = self.fusion.predict(inputs)
        if self.levels:
            scale, shift = np.transpose([self.levels.get(group, (1, 0)) for group in rows.groups])
            predicted = scale * predicted + shift
        return np.where(rows.complete, self.bounded(predicted), np.nan)

    def bounded(self, values: NDArray) -> NDArray:
        """Return values raised to the least that the target can take."""
        return values if self.minimum is None else np.maximum(values, self.minimum)


class SteadyColumns(NamedTuple):
    """The columns that the steady-state screen reads, and whether their rows have dates."""

    values: pd.DataFrame
    are_dated: bool

    @classmethod
    def of(cls, table: Table, scenario: FitScenario) -> Self:
        """Return a table's."""
        names = scenario.prepare.steady.columns if scenario.prepare.steady else []
        return cls(pd.DataFrame({n: table.numbers(n) for n in names}), time_kind(table) == "dates")

    def mask(self, screen: Any, rows: Observations, fit: bool = False) -> NDArray:
        """Return which of the rows are steady, after fitting the screen to them if asked."""
        frame, kept = self.values.loc[rows.inputs.index], rows.measured
        times = pd.to_datetime(rows.times, unit="s") if self.are_dated else None
        if fit:
            screen.fit(
                frame[kept], None, rows.segments[kept], None if times is None else times[kept]
            )
        return screen.mask(frame, rows.segments, times)
