"""One group's share of a surrogate: its pipeline, where it holds, and how it errs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn.tables.screen import Fault, Screen, Sensor, sensors_named
from surrogate.data.cohorts import FEWEST_ROWS, Cohort
from surrogate.data.observations import Observations
from surrogate.fitted.alarms import MISSING, Alarm, drift_alarm, sensor_alarms
from surrogate.fitted.memory import Memory
from surrogate.fitted.pipeline import Pipeline
from surrogate.fitted.signature import Signature
from surrogate.fitted.training import Training
from surrogate.fusion import Inputs
from surrogate.scenario import FitScenario
from surrogate.select.selector import Selector
from surrogate.simulators import ModelSimulator, Simulator
from surrogate.simulators.resuming import Resumed, RowByRow
from surrogate.uncertainty.forgetting import Doubt, Doubts, Forgetting
from surrogate.uncertainty.region import Region
from surrogate.uncertainty.stocks import StockNoise, filtered_through
from surrogate.uncertainty.tracking import Band, ErrorModel, Stream

_STILL = 0.1  # an input whose range is under this share of its size hardly moved
_MOST_ELASTICITY = 2  # beyond its range, 1% more of it then moves the prediction by 2% at most
_MOST_DRIFT = 0.15  # of the prediction; a model with stocks that strays more errs in its dynamics
_STEP_ROWS = 32  # that a cleaning step with no window of its own looks back on
_FINE_SENSOR = 10  # one that counts as frozen after so few rows hardly ever repeats by chance
_CLEAR_DOUBT = 0.75  # of the half-width; it widens an interval by a quarter
_READINGS_A_STOCK = 3
_STOCKS_NOT_KEPT = "the stocks of this time are not kept: give the rows from the first"
_STOCKS_IN_DOUBT = "the stocks are in doubt, as earlier inputs are not known"
_NO_NUMBER = (Fault.SENTINEL, Fault.IMPOSSIBLE)


class Followed(NamedTuple):
    """The columns of `Surrogate.predict` for one unit's rows, and the alarms that they raised.

    `unlevelled` has the pipeline's own values, and `sound` the readings that passed the screen.
    """

    columns: dict[str, NDArray]
    alarms: list[Alarm]
    unlevelled: NDArray
    sound: NDArray


class Values(NamedTuple):
    """The learner's inputs and the pipeline's values for some rows.

    Through a model with memory, they are the last of a `run`, which has so many `earlier` rows.
    """

    inputs: Inputs
    predicted: NDArray
    run: Resumed | None
    earlier: int


@dataclass(eq=False)
class GroupModel:
    """`low` and `high` bound the training inputs, and `still` names those that hardly moved.

    `steady` is the steady-state screen, and `habits` are those of the screen for false readings.
    """

    pipeline: Pipeline
    steady: Any
    low: dict[str, float]
    high: dict[str, float]
    still: list[str]
    region: Region
    errors: ErrorModel
    habits: list[dict[str, Any]]
    stock_noise: StockNoise | None = None
    forgetting: Forgetting | None = None

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        training: Training,
        pipeline: Pipeline,
        held_out: NDArray,
        signature: Signature,
        scenario: FitScenario,
        simulator: Simulator | None,
    ) -> Self:
        """Return the model around a cohort's final pipeline. `held_out` are from its folds."""
        rows, inputs = cohort.rows, training.inputs
        whole = _stream(rows, inputs, pipeline.predict(rows, inputs))
        blocks: list[Stream] = []
        ends = np.cumsum([len(fold.held) for fold in cohort.folds])[:-1]
        for fold, predicted in zip(cohort.folds, np.split(held_out, ends), strict=True):
            block = whole.take(fold.held)._replace(predicted=predicted)
            blocks += map(block.take, rows.take(fold.held).by_group().values())
        units = [whole.take(own[rows.measured[own]]) for own in rows.by_group().values()]
        delay, coverage = signature.delay(scenario.intervals.delay), scenario.intervals.coverage
        errors = ErrorModel.fit(units, blocks, coverage, signature.step, delay)
        learned = training.rows.inputs[training.rows.measured]
        low, high = learned.min(), learned.max()
        is_still = (high - low).between(0, _STILL * np.minimum(low.abs(), high.abs()), "right")
        used = [*features_of(pipeline), *(simulator.inputs.values() if simulator else ())]
        stocks, noise, forgetting = inputs.stocks, None, None
        if stocks is not None and getattr(pipeline.fusion, "needs_simulator", False):
            assert isinstance(simulator, ModelSimulator) and pipeline.adjustment
            forgetting = Forgetting.of(simulator, pipeline.adjustment, training.rows)
            if not delay:  # a late reading would have to take the stocks back in time
                noise = StockNoise.of(stocks, whole.predicted, rows.target[cohort.held] - held_out)
        return cls(
            pipeline,
            training.screen,
            low.to_dict(),
            high.to_dict(),
            [name for name in features_of(pipeline) if is_still[name]],
            Region.of(learned[list(dict.fromkeys(used))]),
            errors,
            habits_of(rows, signature) if scenario.screen else [],
            noise,
            forgetting,
        )

    @property
    def features(self) -> list[str]:
        """The features that reach the learner."""
        return features_of(self.pipeline)

    def new_memory(self) -> Memory:
        """Return the memory of a unit that has shown no row."""
        return Memory(self.errors.drift.unknown(), self.errors.new_track())

    def memory_after(self, rows: Observations, simulator: Simulator | None, drifts: bool) -> Memory:
        """Return the memory of one unit's training rows: with its level, if it `drifts`."""
        memory = self.new_memory()
        inputs, predicted, *_ = self.values_after(memory, rows, simulator, keep=True)
        memory.trained_to = memory.time
        self._doubts(memory, rows, inputs)
        if rows.measured.sum() >= FEWEST_ROWS:
            stream = _stream(rows, inputs, predicted).take(rows.measured)
            memory.track, level = self.errors.rehearsed(stream)
            drift = self.errors.drift
            if simulator and simulator.has_memory:
                drifts &= drift.floor is not None and drift.variances.sum() < _MOST_DRIFT**2
            elif drifts:
                memory.shape = self.errors.shape(memory.track)
            memory.level = level if drifts else memory.level
        return memory

    def values(self, rows: Observations, inputs: Inputs) -> NDArray:
        """Return the pipeline's values, which no input that hardly moved in training can swing."""
        predicted = self.pipeline.predict(rows, inputs)
        if not self.still:
            return predicted
        low, high = (np.array([end[name] for name in self.still]) for end in (self.low, self.high))
        given = inputs.x.to_numpy()[:, self._still_columns]
        held = np.where(rows.complete[:, None], given.clip(2 * low - high, 2 * high - low), given)
        if (held == given).all():
            return predicted
        x = inputs.x.assign(**dict(zip(self.still, held.T, strict=True)))
        calm = self.pipeline.predict(rows, inputs._replace(x=x))
        most = _MOST_ELASTICITY * np.abs(calm) * np.abs((given - held) / high).sum(axis=1)
        return predicted.clip(calm - most, calm + most)

    def follow(
        self,
        memory: Memory,
        rows: Observations,
        signature: Signature,
        simulator: Simulator | None,
        correct: bool,
        keep: bool,
    ) -> Followed:
        """Predict one unit's next rows. The memory moves on: wholly if it is to `keep` them."""
        names, group = [*signature.inputs, signature.target], str(rows.groups[0])
        values = np.column_stack([rows.inputs.to_numpy(), rows.target])
        doubtful = self._may_be_freezing(memory, values)
        faults, before = self._faults(memory, values)
        alarms = list(sensor_alarms(rows.times, group, names, faults, before))
        if faults.any():
            rows = _without(rows, faults, signature)
        lacks_stocks = memory.lacks_stocks(rows.times[0])
        if self.forgetting and lacks_stocks:
            memory.doubt = Doubt(size=float(self.forgetting.sizes[-1]))
        elif self.forgetting and np.isinf(memory.origin):
            memory.doubt = Doubt(size=self.forgetting.at_start)
        inputs, unlevelled, run, _ = found = self.values_after(memory, rows, simulator, keep)
        predicted = self.errors.band(memory.level, unlevelled, rows.times)
        stream = _stream(rows, inputs, unlevelled)
        if memory.shape is not None:
            predicted = self.errors.shaped(predicted, memory.shape, memory.level.time, stream)
        doubts = self._doubts(memory, rows, inputs)
        unseen = self.errors.deviations * doubts.sizes
        unsure = unseen > _CLEAR_DOUBT * predicted.half
        predicted = predicted._replace(half=np.hypot(predicted.half, unseen))
        columns = self._ends(predicted, "prediction", "lower", "upper")
        columns["simulated"] = np.where(rows.complete, inputs.simulated, np.nan)
        if correct:
            doubtful |= (faults > 0).any(axis=1)
            stream = stream._replace(measured=np.where(doubtful, np.nan, rows.target))
            shift, lasting = np.zeros(len(rows)), None
            if run:
                errors = stream.measured - predicted.centre
                shift = self._shift_by_stocks(memory, found, errors, doubts.added, keep)
                lasting = predicted._replace(centre=predicted.centre + shift)
                # Until the stocks are found, readings tell nothing of the plant's level.
                unfound = unsure & (doubts.readings < self._readings_to_find_stocks)
                stream = stream._replace(measured=np.where(unfound, np.nan, stream.measured))
            corrected, changes = self.errors.correct(memory.track, stream, shift, lasting, unseen)
            columns |= self._ends(corrected, "corrected", "corrected_lower", "corrected_upper")
            for row, change in changes.items():
                relative = self.errors.drift.floor is not None
                alarms.append(
                    drift_alarm(float(rows.times[row]), group, names[-1], change, relative)
                )
        notes = self.region.notes(values[:, [names.index(name) for name in self.region.names]])
        notes[~rows.complete] = ""
        columns["outside"] = notes != ""
        for row, column in np.argwhere(faults > 0):
            notes[row] = notes[row] or f"{names[column]}: {Fault(faults[row, column]).reason}"
        notes[lacks_stocks & (notes == "")] = _STOCKS_NOT_KEPT
        notes[unsure & (notes == "")] = _STOCKS_IN_DOUBT
        columns["note"] = notes
        return Followed(columns, sorted(alarms, key=lambda a: a.time), unlevelled, rows.target)

    @cached_property
    def _screen(self) -> Screen:
        return Screen.from_json(self.habits)

    @property
    def _readings_to_find_stocks(self) -> float:
        return _READINGS_A_STOCK * len(self.stock_noise.names) if self.stock_noise else np.inf

    @cached_property
    def _fine(self) -> NDArray:
        return np.array([own.get("frozen_after", np.inf) <= _FINE_SENSOR for own in self.habits])

    @cached_property
    def _still_columns(self) -> list[int]:
        return [self.features.index(name) for name in self.still]

    @cached_property
    def _look_back(self) -> int:
        """How many earlier rows a row's prediction reads."""
        assert self.pipeline.fusion
        return self.pipeline.fusion.window - 1 + sum(map(_step_look_back, self.pipeline.steps))

    @cached_property
    def _row_by_row(self) -> RowByRow:
        return RowByRow()

    def _doubts(self, memory: Memory, rows: Observations, inputs: Inputs) -> Doubts:
        """Return the rows' doubts from unseen inputs, and move the memory's on."""
        found, known = Doubts(*np.zeros((3, len(rows)))), ~np.isnan(inputs.simulated)
        if self.forgetting and known.any():
            memory.doubt, own = self.forgetting.along(
                memory.doubt, rows.times[known], rows.measured[known]
            )
            for column, values in zip(found, own, strict=True):
                column[known] = values
        return found

    def _shift_by_stocks(
        self, memory: Memory, found: Values, errors: NDArray, gaps: NDArray, keep: bool
    ) -> NDArray:
        """Return how far the earlier readings, through the stocks, move each row's value.

        They explain the errors of the whole prediction, in the model that is nearest to it.
        """
        shift, number, run = np.zeros(len(errors)), int(bool(self.pipeline.corrected)), found.run
        if not (self.stock_noise and run and (course := run.courses.get(number))):
            return shift
        adjustment = self.pipeline.corrected[0].adjustment if number else self.pipeline.adjustment
        assert adjustment and self.forgetting
        link = course.simulator.binding.links[course.simulator.output]
        gain = adjustment.scale * float(np.diff(link.to_column(np.arange(2.0)))[0])
        first = int(course.driven.searchsorted(found.earlier))
        rows, unfiltered = course.driven[first:] - found.earlier, run.values[number][first:, 0]
        half = self.errors.near.half_width(found.predicted[rows])
        memory.filtered, outputs = filtered_through(
            memory.filtered,
            course,
            run.states.get(number),
            self.stock_noise,
            # The stocks of a run that was not learned from may be anything that they ever were.
            self.stock_noise.share if np.isfinite(memory.trained_to) else 1,
            first,
            unfiltered + errors[rows] / gain,
            np.maximum(half / self.errors.deviations, 1e-6 * self.errors.terms.size) / gain,
            gaps[rows] / (self.forgetting.sizes[-1] or 1),
            keep,
        )
        shift[rows] = np.nan_to_num(gain * (outputs - unfiltered))
        return shift

    def _may_be_freezing(self, memory: Memory, values: NDArray) -> NDArray:
        """Return the rows where a fine sensor repeats itself, before the screen can be sure.

        An input that stands for longer, or at zero, and that the screen lets pass, is truly level.
        """
        if not self._fine.any():
            return np.zeros(len(values), bool)
        seen = values if memory.seen is None else np.vstack([memory.seen, values])
        repeats = np.diff(seen, axis=0, prepend=np.nan) == 0
        places = np.arange(len(seen))[:, None]
        stood = places - np.maximum.accumulate(np.where(repeats, 0, places))
        repeats[:, :-1] &= ((stood < _FINE_SENSOR) & (seen != 0))[:, :-1]
        return repeats[-len(values) :, self._fine].any(axis=1)

    def _faults(self, memory: Memory, values: NDArray) -> tuple[NDArray, NDArray]:
        """Return the faults of the rows' inputs and reading, and those of the row before."""
        faults = np.zeros(values.shape, np.int8)
        if self.habits:
            faults, memory.seen = self._screen.watch(values, memory.seen)
        faults[:, :-1][np.isnan(values[:, :-1])] = MISSING
        before = np.zeros_like(faults[0]) if memory.faults is None else memory.faults
        memory.faults = faults[-1].copy()
        return faults, before

    def values_after(
        self, memory: Memory, rows: Observations, simulator: Simulator | None, keep: bool
    ) -> Values:
        """Return the values of rows that follow a memory."""
        whole, run = memory.before(rows), None
        if simulator and simulator.has_memory:
            inputs = self.pipeline.inputs(whole, simulator, run := memory.resumed(whole))
        else:
            inputs = self.pipeline.inputs(whole, simulator, self._row_by_row)
        predicted = self.values(whole, inputs)
        if keep:
            memory.keep(whole, self._look_back, run)
        if earlier := len(whole) - len(rows):
            inputs = inputs._replace(x=inputs.x[earlier:], simulated=inputs.simulated[earlier:])
        return Values(inputs, predicted[earlier:], run, earlier)

    def _ends(self, band: Band, *names: str) -> dict[str, NDArray]:
        ends = band.centre, band.centre - band.half, band.centre + band.half
        return dict(zip(names, map(self.pipeline.bounded, ends), strict=True))


