"""The comparison: each rival is fitted, one is chosen on validation rows, and all are tested."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from simdyn.errors import SimdynError
from simdyn.progress import Progress
from simdyn.tables import Table
from surrogate import metrics
from surrogate.choice import Contender, Metric, choose, losses
from surrogate.data.screening import without_codes
from surrogate.fitted import Surrogate, Trainer
from surrogate.fitted.candidates import BLEND, Candidate
from surrogate.models import LEARNERS
from surrogate.study.scenario import StudyScenario

MEAN, SIMULATOR, LINE = "Training mean", "Simulator alone", "Linear"
INSIDE = Candidate("", "inside").label
_UNTUNED = {"fusion": ["none"], "history": False, "tuning": {"evaluations": 0}}
_BASELINES: dict[str, dict[str, Any]] = {
    MEAN: {"model": ["mean"], "intervals": {"drift": False}, **_UNTUNED},
    SIMULATOR: {"fusion": ["simulator"]},
    LINE: {"model": ["linear"], **_UNTUNED},
}


@dataclass(frozen=True)
class Rivalry:
    """The fitted rivals by name, their validation errors, the winner, and who was left out."""

    rivals: dict[str, Surrogate]
    errors: pd.Series
    chosen: str
    notes: list[str]


def _entries(scenario: StudyScenario) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each rival's name, its variant's name, and its changes to the scenario."""
    study = scenario.study
    if not study.compare:
        yield from (("", "", {"model": [model]}) for model in scenario.model)
    for rival in study.compare:
        for variant in rival.variants or [""]:
            more = study.variants[variant].keys() if variant else {}
            yield rival.name, variant, rival.keys() | more


def _obstacle(trainer: Trainer, changes: dict[str, Any], scenario: StudyScenario) -> str:
    """Return why a rival cannot take part with this table, if it cannot."""
    if not trainer.simulator and not {"auto", "none"} & set(changes.get("fusion", ["auto"])):
        return "there is no simulator or table of simulated rows"
    # Any other absent column is a mistake in the scenario, and is refused as one.
    optional = changes.get("features", ()) if scenario.study.carbon_log else ()
    absent = [name for name in optional if not trainer.table.find(name)]
    return f"the log lacks {', '.join(absent)}" if absent else ""


def _missed_tuning(fitted: Surrogate) -> bool:
    tunable = fitted.model in LEARNERS and fitted.model != "linear"
    return tunable and bool(fitted.scenario.tuning.evaluations) and not fitted.tuning


def _was_tried_inside(rivals: Collection[Surrogate]) -> bool:
    """Return whether networks inside the model were a candidate, but are no rival yet."""
    tried = (it.candidates.query("fusion == 'inside'")["error"].notna().any() for it in rivals)
    return any(tried) and all(it.fusion != "inside" for it in rivals)


def _full_name(name: str, variant: str, fitted: Surrogate) -> str:
    parts = [name or (f"Auto: {fitted.label}" if "auto" in fitted.scenario.model else fitted.label)]
    if variant:
        parts.append(variant)
    if _missed_tuning(fitted):
        parts.append("not tuned")
    return ", ".join(parts)


def compare(trainer: Trainer, scenario: StudyScenario, progress: Progress) -> Rivalry:
    """Fit the baselines and the rivals to the trainer's rows."""
    baselines = [
        (n, "", keys) for n, keys in _BASELINES.items() if n != SIMULATOR or trainer.simulator
    ]
    entries = [*baselines, *_entries(scenario)]
    rivals: dict[str, Surrogate] = {}
    left_out: dict[str, list[str]] = {}
    for done, (name, variant, changes) in enumerate(entries):
        progress("Fitting the rivals", done, len(entries))
        if obstacle := _obstacle(trainer, changes, scenario):
            left_out.setdefault(obstacle, []).append(variant or name or "a rival")
            continue
        fitted = trainer.fit(**changes)
        name = _full_name(name, variant, fitted)
        rivals[f"{name} ({done + 1})" if name in rivals else name] = fitted
    if _was_tried_inside(rivals.values()):
        rivals[INSIDE] = trainer.fit(fusion=["inside"])
        # A line has no memory, so it would be an unfair stand-in for a learner alone.
        alone = trainer.fit(model=["lstm"], fusion=["none"])
        rivals.setdefault(_full_name("", "", alone), alone)
    progress("Fitting the rivals", len(entries), len(entries))
    notes = [
        f"Left out, as {why}: {'; '.join(dict.fromkeys(who))}." for why, who in left_out.items()
    ]
    if any(map(_missed_tuning, rivals.values())):
        notes.append("Some rivals were not tuned: the last validation block has too few rows.")
    return Rivalry(rivals, *_choose(rivals, scenario.metric), notes)


def _choose(rivals: dict[str, Surrogate], metric: Metric) -> tuple[pd.Series, str]:
    """Return the errors on validation rows that all share and none was tuned on; and who won."""
    held = pd.DataFrame({name: it.validation["predicted"] for name, it in rivals.items()}).dropna()
    if held.empty:
        raise SimdynError(
            "The rivals share no validation row: their features' gaps differ too much."
        )
    rows = rivals[LINE].validation.loc[held.index]
    measured, searched = rows["measured"].to_numpy(), rows["searched"].to_numpy()
    contenders = {}
    for name, it in rivals.items():
        tuned_by = it.scenario.tuning.method if it.tuning else ""
        own = losses(measured, held[name].to_numpy(), metric)
        complexity = Candidate(it.model, it.fusion, tuned_by=tuned_by).complexity
        contenders[name] = Contender(complexity, own, bool(tuned_by), it.fusion == BLEND)
    judged = ~searched if any(it.tuning for it in rivals.values()) else slice(None)
    errors = held[judged].apply(partial(getattr(metrics, metric), measured[judged]))
    return errors, choose(contenders, searched)


def predict_test(fitted: Surrogate, table: Table, test: Table) -> pd.DataFrame:
    """Return the predictions for the test rows that have a measurement, in time order."""
    timed = table.times(repeats=True) is not None
    # Without times a surrogate cannot tell that the test rows follow those that it learned from.
    rows = fitted.predict(test if timed else table, labelled=True).loc[test.index]
    if not timed:
        rows.insert(0, "time", rows.index + 1)
    return rows.dropna(subset=["measured", "prediction"])


def score(
    comparison: Rivalry,
    predictions: dict[str, pd.DataFrame],
    steady: pd.Series | None,
    scenario: StudyScenario,
) -> pd.DataFrame:
    """Return each rival's errors on the test rows that all predict, and on the steady ones."""
    shared = (
        pd.concat({name: rows["prediction"] for name, rows in predictions.items()}, axis=1)
        .assign(measured=without_codes(predictions[comparison.chosen])[0]["measured"])
        .dropna()
        .index
    )
    subsets = {"all": shared} | ({} if steady is None else {"steady": shared[steady[shared]]})
    lines = []
    for subset, places in subsets.items():
        for name, fitted in comparison.rivals.items():
            rows = predictions[name].loc[places]
            lines.append(
                {
                    "model": name,
                    "chosen": name == comparison.chosen,
                    "test rows": subset,
                    f"validation {scenario.metric.upper()}": comparison.errors[name],
                    **metrics.scores(
                        rows["measured"], rows["prediction"], scenario.study.tolerances
                    ),
                    "corrected WAPE %": metrics.wape(rows["measured"], rows["corrected"]),
                    "training s": fitted.seconds,
                }
            )
    return pd.DataFrame(lines)
