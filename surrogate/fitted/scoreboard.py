"""Scoring and tuning the candidates on held-out measured rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from simdyn.errors import SimdynError
from simdyn.files import StrPath
from simdyn.progress import Progress
from surrogate import metrics
from surrogate.choice import Contender, choose, leader, losses
from surrogate.fitted.candidates import (
    LINE_AND_TREES,
    MEAN,
    NETWORKS,
    Candidate,
    spelled,
)
from surrogate.fitted.pipeline import Pipeline
from surrogate.fitted.training import Training, Workbench
from surrogate.fusion import FUSIONS, Blend, Fusion
from surrogate.models import LEARNERS, make_learner
from surrogate.models.recurrent import Recurrent
from surrogate.scenario import FitScenario
from surrogate.tuning import Tuned, read_space, tune

_ROWS_TO_TUNE = 20
# Fading means are nearly collinear, so a line beneath a network would swing between them. And rows
# held out to stop by are few independent ones, and dearly missed.
_WITH_HISTORY = {
    "linear": False,
    "epoch_rows": 4096,
    "patience": 0,
    "epochs": 50,
    "weight_decay": 0.3,
}
_LONG_WINDOW, _STRIDES_A_SPAN = 16, 25


class Score(NamedTuple):
    """A candidate's predictions for the validation rows; or NaN, and the `error` that it met."""

    predicted: NDArray
    seconds: float
    error: SimdynError | None = None


