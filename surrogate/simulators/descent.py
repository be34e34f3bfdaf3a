"""Fitting a model's numbers to any number of runs, by Levenberg-Marquardt with exact slopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag
from scipy.signal import correlate, lfilter

from simdyn.binding.replay import Replay
from simdyn.errors import ModelError
from simdyn.inference.likelihood import softened

_STEPS = 60
_SETTLED = 0.002  # the share of the cost that the last few steps must still have gained
_LAST_FEW = 3
_DAMPINGS = np.array([0.1, 1, 10, 100])  # tried at once, as a few runs cost no more than one
_MOST_DAMPING = 1e9
# A fit removes what made neighbouring errors alike, so rows are worth more than they seem.
_WORTH, _LEAST_WORTH = 8, 5
_WANDER_SHARE, _WANDER_SPAN = 0.8, 0.25  # the span is in the rows over which errors are alike


class Trajectory:
    """A replay's output as a function of some of the model's numbers."""

    def __init__(self, replay: Replay, names: list[str]) -> None:
        if (function := replay.function(names)) is None:
            raise ModelError(
                f"{replay.setup.model.definition.file}: this fit needs exact derivatives, which a "
                "delay's order, a control or a random draw has none of. Do not calibrate those."
            )
        self._replay, self._names, self._function = replay, names, function

    def values(self, x: NDArray) -> NDArray:
        """Return the output over (candidate, complete row)."""
        if self._replay.independent:
            return self._replay(dict(zip(self._names, x.T, strict=True)), len(x))[0][:, 0]
        return self._replay.at_rows(0, self._function(x)[..., 0])

    def slopes(self, x: NDArray) -> NDArray:
        """Return its derivatives over (number, complete row)."""
        if self._replay.independent:
            return self._replay.slopes(self._function, x)[1][:, 0]
        return self._replay.at_rows(0, self._function.jacobian(x)[:, 0].T)


class Prior(NamedTuple):
    """The numbers `names` are `centre + spread @ z`, where each z is standard normal beforehand.

    z stays between `low` and `high`.
    """

    names: list[str]
    centre: NDArray
    spread: NDArray
    low: NDArray
    high: NDArray

    @classmethod
    def within(
        cls, names: list[str], centre: NDArray, spread: NDArray, low: ArrayLike, high: ArrayLike
    ) -> "Prior":
        """Return independent numbers, each between its own `low` and `high`."""
        return cls(
            names, centre, np.diag(spread), (low - centre) / spread, (high - centre) / spread
        )

    @classmethod
    def joined(cls, parts: Sequence["Prior"]) -> "Prior":
        """Return the numbers of all the parts, one after another."""
        names, centres, spreads, lows, highs = zip(*parts, strict=True)
        centre, low, high = map(np.concatenate, (centres, lows, highs))
        return cls([name for own in names for name in own], centre, block_diag(*spreads), low, high)

    def numbers(self, z: NDArray) -> NDArray:
        """Return the model's numbers, for one z or a row of each."""
        return self.centre + z @ self.spread.T


class Noise(NamedTuple):
    """What errors are `worth` as a count of independent ones, and the `span` of their wander."""

    worth: float
    span: float = 0.0

    @classmethod
    def of(cls, errors: NDArray) -> "Noise":
        """Return the noise that some errors in time order show.

        Their likeness is summed over pairs of lags while it stays positive (Geyer 1992), so noise
        that alternates from row to row does not hide a slow error beneath it.
        """
        centred = errors - errors.mean()
        products = correlate(centred, centred)[len(errors) - 1 :]
        pairs = np.add.reduceat(products / max(products[0], 1e-300), np.arange(0, len(errors), 2))
        alike = max(float(2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1), 1)
        return cls(max(_WORTH * len(errors) / alike, _LEAST_WORTH), _WANDER_SPAN * alike)

    def without_wander(self, errors: NDArray) -> NDArray:
        """Return errors over (..., reading), each less most of the fading mean of those before it.

        A plant's level wanders for causes that no model has. A fit that had to explain all of that
        would find false causes among those that it has.
        """
        if self.span <= 1:
            return errors
        kept = 1 - 1 / self.span
        return lfilter([1, -kept - _WANDER_SHARE / self.span], [1, -kept], errors)


