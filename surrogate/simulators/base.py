"""What every simulator gives to fusion."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simdyn.binding import Binding
from surrogate.choice import Metric
from surrogate.data.observations import Observations
from surrogate.simulators.section import SimulatorSection


class Adjustment(NamedTuple):
    """A model's constants, and the scale or shift that then brings it to the measurements.

    `starts` has, by a run's label, the levels from which its stocks began.
    """

    constants: dict[str, float]
    scale: float = 1.0
    shift: float = 0.0
    starts: dict[str, dict[str, float]] = {}  # noqa: RUF012

    def start_of(self, run: Observations) -> dict[str, float]:
        """Return the levels from which a run began, unless they are the model's own."""
        return self.starts.get(run.groups[0], {}) if self.starts else {}

    def applied(self, values: NDArray) -> NDArray:
        """Return a simulator's values, scaled and shifted."""
        return self.scale * values + self.shift


@dataclass(frozen=True, eq=False)
class Simulator:
    """Its `output` stands for the target, and `inputs` has the column for each of its own names.

    All values come and go in the table's units; the `binding` converts them.
    """

    section: SimulatorSection
    output: str
    inputs: dict[str, str]
    binding: Binding

    @property
    def has_memory(self) -> bool:
        """Whether a row's value depends on all earlier rows."""
        return False

    @property
    def makes_rows(self) -> bool:
        """Whether it can give rows other than the measured ones."""
        return False

    def calibrate(self, rows: Observations, metric: Metric = "mae") -> Adjustment:
        """Fit to the rows that have a measurement."""
        return self.scaled(Adjustment({}), rows)

    def scaled(self, found: Adjustment, rows: Observations) -> Adjustment:
        """Return an adjustment with the scale or shift that suits the rows, if it takes one."""
        if not self.section.scales_output:
            return found
        found = found._replace(scale=1.0, shift=0.0)
        simulated, measured = self.predict(found, rows)[rows.measured], rows.target[rows.measured]
        if simulated.min() >= 0 and (positive := simulated > 0).any():
            return found._replace(scale=_typical_ratio(measured[positive], simulated[positive]))
        return found._replace(shift=float(np.median(measured - simulated)))

    def predict(self, adjustment: Adjustment, rows: Observations) -> NDArray:
        """Return a value a row, NaN where an input is missing."""
        return adjustment.applied(self._run(adjustment, rows))

    def make_rows(self, adjustment: Adjustment, rows: Observations, seed: int) -> Observations:
        """Return simulated rows with the columns of the measured `rows`."""
        raise NotImplementedError

    def _run(self, adjustment: Adjustment, rows: Observations) -> NDArray:
        raise NotImplementedError


def _typical_ratio(measured: NDArray, predicted: NDArray) -> float:
    """Return the factor on positive predictions that leaves the least absolute error."""
    ratios = measured / predicted
    sides = (
        sign * np.quantile(sign * ratios, 0.5, weights=predicted, method="inverted_cdf")
        for sign in (1, -1)
    )
    return float(sum(sides) / 2)
