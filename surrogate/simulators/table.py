"""Any simulator's table of cases, or a training set, as the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn.binding import Binding, bind, time_kind, timing
from simdyn.errors import TableError
from simdyn.results import MANIFEST
from simdyn.tables import Table, read_table
from surrogate.choice import Contender, choose, losses
from surrogate.data.observations import Observations
from surrogate.data.segments import find_segments
from surrogate.models import Learner, make_learner
from surrogate.simulators.base import Adjustment, Simulator
from surrogate.simulators.section import SimulatorSection
from surrogate.splits import run_split
from surrogate.storage import UNSTORED

_FEWEST_CASES = 4
_FEWEST_RUNS_TO_HOLD_OUT = 4
_STRETCH_ROWS = 16
# Not ELM: with fewer cases than units it can win here, then swing between them when refitted.
_EMULATORS = ("linear", "delm", "xgboost")


@dataclass(frozen=True, eq=False)
class TableSimulator(Simulator):
    """The `cases`, in the measured table's units, and an `emulator` for the values between them.

    A saved one keeps only the emulator, which is all that a prediction needs.
    """

    emulator: Learner
    cases: Observations | None = field(default=None, metadata=UNSTORED)

    @classmethod
    def connect(
        cls,
        section: SimulatorSection,
        table: Table,
        target: str,
        features: Sequence[str],
        source: Any,
        seed: int,
    ) -> Self:
        """Return the simulator of a section. A `source` replaces the files of its `table`."""
        assert section.table
        if training_set := as_training_set(section.table.files if source is None else source):
            cases = _cases_of(training_set, section.rows, seed)
            varied = {name: column for name, column in section.inputs.items() if cases.find(name)}
            section = section.model_copy(update={"inputs": varied})
        else:
            cases = read_table(source, section.table)
        output = cases.column(section.output or target)
        inputs, binding = pair_cases(cases, output, table, target, features, section.columns(table))
        values = {
            link.column: link.to_column(cases.numbers(name)) for name, link in binding.links.items()
        }
        rows = _in_runs(cases, pd.DataFrame(values), target)
        if len(rows) < _FEWEST_CASES:
            raise TableError(
                f'{cases.source}: {len(rows)} of its rows have "{output}" and all inputs, and a '
                f"simulator's table needs {_FEWEST_CASES}."
            )
        return cls(section, output, inputs, binding, _emulator_of(rows, seed), rows)

    @property
    def makes_rows(self) -> bool:
        """It does: they are its cases."""
        return True

    def make_rows(self, adjustment: Adjustment, rows: Observations, seed: int) -> Observations:
        """Return the cases. Columns that they lack are drawn from the measured rows."""
        assert self.cases is not None
        drawn = np.random.default_rng(seed).choice(np.flatnonzero(rows.measured), len(self.cases))
        inputs = rows.inputs.iloc[drawn].reset_index(drop=True)
        inputs[self.cases.inputs.columns] = self.cases.inputs.to_numpy()
        return replace(self.cases, inputs=inputs, target=adjustment.applied(self.cases.target))

    def _run(self, adjustment: Adjustment, rows: Observations) -> NDArray:
        inputs = rows.inputs[list(self.inputs.values())]
        values = self.emulator.predict(inputs.fillna(0))
        return np.where(inputs.notna().all(axis=1), values, np.nan)


def pair_cases(
    cases: Table,
    output: str,
    table: Table,
    target: str,
    features: Sequence[str],
    named: dict[str, str],
) -> tuple[dict[str, str], Binding]:
    """Return the measured column for each input of the cases, as `named` or else by its name."""
    inputs = {cases.column(name): table.column(column) for name, column in named.items()}
    for column in features:
        if column not in inputs.values() and (found := cases.find(column)):
            inputs.setdefault(found, column)
    if not inputs:
        raise TableError(
            f"{cases.source}: it has none of the measured table's features. Pair its columns "
            'with them: inputs = {"its column" = "measured column"} under [simulator], or '
            '--pair "its column=measured column" for init.'
        )
    columns = inputs | {output: target}
    return inputs, bind(table, columns, {name: cases.unit(name) for name in columns})


def as_training_set(source: Any) -> Any:
    """Return the training set that `source` is, or is the folder of; or else None."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, str | PathLike) and Path(source).name == MANIFEST:
        source = Path(source).parent
    if isinstance(source, str | PathLike) and Path(source, MANIFEST).is_file():
        from simdyn.experiments import open_training_set

        return open_training_set(source)
    return source if hasattr(source, "facts") and hasattr(source, "runs") else None


def _cases_of(training_set: Any, wanted: int, seed: int) -> Table:
    """Return about so many of a training set's rows, in stretches that learners' windows fit."""
    rows, units = training_set.rows.drop(columns="source"), training_set.facts["units"]
    stretches = np.arange(len(rows)) // _STRETCH_ROWS
    kept = np.random.default_rng(seed).permutation(stretches[-1] + 1) * _STRETCH_ROWS < wanted
    stated = {name: unit for name, unit in units.items() if unit and name in rows.columns[2:]}
    return read_table(rows[kept[stretches]], {"time": "time", "group": "run", "units": stated})


def _in_runs(cases: Table, values: pd.DataFrame, target: str) -> Observations:
    """Return the cases that lack nothing, run by run if they have times or a group."""
    rows, groups = Observations.of(values.drop(columns=target), values[target].to_numpy()), None
    if time_kind(cases) != "rows" or cases.group_column:
        groups = pd.factorize(cases.groups())[0] if cases.group_column else np.zeros(len(cases))
        order = np.argsort(groups, kind="stable")
        rows, groups = rows.take(order), groups[order]
        times = timing(cases, repeats=True)[0][order] if time_kind(cases) != "rows" else None
        # A stretch is numbered on from the last, and a gap of one marks each break.
        places = np.arange(len(rows)) + find_segments(times, groups)
        rows = Observations.of(rows.inputs, rows.target, groups, places)
    return rows.take(rows.measured)


def _emulator_of(cases: Observations, seed: int) -> Learner:
    """Return the learner that is chosen on cases held out of the table, refitted on them all."""
    places = np.arange(len(cases))
    runs = cases.groups if len(np.unique(cases.groups)) >= _FEWEST_RUNS_TO_HOLD_OUT else places
    held, contenders = np.isin(places, run_split(runs, 0, 0.3, seed).validation), {}
    for complexity, name in enumerate(_EMULATORS):
        learner = make_learner(name, seed).fit(cases.inputs, cases.target, ~held)
        errors = losses(cases.target[held], learner.predict(cases.inputs[held]), "rmse")
        contenders[name] = Contender(complexity, errors)
    return make_learner(choose(contenders), seed).fit(cases.inputs, cases.target)