def features_of(pipeline: Pipeline) -> list[str]:
    """Return the features that reach a pipeline's learner."""
    return list(pipeline.steps[-1].get_feature_names_out()) if pipeline.steps else pipeline.features


def habits_of(rows: Observations, signature: Signature) -> list[dict[str, Any]]:
    """Return the screen for rows like these. Those of several units, or in no order, have few."""
    names = [*signature.inputs, signature.target]
    is_one_log = signature.time_kind != "rows" and len(pd.unique(rows.groups)) == 1
    sensors = sensors_named(names) if is_one_log else [Sensor("bounded")] * len(names)
    return Screen.learn(np.column_stack([rows.inputs, rows.target]), sensors).to_json()


def _step_look_back(step: Any) -> int:
    if isinstance(step, Selector):
        return getattr(step, "max_lag", 0)
    return getattr(step, "window", _STEP_ROWS)


def _stream(rows: Observations, inputs: Inputs, predicted: NDArray) -> Stream:
    return Stream(inputs.x.to_numpy(), rows.target, predicted, rows.times)


def _without(rows: Observations, faults: NDArray, signature: Signature) -> Observations:
    """Return the rows without false readings. An odd input may be a plan, and stays."""
    rows = rows.only_measured_at(faults[:, -1] == 0)
    if not (lost := np.isin(faults[:, :-1], _NO_NUMBER)).any():
        return rows
    inputs = rows.inputs.mask(lost)
    return replace(rows, inputs=inputs, complete=rows.complete & signature.complete(inputs))
