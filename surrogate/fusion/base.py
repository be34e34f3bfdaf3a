"""What all fusions share, and the two that use only one of the sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surrogate.data.histories import REACH, fading_means
from surrogate.models import Learner
from surrogate.models.base import Examples

PRIOR_ROWS = 30
"""How many measured rows it takes to count as much as the simulator."""

Simulate = Callable[[], Examples]
"""Returns the simulator's own rows, which are made only if a fusion asks."""


class Inputs(NamedTuple):
    """What a prediction is made from: the features, and the calibrated simulator's value.

    `runs` numbers the rows' groups, and is -1 where a row is not complete. A model may add its
    `stocks`, and its value with networks `inside`.
    """

    x: pd.DataFrame
    segments: NDArray
    simulated: NDArray
    runs: NDArray
    stocks: pd.DataFrame | None = None
    inside: NDArray | None = None


@dataclass
class Fusion:
    """A learner, and the way in which it uses the simulator.

    With `spans`, the learner also sees each feature's fading mean over each of them.
    """

    learner: Learner
    spans: tuple[int, ...] = field(default=(), kw_only=True)
    name: ClassVar[str]
    needs_simulator: ClassVar[bool] = True
    needs_simulated_rows: ClassVar[bool] = False
    has_learner: ClassVar[bool] = True
    variants: ClassVar[Sequence[tuple[float, ...]]] = [()]
    """The further arguments of each form that is worth a trial."""

    @property
    def corrects_model(self) -> bool:
        """Whether it needs the model with networks inside."""
        return False

    @property
    def window(self) -> int:
        """How many rows, itself included, a row's prediction reaches over."""
        window, stride = (getattr(self.learner, name, 1) for name in ("window", "stride"))
        return 1 + int((window - 1) * stride) + REACH * max(self.spans, default=0)

    def examples(self, inputs: Inputs, y: NDArray, weight: NDArray, simulate: Simulate) -> Examples:
        """Return what the learner is taught. The measured rows come last."""
        return Examples(self._features(inputs), y, weight, inputs.segments)

    def fit(
        self,
        inputs: Inputs,
        y: NDArray,
        weight: NDArray,
        simulate: Simulate,
        tuned_on: Sequence[str] = (),
    ) -> Self:
        """Learn from the rows that have weight.

        `tuned_on` are the features for which the learner's input weights were tuned.
        """
        examples = self.examples(inputs, y, weight, simulate)
        if (weights := getattr(self.learner, "input_weights", None)) is not None and tuned_on:
            self.learner.set_params(input_weights=_matched(weights, tuned_on, list(examples.x)))
        self._teach(examples, simulate)
        return self

    def predict(self, inputs: Inputs) -> NDArray:
        """Return a prediction a row."""
        return self.learner.predict(self._features(inputs), inputs.segments)

    def _features(self, inputs: Inputs) -> pd.DataFrame:
        return self._with_history(inputs.x, inputs.runs)

    def _with_history(self, x: pd.DataFrame, runs: NDArray) -> pd.DataFrame:
        if not self.spans:
            return x
        known = np.where(runs[:, None] < 0, np.nan, x.to_numpy())
        # A row that is not complete counts with the run before it, or it would cut that short.
        means = [fading_means(known, np.maximum.accumulate(runs), span) for span in self.spans]
        names = [f"{name}, last {span} rows" for span in self.spans for name in x]
        return pd.DataFrame(np.hstack([x, *means]), x.index, [*x, *names])

    def _teach(self, examples: Examples, simulate: Simulate) -> None:
        self.learner.fit(*examples)


@dataclass
class MeasuredOnly(Fusion):
    """The learner sees the measured rows alone."""

    name = "none"
    needs_simulator = False


@dataclass
class SimulatorAlone(Fusion):
    """The calibrated simulator is the prediction. Its `learner` is None."""

    name = "simulator"
    has_learner = False

    def predict(self, inputs: Inputs) -> NDArray:
        """Return the simulator's value."""
        return inputs.simulated

    def _teach(self, examples: Examples, simulate: Simulate) -> None:
        """There is nothing to learn beyond the calibration."""


def _matched(weights: NDArray, tuned_on: Sequence[str], features: Sequence[str]) -> NDArray:
    """Return input weights for another selection of features. A new one gets random weights."""
    tuned, rng = dict(zip(tuned_on, weights, strict=False)), np.random.default_rng(0)
    rows = [tuned.get(name, rng.uniform(-1, 1, weights.shape[1])) for name in features]
    return np.vstack([*rows, weights[-1]])
