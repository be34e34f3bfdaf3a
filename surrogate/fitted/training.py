"""All that the candidates share: a table's rows, their folds, and what is fitted to each fold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from simdyn.errors import TableError
from simdyn.progress import Progress
from simdyn.tables import Table
from surrogate.data.cohorts import FEWEST_ROWS, Cohort, Fold, cohorts_of
from surrogate.data.observations import Observations
from surrogate.data.screening import screened
from surrogate.fitted.pipeline import Pipeline, SteadyColumns
from surrogate.fitted.signature import Signature, check_enough
from surrogate.fusion import Fusion
from surrogate.models.base import Examples
from surrogate.scenario import FitScenario
from surrogate.select.selector import Selector
from surrogate.simulators import Adjustment, ModelSimulator, Simulator
from surrogate.simulators.inside import Corrected, InsideTrainer, Wirings
from surrogate.simulators.made_rows import training_set
from surrogate.uncertainty.forgetting import Forgetting, driven, has_gaps

# A group's own level counts n/(n + this) with n rows: one row is drawn a fifth towards the rest.
_LEVEL_ROWS = 0.25
_TOLERATED_DOUBT = 0.5  # of the model's usual error


class Workbench:
    """A table, ready for any number of contests. `memo` keeps their scores and searches."""

    def __init__(
        self,
        table: Table,
        scenario: FitScenario,
        simulator: Simulator | None,
        calibrate: Callable[[Observations], Adjustment],
        progress: Progress,
    ) -> None:
        self.progress = progress
        self.scenario, self.simulator, self.calibrate = scenario, simulator, calibrate
        self.signature = Signature.of(table, scenario, simulator)
        lengths = simulator.binding.relative_lengths(table) if simulator else None
        rows, self.notes = self.signature.rows(table, lengths=lengths), list(table.notes)
        if scenario.screen:
            target, required = self.signature.target, self.signature.required
            rows, dropped = screened(
                table, rows, target, required, self.signature.time_kind != "rows"
            )
            self.notes += dropped
        check_enough(table, rows, FEWEST_ROWS)
        if not np.ptp(readings := rows.target[rows.measured]):
            raise TableError(
                f'{table.source}: "{self.signature.target}" is {readings[0]:g} in every row, so '
                "there is nothing to learn."
            )
        if not simulator and rows.inputs[rows.measured].nunique().max() < 2:
            raise TableError(
                f"{table.source}: every input is the same in all rows, so there is nothing to "
                "learn from. Name features that vary."
            )
        self.rows = rows = self._without_doubtful(rows)
        split, self.steady = scenario.split, SteadyColumns.of(table, scenario)
        labels = table.text(split.leave_out) if split.leave_out else None
        self.cohorts = cohorts_of(rows, split.folds, split.validation, labels, bool(table.spec.run))
        if table.spec.run and simulator and simulator.has_memory:
            self.cohorts = [cohort.showing_starts() for cohort in self.cohorts]
        self.memo: dict[str, Any] = {}
        self._trainings: dict[tuple[str, bytes], Training] = {}

    def _without_doubtful(self, rows: Observations) -> Observations:
        """Return the rows without the readings that follow a gap too closely.

        A fit would take the stocks' error there for a fault of the model.
        """
        if not (isinstance(simulator := self.simulator, ModelSimulator) and simulator.has_memory):
            return rows
        known = rows.take(is_driven := driven(simulator, rows))
        if not (has_gaps(known) and known.measured.any()):
            return rows
        adjustment = self.calibrate(rows.only_measured_at(is_driven))
        errors = (simulator.predict(adjustment, known) - known.target)[known.measured]
        tolerated = _TOLERATED_DOUBT * np.median(np.abs(errors))
        doubtful = rows.measured & is_driven
        doubtful[is_driven] &= Forgetting.of(simulator, adjustment, rows).in_doubt(known, tolerated)
        # A model that forgets too slowly is no better off without those readings.
        if not 0 < doubtful.sum() <= rows.measured.sum() / 2 - FEWEST_ROWS:
            return rows
        self.notes.append(
            f"{doubtful.sum():,} of {rows.measured.sum():,} readings were not learned from. They "
            "follow gaps in the inputs, after which the model's stocks are in doubt for a while."
        )
        return rows.only_measured_at(~doubtful)

    @cached_property
    def validation(self) -> pd.DataFrame:
        """The held-out rows by place in the input: `measured`, and if `searched` by tuning."""
        return pd.concat(
            pd.DataFrame(
                {
                    "measured": c.rows.target[c.held],
                    "searched": np.isin(c.held, c.tuning_fold.held),
                },
                c.rows.inputs.index[c.held],
            )
            for c in self.cohorts
        )

    @cached_property
    def wirings(self) -> Wirings:
        """The model with networks in it, for all the folds."""
        assert isinstance(self.simulator, ModelSimulator)
        return Wirings(self.simulator, self.rows)

    def training(self, cohort: Cohort, fold: Fold | None = None) -> "Training":
        """Return the training on a cohort's rows; for a fold, it sees none of the other targets."""
        key = cohort.name, fold.known.tobytes() if fold else b""
        if key not in self._trainings:
            rows = cohort.rows.only_measured_at(fold.known) if fold else cohort.rows
            self._trainings[key] = Training(self, rows, is_final=fold is None)
        return self._trainings[key]


