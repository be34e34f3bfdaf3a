"""From a pipeline's values to predictions with intervals, and on to their correction."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from surrogate.uncertainty.changes import Change, ChangeDetector
from surrogate.uncertainty.correction import Corrector, Forecast, Terms
from surrogate.uncertainty.drift import Drift, Errors, Level, fit_drift
from surrogate.uncertainty.intervals import Interval, fit_interval, idle_limit

_REHEARSED = 400  # of the last training readings, on which a unit's filters settle
_FOLLOWED = 4000  # of the last ones, that its level is found from; the older ones are thinned
_FADES_IN = 15  # usual gaps between readings
_SHAPE_LASTS = 60  # steps
_LEAST_DRIFT = 0.25  # of the variance of the scatter; under less, a shape is only noise
_GAP_RATE = 0.2
_SPREAD_RATE, _COVERAGE_RATE = 0.05, 0.05
_WILD_SPREAD = 10
_USUAL_WANDER = 12  # steps; what the level does in so many is no cause for alarm
_LEAST_DEVIATION = 0.002  # of the prediction; nor are smaller moves of a noiseless plant


class Stream(NamedTuple):
    """One unit's rows in time order: its features, readings and the pipeline's values."""

    x: NDArray
    measured: NDArray
    predicted: NDArray
    times: NDArray

    def take(self, rows: NDArray | slice) -> "Stream":
        """Return some of the rows."""
        return Stream(*(column[rows] for column in self))

    def errors(self) -> Errors:
        """Return the rows' errors."""
        return Errors(self.times, self.predicted, self.measured - self.predicted)


class Band(NamedTuple):
    """Values, and the distance to either end of their intervals."""

    centre: NDArray
    half: NDArray


class Reading(NamedTuple):
    """A reading that is not yet old enough to use, with what was expected of it.

    `left` is its `error` after any shift, and `miss` that of the corrected value, in the usual
    half-widths. `step` is the level that it proved.
    """

    time: float
    size: float
    error: float
    left: float
    forecast: Forecast
    miss: float
    covered: bool
    step: float | None


