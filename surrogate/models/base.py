"""What all learners share: checks, scaling, weights, the line beneath them, and fine-tuning."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from simdyn.errors import SimdynError, did_you_mean
from surrogate.data.segments import segment_numbers
from surrogate.models.ridge import ridge
from surrogate.models.settings import check_settings
from surrogate.models.space import Space


class Examples(NamedTuple):
    """The arguments of `fit`: rows in time order. One of weight 0 serves only as history."""

    x: Any
    y: NDArray
    weight: NDArray
    segments: NDArray

    def weighted(self) -> "Examples":
        """Return the rows to learn from, without those that serve only as history."""
        return self if self.weight.all() else Examples(*(part[self.weight > 0] for part in self))

    def size_of_y(self) -> float:
        """Return the root mean square of y, kept above zero so that it can divide."""
        return max(float(np.sqrt(np.average(self.y**2, weights=self.weight))), 1e-9)


def standardising(values: NDArray, weight: NDArray) -> tuple[NDArray, NDArray]:
    """Return each column's mean and 1/deviation. A level column gets 0, so it has no effect."""
    share = weight / weight.sum()
    mean = share @ values
    deviation = np.sqrt(share @ (values - mean) ** 2)
    return mean, 1 / np.where(deviation > 1e-12 * np.abs(mean), deviation, np.inf)


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> NDArray:
    """Return a weight a row, scaled to average 1 over the rows that have any."""
    weight = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if weight.shape != (rows,):
        raise SimdynError(f"There are {rows} rows, but the weights have the shape {weight.shape}.")
    if not (np.isfinite(weight).all() and (weight >= 0).all() and weight.any()):
        raise SimdynError("Sample weights must be finite, not negative, and not all zero.")
    return weight / weight[weight > 0].mean()