class Training:
    """The steps and the simulator, fitted to those of `rows` that have a target.

    The other rows serve as history, and are predicted.
    """

    def __init__(self, bench: Workbench, rows: Observations, is_final: bool) -> None:
        self._is_final = is_final
        self._bench, scenario, features = bench, bench.scenario, bench.signature.features
        self.screen, unscreened = scenario.prepare.screen(), rows.measured
        if self.screen:
            rows = rows.only_measured_at(bench.steady.mask(self.screen, rows, fit=True))
            if rows.measured.sum() < 2:
                raise TableError(
                    f"Only {rows.measured.sum()} of {unscreened.sum():,} training rows are "
                    "steady. Raise the thresholds or shorten the window under [prepare.steady]."
                )
        steps, x = [*scenario.prepare.steps(), *scenario.select.steps()], rows.inputs[features]
        for step in steps:
            used = rows.measured if isinstance(step, Selector) else unscreened
            segments = rows.segments + np.cumsum(~used)
            step.fit(x[used], rows.target[used], segments=segments[used])
            x = step.transform(x, segments=rows.segments)
        self._start = Pipeline(features, steps, scenario.minimum)
        self.rows = self._start.prepared(rows)[0]
        self.adjustment = bench.calibrate(self.rows) if bench.simulator else None
        self._start.adjustment = self.adjustment
        self.inputs = self._start.inputs(rows, bench.simulator)
        self.weight = rows.measured.astype(float)

    @cached_property
    def _simulated(self) -> Examples:
        simulator = self._bench.simulator
        assert simulator and self.adjustment
        made = simulator.make_rows(self.adjustment, self.rows, self._bench.scenario.seed)
        x = made.inputs[self.inputs.x.columns]
        return Examples(x, made.target, np.ones(len(made)), made.segments)

    @cached_property
    def _inside(self) -> tuple[list[Corrected], pd.DataFrame | None]:
        """The corrected models, whose middle joins the `inputs`; and the findings, if final."""
        bench, scenario = self._bench, self._bench.scenario
        assert self.adjustment
        trainer = InsideTrainer(
            bench.wirings, self.rows, self.adjustment, scenario.metric, scenario.seed
        )
        # The matrices are small: threads gain nothing, and on a busy machine they wait for long.
        with threadpool_limits(1, "blas"):
            members, inside = trainer.ensemble(bench.progress, self._is_final)
            findings = trainer.findings(bench.progress) if self._is_final else None
        self.inputs = self.inputs._replace(inside=inside)
        return members, findings

    def write_simulated(self, folder: Path) -> None:
        """Write the training set that a model gives to the fusions with simulated rows."""
        simulator, seed = self._bench.simulator, self._bench.scenario.seed
        assert isinstance(simulator, ModelSimulator) and self.adjustment
        training_set(simulator, self.adjustment, self.rows, seed, folder)

    def examples(self, fusion: Fusion, target: NDArray) -> Examples:
        """Return what a learner is taught under a fusion, with `target` for all the rows."""
        return fusion.examples(self.inputs, target, self.weight, lambda: self._simulated)

    def teach(self, fusion: Fusion, tuned_on: Sequence[str]) -> Fusion:
        """Return a fusion, fitted to these rows."""
        target = self.rows.target
        return fusion.fit(self.inputs, target, self.weight, lambda: self._simulated, tuned_on)

    def pipeline(self, fusion: Fusion) -> Pipeline:
        """Return the pipeline around a fusion that was taught here."""
        pipeline = replace(self._start, fusion=fusion, levels={})
        if fusion.corrects_model:
            pipeline.corrected, pipeline.findings = self._inside
        if len(groups := self.rows.by_group()) > 1 and not self._bench.scenario.data.run:
            predicted = fusion.predict(self.inputs)
            for group, rows in groups.items():
                if len(used := rows[self.rows.measured[rows]]):
                    pipeline.levels[group] = _level(self.rows.target[used], predicted[used])
        return pipeline


def _level(measured: NDArray, predicted: NDArray) -> tuple[float, float]:
    share = len(measured) / (len(measured) + _LEVEL_ROWS)
    if predicted.min() > 0:
        return float(1 + share * (measured.sum() / predicted.sum() - 1)), 0.0
    return 1.0, float(share * np.mean(measured - predicted))