class Readings(NamedTuple):
    """A run, the `places` of its own numbers among all, and its `values`: NaN where none is."""

    run: Trajectory
    places: NDArray
    values: NDArray


@dataclass(frozen=True)
class Misfit:
    """The errors of some runs against their readings.

    An error beyond `tolerance` times the usual one counts in proportion, and not as its square.
    """

    runs: Sequence[Readings]
    noise: Noise
    tolerance: float

    def errors(self, x: NDArray) -> NDArray:
        """Return the errors over (candidate, reading)."""
        runs = ((run.values(x[:, own]) - y)[:, ~np.isnan(y)] for run, own, y in self.runs)
        return np.hstack([self.noise.without_wander(errors) for errors in runs])

    def normal_equations(
        self, x: NDArray, gains: NDArray, errors: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return J'J and J'e, where J has each reading's slopes times its gain.

        They are summed run by run, as no run depends on another's starts.
        """
        curvature, gradient, first = np.zeros((len(x), len(x))), np.zeros(len(x)), 0
        for run, own, y in self.runs:
            slopes = run.slopes(x[own]).compress(~np.isnan(y), axis=1)
            slopes[~np.isfinite(slopes)] = 0
            rows = slice(first, first := first + slopes.shape[1])
            slopes = self.noise.without_wander(slopes) * gains[rows]
            curvature[np.ix_(own, own)] += slopes @ slopes.T
            gradient[own] += slopes @ errors[rows]
        return curvature, gradient


def descend(misfit: Misfit, prior: Prior) -> NDArray:
    """Return the likeliest numbers.

    The noise's size is unknown, so the cost is its worth * log(mean square error) + |z|².
    """
    z, worth = np.zeros(len(prior.centre)), misfit.noise.worth
    errors = misfit.errors(prior.numbers(z)[None])[0]
    if not np.isfinite(errors).all():
        raise ModelError("the model fails on the measured inputs, so it cannot be fitted.")
    damping, gains = float(worth), []
    for _ in range(_STEPS):
        noise = max(float(np.sqrt(np.mean(errors**2))), 1e-300)
        width = misfit.tolerance * noise
        soft, slope = softened(errors / width, "huber")
        size = max(float(soft @ soft), 1e-300)
        curvature, gradient = misfit.normal_equations(prior.numbers(z), slope / width, soft)
        curvature = worth / size * prior.spread.T @ curvature @ prior.spread
        downhill = -(worth / size * prior.spread.T @ gradient + z)
        free = ~((z <= prior.low) & (downhill < 0) | (z >= prior.high) & (downhill > 0))
        strengths, axes = np.linalg.eigh(curvature[np.ix_(free, free)])
        while damping < _MOST_DAMPING:
            trials = np.tile(z, (len(_DAMPINGS), 1))
            stiffness = np.maximum(strengths, 0) + 1 + damping * _DAMPINGS[:, None]
            trials[:, free] += (downhill[free] @ axes / stiffness) @ axes.T
            trials = trials.clip(prior.low, prior.high)
            tried = misfit.errors(prior.numbers(trials))
            with np.errstate(all="ignore"):
                sizes = (softened(tried / width, "huber")[0] ** 2).sum(axis=1)
                changes = np.log(sizes / size) + ((trials**2).sum(axis=1) - z @ z) / worth
            if changes[best := np.nan_to_num(changes, nan=np.inf).argmin()] < 0:
                break
            damping *= _DAMPINGS[-1] * 100
        else:
            break
        z, errors, damping = trials[best], tried[best], max(damping * _DAMPINGS[best] / 2, 0.01)
        gains.append(-changes[best])
        if len(gains) >= _LAST_FEW and sum(gains[-_LAST_FEW:]) < _SETTLED:
            break
    return prior.numbers(z)