@dataclass
class Scoreboard:
    """One fit's scores. `objects` are regressors that were given as such, by name."""

    bench: Workbench
    scenario: FitScenario
    objects: Mapping[str, Any]
    progress: Progress
    journal: StrPath | None
    scores: dict[Candidate, Score] = field(default_factory=dict)
    searches: dict[Candidate, Tuned] = field(default_factory=dict)
    _tuned_on: dict[Candidate, list[str]] = field(default_factory=dict)

    @property
    def searched(self) -> NDArray:
        """Which of the validation rows tuning sees."""
        return self.bench.validation["searched"].to_numpy()

    def fit(self, candidate: Candidate, training: Training) -> Pipeline:
        """Return a candidate fitted to a training's rows."""
        taught = [
            training.teach(self.fusion(part), self._tuned_on.get(part, ()))
            for part in candidate.parts or [candidate]
        ]
        if not candidate.parts:
            return training.pipeline(taught[0])
        learner: Any = next((part.learner for part in taught if part.has_learner), None)
        return training.pipeline(Blend(learner, taught, candidate.variant))

    def table(self, winner: Candidate) -> pd.DataFrame:
        """Return a row for each candidate that was scored, the simplest first.

        If any was tuned, all the errors are those on the rows that tuning never saw.
        """
        held = self.bench.validation
        judged = ~self.searched if self.searches else slice(None)
        rows = []
        for candidate in sorted(self.scores, key=lambda candidate: candidate.complexity):
            predicted, seconds, error = self.scores[candidate]
            scored = held["measured"].to_numpy()[judged], predicted[judged]
            rows.append(
                {
                    "label": candidate.label,
                    "model": candidate.model,
                    "fusion": candidate.fusion,
                    "tuned": bool(candidate.tuned_by),
                    "error": getattr(metrics, self.scenario.metric)(*scored),
                    "WAPE %": metrics.wape(*scored),
                    "seconds": seconds,
                    "chosen": candidate == winner,
                    "note": str(error or ""),
                }
            )
        return pd.DataFrame(rows)

    def fusion(self, candidate: Candidate) -> Fusion:
        """Return a candidate, unfitted."""
        name = candidate.model
        learner: Any = None
        if candidate.tuned_by:
            learner = clone(self.searches[candidate].estimator)
        elif name == MEAN:
            learner = make_learner("linear", c=1e-100)
        elif name:
            learner = self._learner(name, candidate.history)
        spans = candidate.history
        if spans and isinstance(learner, Recurrent) and name not in self.objects:
            # Its window reaches far back, so means need only fill in between that window's rows.
            spans = tuple(span for span in spans if span <= max(_stride(spans), spans[0]))
        return FUSIONS[candidate.fusion](learner, *candidate.variant, spans=spans)

    def _learner(self, name: str, history: tuple[int, ...]) -> Any:
        scenario = self.scenario
        settings: dict[str, Any] = {}
        kind = "xgboost" if name == LINE_AND_TREES else name
        if kind == "xgboost" and scenario.metric != "rmse":
            settings["loss"] = "absolute"
        if history and name not in self.objects and name in NETWORKS:
            settings |= _WITH_HISTORY
            if issubclass(LEARNERS[name], Recurrent):
                settings |= {"window": _LONG_WINDOW, "stride": _stride(history)}
        if name == LINE_AND_TREES:
            settings["linear"] = True
        settings |= _for(name, scenario.settings) or {}
        return make_learner(self.objects.get(name, kind), scenario.seed, **settings)

    def best(self, entries: list[Candidate]) -> Candidate:
        """Return the simplest that cannot be told from the leader, or a blend that beats it."""
        if len(entries) == 1:
            return entries[0]
        return choose(self.contenders(entries), self.searched)

    def leader(self, entries: list[Candidate]) -> Candidate:
        """Return the one with the least error, on rows that flatter neither it nor its rival."""
        return leader(self.contenders(entries), self.searched)

    def contenders(self, entries: list[Candidate]) -> dict[Candidate, Contender]:
        """Return those that did not fail, or raise the first one's error if all did."""
        self.score(entries)
        measured, contenders = self.bench.validation["measured"].to_numpy(), {}
        for candidate in entries:
            if not (score := self.scores[candidate]).error:
                own = losses(measured, score.predicted, self.scenario.metric)
                contenders[candidate] = Contender(
                    candidate.complexity, own, bool(candidate.tuned_by), bool(candidate.parts)
                )
        if not contenders and (error := self.scores[entries[0]].error):
            raise error
        return contenders

    def score(self, entries: list[Candidate]) -> None:
        """Score those that have no score yet. A blend comes after its parts."""
        total, memo = len({*self.scores, *entries}), self.bench.memo
        for candidate in entries:
            self.progress("Comparing candidates", len(self.scores), total)
            if candidate.parts:
                parts = [self.scores[part] for part in candidate.parts]
                predicted = np.average([part.predicted for part in parts], 0, candidate.variant)
                self.scores[candidate] = Score(predicted, sum(part.seconds for part in parts))
            elif candidate not in self.scores:
                key = joblib.hash((candidate, self.fusion(candidate)))
                self.scores[candidate] = memo[key] = memo.get(key) or self._validate(candidate)
        self.progress("Comparing candidates", total, total)

    def _validate(self, candidate: Candidate) -> Score:
        blocks = [
            (self.bench.training(cohort, fold), fold.held)
            for cohort in self.bench.cohorts
            for fold in cohort.folds
        ]
        started, predicted = perf_counter(), []
        try:
            for training, held in blocks:
                pipeline = self.fit(candidate, training)
                predicted.append(pipeline.predict(training.rows, training.inputs)[held])
            if not np.isfinite(np.concatenate(predicted)).all():
                raise ValueError("some of its predictions are not numbers.")
        except ValueError as error:  # other libraries' regressors raise plain ones
            nothing = np.full(len(self.bench.validation), np.nan)
            return Score(
                nothing, perf_counter() - started, SimdynError(f"{candidate.label}: {error}")
            )
        return Score(np.concatenate(predicted), perf_counter() - started)

    def tuned(self, candidate: Candidate) -> Candidate:
        """Return the candidate as tuned on the largest cohort, if that can be done."""
        section, metric = self.scenario.tuning, self.scenario.metric
        fusion = self.fusion(candidate)
        cohort = max(self.bench.cohorts, key=lambda cohort: len(cohort.held))
        fold, given = cohort.tuning_fold, _for(candidate.model, section.space)
        has_space = candidate.model in (*LEARNERS, LINE_AND_TREES) and candidate.model != "linear"
        if not section.evaluations or len(fold.held) < _ROWS_TO_TUNE or not (given or has_space):
            return candidate
        if given is None and candidate.history and isinstance(fusion.learner, Recurrent):
            given = dict(fusion.learner.space_with_window())
        tuned = candidate._replace(tuned_by=section.method)
        key = joblib.hash((tuned, fusion, section.model_dump(), metric))
        if key not in self.bench.memo:
            examples = self.bench.training(cohort, fold).examples(fusion, cohort.rows.target)
            made = np.ones(len(examples.y) - len(cohort.rows), bool)
            found = tune(
                fusion.learner,
                examples.x,
                examples.y,
                [(np.append(made, fold.known), len(made) + fold.held)],
                space=None if given is None else read_space(given),
                sample_weight=examples.weight,
                segments=examples.segments,
                # A residual can be near zero, where a percentage of it means nothing.
                metric="mae" if (candidate.fusion, metric) == ("residual", "mape") else metric,
                seed=self.scenario.seed,
                progress=self.progress,
                stage=f"Tuning {tuned.label}",
                journal=self.journal,
                **section.model_dump(exclude={"space"}),
            )
            self.bench.memo[key] = found, list(examples.x)
        self.searches[tuned], self._tuned_on[tuned] = self.bench.memo[key]
        return tuned


def _stride(spans: tuple[int, ...]) -> int:
    return -(-max(spans) // _STRIDES_A_SPAN)


def _for(name: str, by_learner: Mapping[str, dict[str, Any]]) -> dict[str, Any] | None:
    return next((value for key, value in by_learner.items() if spelled(key) == name), None)