class Learner(RegressorMixin, BaseEstimator):
    """A regressor on a table whose rows are in time order.

    With `linear`, a ridge line is fitted first and the learner takes what the line leaves. So it
    starts from the line when rows are few, and follows the line beyond their range.
    """

    linear: bool
    slopes_: NDArray
    level_: float
    window = 1
    """How many rows, itself included, a row's prediction looks at."""
    stride = 1
    """How far apart those rows are."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        segments: ArrayLike | None = None,
    ) -> Self:
        """Learn from the rows.

        Only the ratios of weights matter. A row of weight 0 needs no target, and serves only as
        history. `segments` has a label a row, and no window spans a change of label.
        """
        self._learn(self._begin(X, y, sample_weight, segments))
        return self

    def fine_tune(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        segments: ArrayLike | None = None,
    ) -> Self:
        """Go on from a fit to other rows, such as simulated ones, moving as far as these demand.

        The level moves freely; the slopes and the learner's own weights are drawn to the old ones.
        """
        check_is_fitted(self)
        rows = self._rows(self._table(X), y, sample_weight, segments)
        known = self._inner(rows.x, rows.segments)
        missed = (rows.y - self._outer(rows.x, known)) / self.target_scale_
        x, error, weight, _ = rows._replace(y=missed).weighted()
        # An input that never moved in the first fit can still get a slope now.
        gain = np.where(self.line_gain_ > 0, self.line_gain_, standardising(x, weight)[1])
        slopes, level = ridge(x * gain, error, weight, None, cautious=True)
        self.slopes_, self.level_ = self.slopes_ + slopes * gain, self.level_ + level
        self._adapt(self._left_over(rows), known)
        return self

    def predict(self, X: Any, segments: ArrayLike | None = None) -> NDArray:
        """Return a prediction a row, from that row and earlier ones of its segment."""
        check_is_fitted(self)
        x = self._table(X)
        return self._outer(x, self._inner(x, segment_numbers(len(x), segments)))

    def search_space(self) -> Space:
        """Return the settings that tuning searches by default."""
        return {}

    def _learn(self, rows: Examples) -> None:
        """Fit to scaled inputs, and to the part of the scaled target that the line leaves."""
        raise NotImplementedError

    def _infer(self, x: NDArray, segments: NDArray) -> NDArray:
        """Return that part of the target for scaled inputs."""
        raise NotImplementedError

    def _adapt(self, rows: Examples, known: NDArray) -> None:
        """Go on from the fitted state, whose output for these rows is `known`."""

    def _input_scaling(self, x: NDArray, weight: NDArray) -> tuple[NDArray, NDArray]:
        return standardising(x, weight)

    def _target_scaling(self, y: NDArray, weight: NDArray) -> tuple[float, float]:
        mean, gain = standardising(y, weight)
        return float(mean), float(1 / gain if gain else abs(mean) or 1)

    def _line_c(self) -> float | None:
        return None

    def _begin(self, X: Any, y: Any, sample_weight: Any, segments: Any) -> Examples:
        """Fit the scaling and the line; return what remains to be learned."""
        check_settings(self)
        rows = self._rows(self._table(X, reset=True), y, sample_weight, segments)
        x, target, weight, _ = rows.weighted()
        self.input_offset_, self.input_gain_ = self._input_scaling(x, weight)
        self.target_offset_, self.target_scale_ = self._target_scaling(target, weight)
        self.line_gain_ = standardising(x, weight)[1]
        self.slopes_, self.level_ = np.zeros(x.shape[1]), 0.0
        if self.linear:
            scaled = (target - self.target_offset_) / self.target_scale_
            slopes, self.level_ = ridge(x * self.line_gain_, scaled, weight, self._line_c())
            self.slopes_ = slopes * self.line_gain_
        return self._left_over(rows)

    def _scaled(self, x: NDArray) -> NDArray:
        return (x - self.input_offset_) * self.input_gain_

    def _left_over(self, rows: Examples) -> Examples:
        left = (rows.y - self._outer(rows.x, 0)) / self.target_scale_
        return rows._replace(x=self._scaled(rows.x), y=np.where(rows.weight > 0, left, 0))

    def _inner(self, x: NDArray, segments: NDArray) -> NDArray:
        return self._infer(self._scaled(x), segments)

    def _outer(self, x: NDArray, inner: NDArray | float) -> NDArray:
        return self.target_offset_ + self.target_scale_ * (x @ self.slopes_ + self.level_ + inner)

    def _table(self, X: Any, reset: bool = False) -> NDArray:
        if not reset and isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            for name in self.feature_names_in_:
                if name not in X.columns:
                    hint = did_you_mean(name, map(str, X.columns))
                    raise SimdynError(f'The table lacks "{name}", which was learned from.{hint}')
            if list(X.columns) != list(self.feature_names_in_):
                X = X[self.feature_names_in_]
            # scikit-learn's checks take longer than predicting a live feed's row does.
            if len(x := X.to_numpy()) and x.dtype == float and np.isfinite(x).all():
                return np.ascontiguousarray(x)
        try:
            x = validate_data(self, X, reset=reset, dtype=float, order="C", ensure_all_finite=False)
        except ValueError as error:
            raise SimdynError(f"{type(self).__name__} cannot use this table: {error}") from error
        if not np.isfinite(x).all():
            row, column = np.argwhere(~np.isfinite(x))[0]
            name = getattr(self, "feature_names_in_", range(1, x.shape[1] + 1))[column]
            raise SimdynError(
                f'Row {row + 1}, column "{name}": the value is missing (NaN) or infinite. '
                "Fill it in or drop the row."
            )
        return x

    def _rows(self, x: NDArray, y: Any, sample_weight: Any, segments: Any) -> Examples:
        try:
            target = column_or_1d(y, dtype=float, warn=True)
        except ValueError as error:
            raise SimdynError(f"The target must be one column of numbers: {error}") from error
        if len(target) != len(x):
            raise SimdynError(f"There are {len(x)} rows but {len(target)} target values.")
        weight = checked_weights(sample_weight, len(x))
        target = np.where(weight > 0, target, 0)
        if not np.isfinite(target).all():
            raise SimdynError(
                f"Row {np.isfinite(target).argmin() + 1}: the target is missing (NaN) or infinite. "
                "Drop the row, or give it a weight of 0."
            )
        return Examples(x, target, weight, segment_numbers(len(x), segments))