@dataclass(eq=False)
class Track:
    """What one unit's readings have shown. `read` is the time of the last that was used.

    They come every `gap`. The corrected interval is `spread` × `bound` usual half-widths.
    """

    level: Level
    gap: float
    corrector: Corrector | None = None
    detector: ChangeDetector = field(default_factory=ChangeDetector)
    waiting: list[Reading] = field(default_factory=list)
    read: float = -np.inf
    spread: float = 0.45
    bound: float = 2.0


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """What is known of a pipeline's errors.

    The interval `near` holds a `step` after a reading, and `anywhere` where the level is unknown.
    A row is corrected by readings of earlier times that are at least `delay` old. The pipeline's
    own level was found from so many `rows`.
    """

    drift: Drift
    near: Interval
    anywhere: Interval
    terms: Terms
    coverage: float
    step: float
    delay: float
    rows: int

    @classmethod
    def fit(
        cls,
        learned: Sequence[Stream],
        held_out: Sequence[Stream],
        coverage: float,
        step: float,
        delay: float,
    ) -> Self:
        """Return the model of each unit's measured training rows, and of blocks held out."""
        learned = [stream for stream in learned if len(stream.times)]
        whole, held = (
            Stream(*map(np.concatenate, zip(*s, strict=True))) for s in (learned, held_out)
        )
        idle = idle_limit(whole.measured, whole.predicted)

        def running(streams: Sequence[Stream]) -> list[Errors]:
            return [s.take(runs).errors() for s in streams if (runs := s.predicted >= idle).any()]

        drift = fit_drift(running(learned), running(held_out) or running(learned), step, coverage)
        beyond = []
        for block in held_out:
            errors, runs = block.errors().errors, block.predicted >= idle
            errors[runs] = drift.follow(block.take(runs).errors())[1]
            beyond.append(errors)
        whole = whole.take(whole.predicted >= idle)
        return cls(
            drift,
            fit_interval(held.predicted, np.concatenate(beyond), coverage, idle),
            fit_interval(held.predicted, held.errors().errors, coverage, idle),
            Terms.of(whole.x, whole.predicted),
            coverage,
            step,
            delay,
            len(whole.times),
        )

    @property
    def deviations(self) -> float:
        """How many standard deviations a half-width stands for."""
        return float(ndtri((1 + self.coverage) / 2))

    def new_track(self) -> Track:
        """Return the track of a unit that has given no reading."""
        return Track(self.drift.unknown(), self.step)

    def rehearsed(self, stream: Stream) -> tuple[Track, Level]:
        """Return a unit's track after its measured training rows, and its level at the last."""
        stream, track = stream.take(stream.predicted >= self.near.idle), self.new_track()
        if not (rows := len(stream.times)):
            return track, track.level
        older = np.arange(max(rows - _REHEARSED, 0))
        older = older[(older > rows - _FOLLOWED) | (older % (1 + rows // _FOLLOWED) == 0)]
        track.level = self.drift.follow(stream.take(older).errors())[0]
        track.detector.level = float(track.level.mean.sum())
        self.correct(track, stream.take(slice(-_REHEARSED, None)))
        level = self.latest_level(track)
        track.detector = ChangeDetector(float(level.mean.sum()))
        return track, level

    def latest_level(self, track: Track) -> Level:
        """Return a unit's level after all its readings, however young."""
        return reduce(self._level_after, track.waiting, track.level)

    def shape(self, track: Track) -> NDArray | None:
        """Return how a drifting unit's errors depend on its inputs now, as weights of the terms."""
        if not track.corrector or self.drift.variances.sum() < _LEAST_DRIFT * self.drift.scatter:
            return None
        corrector = deepcopy(track.corrector)
        for reading in track.waiting:
            corrector.learn(self.terms, reading.forecast, reading.left)
        return corrector.lasting_weights()

    def shaped(self, band: Band, shape: NDArray, since: float, stream: Stream) -> Band:
        """Return predictions that start from the errors' `shape` at a time, and fade to a band."""
        age = (stream.times - since) / self.step
        left = (
            np.exp(-np.abs(age) / _SHAPE_LASTS) * (age > 0) * (stream.predicted >= self.near.idle)
        )
        start = stream.predicted + self.terms(stream.x, stream.predicted) @ shape
        return band._replace(centre=band.centre + left * (start - band.centre))

    def band(self, level: Level, predicted: NDArray, times: NDArray) -> Band:
        """Return the predictions from a level on. It says nothing of rows up to its own time."""
        anywhere = self.anywhere.half_width(predicted)
        if np.isinf(level.time):
            return Band(predicted, anywhere)
        mean, variance = self.drift.ahead(level, np.append(times, level.time + self.step))
        size = self.drift.size(predicted) * (predicted >= self.near.idle)
        wander = (self.deviations * size) ** 2 * np.maximum(variance[:-1] - variance[-1], 0)
        wander *= self.drift.doubt(level, times)
        half, later = np.sqrt(self.near.half_width(predicted) ** 2 + wander), times > level.time
        return Band(predicted + later * size * mean[:-1], np.where(later, half, anywhere))

    def correct(
        self,
        track: Track,
        stream: Stream,
        shift: NDArray | None = None,
        lasting: Band | None = None,
        unseen: NDArray | float = 0.0,
    ) -> tuple[Band, dict[int, Change]]:
        """Return the corrected rows, and by row the changes of level; and move the track on.

        The filters correct what a `shift` of the values leaves. When readings stop, their
        correction fades to the `lasting` values, or else to the unit's level. An error that
        `unseen` inputs may have caused is no change.

        The interval follows the size of recent misses. It also grows after each one outside
        it and shrinks after the others, so its coverage tends to the one asked for (Gibbs and
        Candès 2021).
        """
        predicted, times = stream.predicted, stream.times
        shifted = predicted if shift is None else predicted + shift
        result, changes = Band(*np.full((2, len(times)), np.nan)), {}
        terms, sizes = self.terms(stream.x, predicted), self.drift.size(predicted)
        usual = np.maximum(self.near.half_width(predicted), 1e-9 * self.terms.size)
        wander = self.drift.variances @ (1 - np.exp(-_USUAL_WANDER * self.step / self.drift.lives))
        deviations = np.sqrt((usual / self.deviations) ** 2 + wander * sizes**2 + unseen**2)
        deviations = np.maximum(deviations, _LEAST_DEVIATION * np.abs(predicted))
        for row in np.flatnonzero(~np.isnan(predicted)).tolist():
            time, size = float(times[row]), float(sizes[row])
            self._use_readings(track, time)
            runs = predicted[row] >= self.near.idle
            track.corrector = track.corrector or Corrector.of(self.terms, float(usual[row]) / 2)
            skipped = min(max((time - track.read) / track.gap - 1, 0), 1000)
            forecast = track.corrector.forecast(self.terms, terms[row], skipped)
            centre, half = shifted[row] + forecast.blend, usual[row] * track.spread * track.bound
            fresh = runs * np.exp(-max(skipped - self.delay / track.gap, 0) / _FADES_IN)
            if fresh < 1:
                own = slice(row, row + 1)
                far = lasting or self.band(track.level, predicted[own], times[own])
                far_centre, far_half = (part[row if lasting else 0] for part in far)
                centre += (1 - fresh) * (far_centre - centre)
                half += (1 - fresh) * (far_half - half if not runs else max(far_half - half, 0))
            result.centre[row], result.half[row] = centre, half
            if runs and size and not np.isnan(measured := stream.measured[row]):
                error, miss = float(measured - predicted[row]), float(abs(measured - centre))
                if change := track.detector.add(time, error / size, float(deviations[row]) / size):
                    changes[row] = change
                seen = miss / float(usual[row]), bool(miss <= half), change and change.new
                track.waiting.append(
                    Reading(time, size, error, float(measured - shifted[row]), forecast, *seen)
                )
        return result, changes

    def sums(self, level: Level, predicted: NDArray, times: NDArray, weights: NDArray) -> Band:
        """Return the running sum of `weights` × the predictions from a level on."""
        sizes = weights * self.drift.size(predicted) * (predicted >= self.near.idle)
        own = weights * self.near.half_width(predicted) / self.deviations
        variance = self.drift.variance_of_sums(level, times, sizes) + np.cumsum(own**2)
        variance += self.drift.scatter / self.rows * sizes.cumsum() ** 2
        centre = np.cumsum(weights * self.band(level, predicted, times).centre)
        return Band(centre, self.deviations * np.sqrt(variance))

    def _use_readings(self, track: Track, now: float) -> None:
        while track.waiting and now - track.waiting[0].time >= max(self.delay, 1e-9) * (1 - 1e-9):
            reading = track.waiting.pop(0)
            assert track.corrector
            track.corrector.learn(self.terms, reading.forecast, reading.left)
            track.level = self._level_after(track.level, reading)
            # One long gap is an outage, and several are a sparser sampling.
            gap = np.clip(reading.time - track.read, self.step, 2 * track.gap)
            track.gap += _GAP_RATE * float(gap - track.gap) * bool(np.isfinite(track.read))
            track.read = reading.time
            miss = np.clip(reading.miss, 0.01, _WILD_SPREAD * track.spread)
            track.spread += _SPREAD_RATE * float(miss - track.spread)
            grown = track.bound * np.exp(_COVERAGE_RATE * (self.coverage - reading.covered))
            track.bound = max(float(grown), 0.1)

    def _level_after(self, level: Level, reading: Reading) -> Level:
        if reading.step is not None:
            level = self.drift.after_step(level, reading.step)
        return self.drift.after(level, reading.time, reading.size, reading.error)
