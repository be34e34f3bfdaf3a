"""Fitting surrogates to one table."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

import joblib
import numpy as np

from simdyn.errors import ScenarioError
from simdyn.files import StrPath
from simdyn.progress import Progress, silent
from simdyn.scenario import load_scenario
from simdyn.tables import Table, read_table
from surrogate.choice import Metric
from surrogate.data.observations import Observations
from surrogate.fitted.contest import Contest
from surrogate.fitted.group_model import GroupModel
from surrogate.fitted.notes import data_notes
from surrogate.fitted.scoreboard import Scoreboard
from surrogate.fitted.signature import Signature
from surrogate.fitted.surrogate import Surrogate
from surrogate.fitted.training import Training, Workbench
from surrogate.models import LEARNERS
from surrogate.scenario import FitScenario, ScenarioSource, scenario_with
from surrogate.simulators import (
    Adjustment,
    ColumnSimulator,
    ModelSimulator,
    Simulator,
    TableSimulator,
)
from surrogate.simulators.table import as_training_set
from surrogate.uncertainty.intervals import check_coverage

Schema = TypeVar("Schema", bound=FitScenario)

_FIXED = ("target", "data", "split", "simulator")
_SHAPE_THE_ROWS = {
    "features",
    "exclude",
    "prepare",
    "select",
    "seed",
    "minimum",
    "screen",
    "metric",
}
_SAMPLE_ROWS = 64


class Trainer:
    """Fits surrogates to all the rows of `data`, sharing the work that they have in common.

    `simulated` is another simulator's table of rows, or a training set. With a `journal` file,
    tuning resumes.
    """

    def __init__(
        self,
        data: Any,
        scenario: ScenarioSource,
        simulated: Any = None,
        progress: Progress = silent,
        journal: StrPath | None = None,
    ) -> None:
        self.scenario = scenario_with(scenario)
        if simulated is not None:
            self.scenario = with_cases(self.scenario, simulated)
        self.table = read_table(data, self.scenario.data)
        self.simulator = _connect(self.table, self.scenario, simulated)
        self._progress, self._journal = progress, journal
        self._adjustments: dict[str, Adjustment] = {}
        self._benches: dict[str, Workbench] = {}

    def fit(self, **changes: Any) -> Surrogate:
        """Choose on held-out rows, then refit on all. `changes` replace the scenario's keys."""
        for key in changes.keys() & _FIXED:
            raise ScenarioError(f'"{key}" is the same for all fits to one table.')
        names, objects = _named(changes.pop("model", None))
        scenario = scenario_with(self.scenario, model=names, **changes)
        bench = self.bench(scenario)
        bench.signature.delay(scenario.intervals.delay)  # refuse a mistake before the work
        check_coverage(scenario.intervals.coverage, min(len(c.held) for c in bench.cohorts))
        trainings = [bench.training(cohort) for cohort in bench.cohorts]
        notes = [
            *bench.notes,
            *data_notes(bench.signature, bench.rows),
            *self._level_notes(trainings),
        ]
        board = Scoreboard(bench, scenario, objects, self._progress, self._journal)
        winner = Contest(board).winner()
        started = perf_counter()
        pipelines = [board.fit(winner, training) for training in trainings]
        seconds = perf_counter() - started
        predicted = board.scores[winner].predicted
        held = np.split(predicted, np.cumsum([len(cohort.held) for cohort in bench.cohorts[:-1]]))
        parts = zip(bench.cohorts, trainings, pipelines, held, strict=True)
        measured = bench.rows.inputs[bench.rows.measured]
        context = bench.signature, scenario, self.simulator
        amounts = measured.assign(
            **{bench.signature.target: bench.rows.target[bench.rows.measured]}
        )
        return Surrogate(
            scenario=scenario,
            signature=bench.signature,
            simulator=self.simulator,
            group_models={part[0].name: GroupModel.of(*part, *context) for part in parts},
            usual=amounts[bench.signature.amounts].abs().mean().to_dict(),
            sample=measured.iloc[:: -(-len(measured) // _SAMPLE_ROWS)].reset_index(drop=True),
            model=winner.model,
            fusion=winner.fusion,
            label=winner.label,
            rows=len(measured),
            seconds=seconds,
            notes=notes,
            candidates=board.table(winner),
            tuning={tuned.label: search.history for tuned, search in board.searches.items()},
            validation=bench.validation.assign(predicted=predicted),
        ).after_training(bench.rows, self._progress)

    def bench(self, scenario: FitScenario) -> Workbench:
        """Return the table's rows and folds under a scenario."""
        key = scenario.model_dump_json(include=_SHAPE_THE_ROWS)
        if key not in self._benches:
            self._benches[key] = Workbench(
                self.table,
                scenario,
                self.simulator,
                partial(self._calibrate, scenario.metric),
                self._progress,
            )
        return self._benches[key]

    def _calibrate(self, metric: Metric, rows: Observations) -> Adjustment:
        assert self.simulator
        read = [*self.simulator.inputs.values(), *self.simulator.section.largest.values()]
        key = joblib.hash(
            [rows.inputs[read].to_numpy(), rows.target, rows.times, rows.complete, metric]
        )
        if key not in self._adjustments:
            self._progress("Calibrating the simulator", 0, 1)
            self._adjustments[key] = self.simulator.calibrate(rows, metric)
            self._progress("Calibrating the simulator", 1, 1)
        return self._adjustments[key]

    def _level_notes(self, trainings: list[Training]) -> list[str]:
        """Refuse a simulator that is still far off; note a model that needed a large scale."""
        notes = []
        for training in trainings:
            if not (self.simulator and (found := training.adjustment)):
                break
            rows, binding, output = training.rows, self.simulator.binding, self.simulator.output
            measured, simulated = (
                rows.target[rows.measured],
                training.inputs.simulated[rows.measured],
            )
            if far := binding.far_off(measured, simulated):
                raise ScenarioError(
                    f'The simulator\'s "{output}" is, even after calibration, {far}'
                )
            unscaled = (simulated - found.shift) / (found.scale or 1)
            if isinstance(self.simulator, ModelSimulator) and (
                far := binding.far_off(measured, unscaled)
            ):
                notes.append(f'Before it was scaled, the model\'s "{output}" was {far}')
        return notes[:1]


def with_cases(scenario: Schema, source: Any, files: Sequence[Path] = ()) -> Schema:
    """Return the scenario with a table of cases, or a training set, as its simulator.

    A training set has the names of its model's variables, so a model's pairs of names stay.
    """
    keys, section = scenario.model_dump(exclude_unset=True), scenario.simulator
    own = keys.get("simulator") or {}
    if section and not section.table:
        kept = ("inputs", "optional", "output", "rows") if as_training_set(source) else ()
        own = {key: value for key, value in own.items() if key in kept}
    keys["simulator"] = own | {"table": (own.get("table") or {}) | {"files": files}}
    return load_scenario(keys, type(scenario))


def _connect(table: Table, scenario: FitScenario, simulated: Any) -> Simulator | None:
    if (section := scenario.simulator) is None:
        return None
    target, features = scenario.target, Signature.of(table, scenario).features
    if section.column:
        return ColumnSimulator.connect(section, table, target)
    if section.table:
        target = table.column(target)
        return TableSimulator.connect(section, table, target, features, simulated, scenario.seed)
    return ModelSimulator.connect(section, table, target, features)


def _named(model: Any) -> tuple[list[str] | None, dict[str, Any]]:
    """Return learners as names, and by name those that were given as objects."""
    if model is None:
        return None, {}
    names = []
    objects: dict[str, Any] = {}
    for learner in model if isinstance(model, list | tuple) else [model]:
        if not isinstance(name := learner, str):
            name = type(learner).__name__
            name = name.lower() if name.lower() in LEARNERS else name
            if name in objects:
                name += f" {len(objects) + 1}"
            objects[name] = learner
        names.append(name)
    return names, objects


def fit(
    table: Any = None,
    target: str | None = None,
    features: Any = None,
    *,
    scenario: ScenarioSource = None,
    model: Any = None,
    simulated: Any = None,
    progress: Progress = silent,
    **keys: Any,
) -> Surrogate:
    """Return a surrogate that predicts `target`, learned from all the rows of `table`.

    `table` is a DataFrame, a file or a list of files. `scenario` is a TOML file, a bundled name or
    a mapping, and the other arguments replace its keys: `fusion`, `seed`, `data` and so on.
    `model` is "auto", a learner's name, a scikit-learn regressor, or a list to choose from.
    `simulated` is a table of rows from any simulator, or a training set.
    """
    if features is not None and not isinstance(features, str):
        features = list(map(str, features))
    name = None if target is None else str(target)
    chosen = scenario_with(scenario, target=name, features=features, **keys)
    fitted = Trainer(table, chosen, simulated, progress).fit(model=model)
    for note in fitted.notes:
        warnings.warn(note, stacklevel=2)
    return fitted
