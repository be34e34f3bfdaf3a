"""A fitted surrogate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn import Model
from simdyn.binding import time_kind
from simdyn.errors import SimdynError, TableError, did_you_mean
from simdyn.files import StrPath
from simdyn.progress import Progress, silent
from simdyn.results import ResultKind, Results
from simdyn.tables import Table
from surrogate.data.cohorts import SHARED
from surrogate.data.observations import Observations
from surrogate.fitted.advice import Ends, advised
from surrogate.fitted.alarms import Alarm
from surrogate.fitted.explaining import explained
from surrogate.fitted.group_model import Followed, GroupModel
from surrogate.fitted.memory import Memory
from surrogate.fitted.new_rows import NewRows, read_new_rows
from surrogate.fitted.pipeline import SteadyColumns
from surrogate.fitted.signature import Signature
from surrogate.fitted.totals import Outlook, outlook
from surrogate.scenario import FitScenario
from surrogate.simulators import ModelSimulator, Simulator
from surrogate.simulators.inside import Corrected
from surrogate.storage import FORMAT, UNSTORED, load_object, save_object
from surrogate.uncertainty.region import Region

_CONTENT = "pipeline.safetensors"
SURROGATE = ResultKind("surrogate", (_CONTENT,), format=FORMAT, manifest="surrogate.json")
_CORRECTED = ["corrected", "corrected_lower", "corrected_upper"]


@dataclass(eq=False, repr=False)
class Surrogate:
    """A whole pipeline, from a table's columns to predictions, made by `fit` or `load`.

    `model` and `fusion` say what was chosen, and `label` says it in words. `candidates` has each
    candidate's validation error, `tuning` each search's history, and `notes` what to beware of.
    `rows` were learned from in `seconds`, and `sample` has up to 64 of their inputs. `usual` has
    the mean size of their amounts. `memories` has what each unit's later rows depend on, and
    `updated` says whether those hold more than training. `validation`, which is not saved, has the
    held-out predictions; `searched` marks those on which tuning is done.
    """

    scenario: FitScenario
    signature: Signature
    simulator: Simulator | None
    group_models: dict[str, GroupModel]
    usual: dict[str, float]
    sample: pd.DataFrame
    model: str
    fusion: str
    label: str
    rows: int
    seconds: float
    notes: list[str]
    candidates: pd.DataFrame
    tuning: dict[str, pd.DataFrame]
    memories: dict[str, Memory] = field(default_factory=dict)
    updated: bool = False
    validation: pd.DataFrame = field(default_factory=pd.DataFrame, metadata=UNSTORED)

    def __repr__(self) -> str:
        kind = "synthetic" if self.scenario.synthetic else "measured"
        return f'<Surrogate of "{self.target}": {self.label}, from {self.rows:,} {kind} rows>'

    def _repr_html_(self) -> str:
        from html import escape

        table = self.candidates.drop(columns=["model", "fusion", "tuned"]).to_html(index=False)
        return "".join(f"<p>{escape(line)}</p>" for line in [repr(self)[1:-1], *self.notes]) + table

    @property
    def target(self) -> str:
        """The column that is predicted."""
        return self.signature.target

    @property
    def unit(self) -> str | None:
        """The unit of the target, and of the predictions."""
        return self.signature.unit

    @property
    def inputs(self) -> dict[str, str | None]:
        """Every column that a prediction reads, with its unit."""
        return dict(self.signature.inputs)

    @property
    def features(self) -> list[str]:
        """The columns that reach the learner."""
        used = {name for own in self.group_models.values() for name in own.features}
        return [name for name in self.signature.features if name in used]

    @property
    def groups(self) -> list[str]:
        """The units or plants that were learned from."""
        shared = self.group_models[SHARED].pipeline.levels if SHARED in self.group_models else ()
        return sorted({*self.group_models, *shared} - {SHARED})

    @property
    def ranges(self) -> pd.DataFrame:
        """Each input's `low` and `high` in the training rows."""
        lows = pd.DataFrame([own.low for own in self.group_models.values()])
        highs = pd.DataFrame([own.high for own in self.group_models.values()])
        return pd.DataFrame({"low": lows.min(), "high": highs.max()})

    @property
    def settings(self) -> dict[str, Any]:
        """The learner's settings."""
        fusion = self._model_of(None).pipeline.fusion
        return fusion.learner.get_params(deep=False) if fusion and fusion.learner else {}

    @property
    def calibration(self) -> pd.DataFrame:
        """A row for each group and each constant that was fitted, beside the model's own value."""
        rows = []
        for group, own in self.group_models.items():
            if found := own.pipeline.adjustment:
                for name, value in found.constants.items():
                    assert isinstance(self.simulator, ModelSimulator)
                    rows.append(
                        (group, name, self.simulator.model.variables.at[name, "value"], value)
                    )
                levels = ("output scale", 1.0, found.scale), ("output shift", 0.0, found.shift)
                rows += [(group, *level) for level in levels if level[1] != level[2]]
        return pd.DataFrame(rows, columns=["group", "constant", "default", "value"])

    def steps(self, group: str | None = None) -> list[Any]:
        """Return the fitted preparation steps and selector: of a group, or else of the first."""
        return list(self._model_of(group).pipeline.steps)

    def findings(self, group: str | None = None) -> pd.DataFrame:
        """Return what a network learns in each flow alone, the one that explains most first."""
        return self._inside(group)[1].copy()

    def corrected_model(self, group: str | None = None) -> Model:
        """Return a model with networks in its equations: of several, the nearest to their mean."""
        return self._inside(group)[0].model()

    def _inside(self, group: str | None) -> tuple[Corrected, pd.DataFrame]:
        pipeline = self._model_of(group).pipeline
        if pipeline.findings is None:
            raise SimdynError('This surrogate corrects no equation. Fit with fusion="inside".')
        return pipeline.corrected[0], pipeline.findings

    def constants(self, group: str | None = None) -> dict[str, float]:
        """Return the overrides that make the simulator's model the calibrated one."""
        found = self._model_of(group).pipeline.adjustment
        return self.simulator.section.set | found.constants if self.simulator and found else {}

    def starts(self) -> pd.DataFrame:
        """Return a row for each of several runs, with the stocks from which it began."""
        found = self._model_of(None).pipeline.adjustment
        return pd.DataFrame.from_dict(found.starts if found else {}, "index").rename_axis("run")

    def predict(self, data: Any, labelled: bool = False) -> pd.DataFrame:
        """Return a row for each row of a DataFrame or file, in its order.

        `prediction`, `lower`, `upper` and `simulated` are in the target's unit. `outside` marks a
        row unlike all training rows; `note` says how, or why there is no prediction. If the table
        has the target, or after `update`, `corrected` and its interval follow the earlier readings.
        With `labelled`, the rows' `time` and `group` come first, where the table has them.
        """
        new = self.read(data)
        has_target = bool(new.table.find(self.target))
        amounts = ["prediction", "lower", "upper"]
        amounts += ["simulated"] if self.simulator else []
        amounts += ["measured"] if has_target else []
        amounts += _CORRECTED if has_target or self.updated else []
        frames = [
            pd.DataFrame(followed.columns, rows.inputs.index)
            for rows, followed in self._followed(new, correct=has_target or self.updated)
        ]
        result = pd.concat([pd.DataFrame(), *frames])
        result = result.reindex(new.reasons.index, columns=[*amounts, "outside", "note"])
        result[amounts] = result[amounts].mul(self.scales(new), axis=0)
        result["note"] = new.cautions.mask(new.cautions == "", result["note"])
        groups = pd.Series(new.rows.groups, result.index)
        if self.groups:
            unknown = ~groups.isin(self.groups)
            result["outside"] = unknown | result["outside"].eq(True)
            result["note"] = result["note"].mask(unknown, groups + " was not learned from")
        result["note"] = new.reasons.where(new.reasons != "", result["note"]).astype(str)
        if has_target:
            result["measured"] = self.signature.logged(new.table, self.target)
        result.attrs["synthetic"] = self.scenario.synthetic
        return _in_input_order(_labelled(result, new.table) if labelled else result, data)

    def update(self, data: Any) -> Self:
        """Return a surrogate that has also seen these rows, without a refit.

        They carry on its windows, stocks, correction and alarms. Rows that it has seen are skipped.
        """
        new, memories = self.read(data), dict(self.memories)
        if time_kind(new.table) != self.signature.time_kind:
            raise TableError(
                f"{new.table.source}: to carry on from the earlier rows, these need times as in "
                f"training: {self.signature.time_kind}."
            )
        for own, memory, rows, is_next in self.stretches(new):
            if is_next:
                rows = rows.take(np.diff(rows.times, prepend=-np.inf) > 0)
                own.follow(memory, rows, self.signature, self.simulator, correct=True, keep=True)
                memories[rows.groups[0]] = memory
        return replace(self, memories=memories, updated=True)

    def alarms(self, data: Any) -> pd.DataFrame:
        """Return the alarms that a table's rows raise: drifts, and sensors that froze or failed."""
        new = self.read(data)
        raised = [alarm for _, each in self._followed(new, correct=True) for alarm in each.alarms]
        dated = time_kind(new.table) == self.signature.time_kind == "dates"
        alarms = [alarm.on_clock(dated) for alarm in sorted(raised, key=lambda alarm: alarm.time)]
        table = pd.DataFrame(alarms, columns=Alarm._fields).assign(what=list(map(str, alarms)))
        return table if self.groups else table.drop(columns="group")

    def region(self, group: str | None = None) -> Region:
        """Return where the plant was run in training: the inputs' ranges and combinations."""
        return self._model_of(group).region

    def outside(self, values: NDArray, group: str | None = None) -> NDArray:
        """Return which rows of an array over (..., `inputs`) are unlike all training rows."""
        region, names = self._model_of(group).region, list(self.inputs)
        return region.outside(np.asarray(values, float)[..., list(map(names.index, region.names))])

    def explain(self, data: Any, by: Literal["input", "source"] = "input") -> pd.DataFrame:
        """Return the parts of each row's `prediction`, which add up to it.

        By input, `typical` is the prediction with every input at its mean, and each input has its
        share of the difference. By source, they are the `simulator` and what was `learned`. In
        both, `recent level` is what is left of the plant's drift at the end of training.
        """
        return _in_input_order(explained(self, self.read(data), by), data)

    def advise(
        self,
        data: Any,
        free: str | Sequence[str] | Mapping[str, Ends | None],
        *,
        moves: Mapping[str, float] | None = None,
        limits: Mapping["Surrogate", Ends] | None = None,
        maximise: bool = False,
        trust_simulator: bool = False,
        labelled: bool = False,
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """Return for each row the values of the `free` inputs that lower the target most.

        `free` may give each a (low, high), `moves` its largest change, and `limits` a (low, high)
        for other surrogates. Advice stays among the combinations that the plant has run, unless it
        is to `trust_simulator`. A row's `gain` lies from `lower` to `upper`. If that is not clear
        of zero, `move` is false, the inputs stay, and `note` says why.
        """
        result = advised(
            self, data, free, moves or {}, limits or {}, maximise, trust_simulator, progress
        )
        if labelled:
            result = _labelled(result, self.read(data).table)
        return _in_input_order(result, data)

    def total(self, planned: Any) -> pd.Series:
        """Return the sum over planned rows: `prediction`, `lower` and `upper`, which count drift.

        It starts from the level of the last readings. A rate, such as t/h, gives an amount.
        """
        return self.outlook(planned).total

    def outlook(self, planned: Any, so_far: Any = None) -> Outlook:
        """Return the running total of the readings `so_far` and then of the planned rows."""
        return outlook(self, planned, so_far)

    def evaluate(self, inputs: pd.DataFrame, group: str | None = None) -> pd.DataFrame:
        """Return `prediction` and `simulated` for rows of `inputs`, in the training units.

        Each row stands alone: a window is filled with it, stocks have their initial values, and the
        plant is at its mean level.
        """
        for name in self.inputs.keys() - set(inputs.columns):
            raise TableError(f'The inputs lack "{name}".{did_you_mean(name, map(str, inputs))}')
        frame = inputs[list(self.inputs)].astype(float).reset_index(drop=True)
        own, rows = self._model_of(group), Observations.of(frame)
        given = own.pipeline.inputs(rows, self.simulator)
        predicted = own.values(replace(rows, groups=np.full(len(rows), group)), given)
        return pd.DataFrame({"prediction": predicted, "simulated": given.simulated}, inputs.index)

    def simulate(self, data: Any, outputs: str | Sequence[str]) -> pd.DataFrame:
        """Return variables of the calibrated model, in its own units, for each row of a table."""
        if not isinstance(simulator := self.simulator, ModelSimulator):
            raise SimdynError("This surrogate has no system-dynamics model to run.")
        new, frames = self.read(data), [pd.DataFrame()]
        names = [outputs] if isinstance(outputs, str) else outputs
        for own, memory, rows, _ in self.stretches(new):
            adjustment = own.pipeline.adjustment
            assert adjustment
            filled = own.pipeline.prepared(memory.before(rows))[0]
            labels = [label for name in names for label in simulator.model.names(name)]
            if simulator.has_memory:
                values = memory.resumed(filled)(0, simulator, adjustment, filled, labels)
            else:
                values = simulator.variables(adjustment, filled, labels)
            frames.append(values[-len(rows) :])
        return _in_input_order(pd.concat(frames).reindex(new.reasons.index), data)

    def steady(self, data: Any) -> pd.Series:
        """Return which rows of a table pass the steady-state screen: all, if there is none."""
        new = self.read(data)
        steady = pd.Series(True, new.reasons.index, name="steady")
        columns = SteadyColumns.of(new.table, self.scenario)
        for own, _, rows, _ in self.stretches(new):
            if own.steady:
                steady[rows.inputs.index] = columns.mask(own.steady, rows)
        return _in_input_order(steady, data)

    def save(self, folder: StrPath, overwrite: bool = False) -> None:
        """Write the whole pipeline, simulator included, to a folder that `load` opens anywhere."""
        with SURROGATE.writing(folder, overwrite) as results:
            self.write(results)

    def write(self, results: Results) -> None:
        """Fill a folder of results that was opened for a surrogate."""
        save_object(self, results.folder / _CONTENT)
        results.facts.update(target=self.target, unit=self.unit, inputs=self.inputs)
        results.facts.update(method=self.label, synthetic=self.scenario.synthetic)

    def read(self, data: Any) -> NewRows:
        """Return a table's rows, read as the training table was."""
        repeats = not (self.simulator and self.simulator.has_memory)
        binding = self.simulator.binding if self.simulator else None
        new = read_new_rows(data, self.scenario.data, self.signature, binding, self.usual, repeats)
        if not repeats and time_kind(new.table) != self.signature.time_kind:
            raise TableError(
                f"{new.table.source}: the simulator runs through time, so the rows need times "
                f"as in training: {self.signature.time_kind}."
            )
        spellings = {group.lower(): group for group in self.groups}
        if len(self.groups) == 1:
            spellings[SHARED] = self.groups[0]
        elif self.groups and not new.table.group_column:
            new.table.column(str(np.atleast_1d(self.scenario.data.group or "")[0]))
        groups = np.array([spellings.get(g.lower(), g) for g in new.rows.groups], object)
        return new._replace(rows=replace(new.rows, groups=groups))

    def after_training(self, rows: Observations, progress: Progress = silent) -> Self:
        """Return the surrogate with its memories of the training rows, if they have times."""
        memories, drifts = {}, self.scenario.intervals.drift
        groups = rows.by_group() if self.signature.time_kind != "rows" else {}
        for done, (group, places) in enumerate(groups.items()):
            progress("Following the training rows", done, len(groups))
            if own := self.model_for(group):
                memories[group] = own.memory_after(rows.take(places), self.simulator, drifts)
            progress("Following the training rows", done + 1, len(groups))
        return replace(self, memories=memories)

    def model_for(self, group: str) -> GroupModel | None:
        """Return the model that serves a unit's rows, if any does."""
        return self.group_models.get(group) or self.group_models.get(SHARED)

    def stretches(self, new: NewRows) -> Iterator[tuple[GroupModel, Memory, Observations, bool]]:
        """Yield each unit's rows with a memory to use up, and whether they are its next rows.

        Those that are not go back in time, or have no times like the training rows'.
        """
        same_clock = time_kind(new.table) == self.signature.time_kind
        for group, places in new.rows.by_group().items():
            if not (own := self.model_for(group)):
                continue
            rows, memory = new.rows.take(places), self.memories.get(group) or own.new_memory()
            if not same_clock:
                yield own, own.new_memory(), rows, False
                continue
            if self.signature.time_kind == "rows" and np.isfinite(memory.time):
                rows = replace(rows, times=rows.times - rows.times[0] + memory.time + rows.step)
            if (seen := rows.times <= memory.time).any():
                yield own, memory.rewound(own.new_memory(), rows.times[0]), rows.take(seen), False
            if not seen.all():
                yield own, memory.copy(), rows.take(~seen), True

    def _followed(self, new: NewRows, correct: bool) -> Iterator[tuple[Observations, Followed]]:
        for own, memory, rows, _ in self.stretches(new):
            yield rows, own.follow(memory, rows, self.signature, self.simulator, correct, False)

    def scales(self, new: NewRows) -> pd.Series:
        """Return the factor from a usual row's target to each row's own."""
        by_month = self.signature.by_month(new.table, self.target)
        scales = 1 / pd.Series(by_month, new.table.index).loc[new.reasons.index]
        if self.target in self.signature.amounts:
            return scales * new.rows.lengths
        if self.target in self.signature.spread:
            return scales / new.table.operating(self.target).replace(0, 1).loc[scales.index]
        return scales

    def _model_of(self, group: str | None) -> GroupModel:
        if group is None:
            return next(iter(self.group_models.values()))
        if group not in self.groups:
            raise SimdynError(f'There is no group "{group}".{did_you_mean(group, self.groups)}')
        return self.group_models.get(group) or self.group_models[SHARED]


def _labelled(result: pd.DataFrame, table: Table) -> pd.DataFrame:
    for name, column in {"group": table.groups(), "time": table.times(repeats=True)}.items():
        if column is not None:
            result.insert(0, name, column)
    return result


def _in_input_order(result: Any, data: Any) -> Any:
    result = result.sort_index()
    return result.set_axis(data.index[result.index]) if isinstance(data, pd.DataFrame) else result


def load(folder: StrPath) -> Surrogate:
    """Return the surrogate that `Surrogate.save` wrote. Loading runs no code from its files."""
    about, content = Path(folder, SURROGATE.manifest), Path(folder, _CONTENT)
    if not about.is_file():
        inner = Path(folder, "model")
        hint = f" Did you mean {inner}?" if (inner / about.name).is_file() else ""
        raise SimdynError(f"{folder}: this is not a saved surrogate: it has no {about.name}.{hint}")
    SURROGATE.read_manifest(about)
    if isinstance(stored := load_object(content), Surrogate):
        return stored
    from surrogate.fitted.format_1 import surrogate_fields

    try:
        return Surrogate(**surrogate_fields(stored))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SimdynError(
            f"{content}: this does not hold a surrogate ({error!r}). Copy it again, or fit again."
        ) from error
