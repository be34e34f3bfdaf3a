"""Validating a surrogate, or a table of predictions that another tool made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simdyn.errors import SimdynError, TableError
from simdyn.files import StrPath
from simdyn.scenario import load_scenario
from simdyn.tables import Table, read_table
from surrogate.fitted import Surrogate, Trainer, load
from surrogate.scenario import scenario_with
from surrogate.simulators import ModelSimulator
from surrogate.study.inputs import files_of, gather
from surrogate.study.scenario import StudyScenario
from surrogate.validation.checks import Limits
from surrogate.validation.physical import Validation, run_checks
from surrogate.validation.responses import Probe

# The bundled models give a true ceiling only where the coal is weighed and analysed.
_FUEL, _CEILING = {"coal burned", "carbon content"}, "CO2 at full oxidation"
_USUAL_NAMES = {
    "prediction": ("prediction", "predicted"),
    "measured": ("measured", "actual", "observed"),
    "simulated": ("simulated", "simulation"),
}
_ROWS_EXPLAINED = 500
_NO_INPUTS = ("lower", "upper", "corrected", "corrected_lower", "corrected_upper", "outside")


def validate(
    subject: Any,
    data: Any = None,
    *,
    scenario: StrPath | Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    inputs: Sequence[str] = (),
    **limits: Any,
) -> Validation:
    """Check a surrogate or its saved folder on `data`, or check a table of predictions.

    Without `data`, a surrogate is checked against its simulator alone. For a table, `columns`
    names its "prediction", "measured" and "simulated", and `inputs` the others to examine; the
    `scenario`'s simulator runs on it if it has no simulated values. `limits` replace the keys of
    the scenario's `[study.checks]`.
    """
    given = load_scenario(scenario, StudyScenario).study.checks if scenario else Limits()
    changes = {key: value for key, value in limits.items() if value is not None}
    checked = load_scenario(given.model_dump() | changes, Limits)
    if isinstance(subject, str | PathLike) and Path(subject).is_dir():
        subject = load(subject)
    if not isinstance(subject, Surrogate):
        if data is not None:
            raise SimdynError("--data goes with a saved surrogate. A table holds its own readings.")
        return _check_table(subject, scenario, columns or {}, inputs, checked)
    if columns or inputs:
        raise SimdynError("A surrogate knows its own columns. Name columns only for a table.")
    if data is None:
        if not subject.simulator or subject.fusion == "simulator":
            raise SimdynError(
                "This surrogate has no separate simulator to compare it with. Give --data."
            )
        rows = subject.evaluate(subject.sample).assign(time=subject.sample.index + 1)
        return check_surrogate(subject, None, rows, checked)
    source = data if isinstance(data, pd.DataFrame) else files_of(data)
    table = subject.read(source).table
    rows = subject.predict(table, labelled=True).loc[table.index]
    if "time" not in rows:
        rows["time"] = rows.index + 1
    if rows["prediction"].isna().all():
        raise TableError(f"No row can be predicted: {rows['note'].iloc[0]}.")
    return check_surrogate(subject, table, rows, checked)


def check_surrogate(
    fitted: Surrogate, table: Table | None, rows: pd.DataFrame, limits: Limits
) -> Validation:
    """Check a surrogate, given its predictions for rows of the table."""
    if limits.low is None:
        limits = limits.model_copy(update={"low": fitted.scenario.minimum})
    inputs: Probe | pd.DataFrame | str = "There are no rows to read the effects from."
    if table is not None:
        rows = rows.assign(ceiling=_ceiling(fitted, table, limits.ceiling, fitted.unit))
        inputs = pd.DataFrame({name: table.numbers(name) for name in fitted.features}, rows.index)
    if fitted.fusion == "simulator":
        inputs = "This model is the simulator itself."
    elif fitted.simulator and fitted.simulator.makes_rows and not fitted.simulator.has_memory:
        # A probe takes each row alone, which would leave stocks no time to answer.
        inputs = _probe(fitted)
    checked = run_checks(
        rows, inputs, limits, fitted.target, fitted.unit, fitted.scenario.synthetic
    )
    if table is None:
        return checked
    first = table.take(np.arange(min(len(table), _ROWS_EXPLAINED)))
    parts = fitted.explain(first).filter(list(fitted.inputs)).dropna()
    values = pd.DataFrame({name: first.numbers(name, fitted.inputs[name]) for name in parts})
    return replace(checked, alarms=fitted.alarms(table), parts=parts, inputs=values)


def _probe(fitted: Surrogate) -> Probe | str:
    """Return the probe of the simulator's inputs that varied; of several groups, the first's."""
    simulator, own = fitted.simulator, next(iter(fitted.group_models.values()))
    assert simulator
    ranges = pd.DataFrame({"low": own.low, "high": own.high})
    sample = fitted.sample.fillna(fitted.sample.median()).clip(own.low, own.high)
    ranges = ranges.assign(least=np.where(ranges["low"] < 0, -np.inf, 0), most=np.inf)
    if isinstance(simulator, ModelSimulator):
        # A scenario that says how far to vary an input overrules the model's range.
        for variable in simulator.inputs.keys() - simulator.section.vary.keys():
            known = pd.Series(simulator.limits(variable), ["least", "most"]).dropna()
            ranges.loc[simulator.inputs[variable], known.index] = known
    ranges = ranges[ranges.index.isin(simulator.inputs.values()) & (ranges["low"] < ranges["high"])]
    if ranges.empty:
        return "No input of the simulator varies."
    return Probe(fitted.evaluate, sample, ranges)


def _ceiling(
    fitted: Surrogate | None, table: Table, name: str | None, unit: str | None
) -> pd.Series | float:
    """Return the CO2 if all carbon burned, from the column or model variable of that name."""
    simulator = fitted.simulator if fitted else None
    if name and (table.find(name) or not isinstance(simulator, ModelSimulator)):
        return table.numbers(name, unit)
    if not (fitted and isinstance(simulator, ModelSimulator)):
        return np.nan
    weighed = simulator.inputs.keys() >= _FUEL and _CEILING in simulator.model.variables.index
    if not (name or weighed):
        return np.nan
    link, rows = simulator.binding.links[simulator.output], fitted.read(table).rows
    ceiling = link.to_column(fitted.simulate(table, [name or _CEILING]).iloc[:, 0])
    return ceiling * (pd.Series(rows.lengths, rows.inputs.index) if link.is_amount else 1)


def _check_table(
    source: Any, scenario: Any, named: Mapping[str, str], inputs: Sequence[str], limits: Limits
) -> Validation:
    for role in named.keys() - _USUAL_NAMES.keys():
        raise SimdynError(f'"{role}" is not one of the columns {", ".join(_USUAL_NAMES)}.')
    predicted = named.get("prediction", "prediction")
    settings, table = None, None
    if scenario:
        settings, table, *_ = gather(scenario, source, predicted)
    table = table or read_table(source)
    usual = {role: table.find(*names) for role, names in _USUAL_NAMES.items()}
    if scenario and not usual["measured"]:
        usual["measured"] = table.find(load_scenario(scenario, StudyScenario).target)
    found = {role: name for role, name in (usual | dict(named)).items() if name}
    if "prediction" not in found:
        raise TableError(f"{table.source}: name its column of predictions, with --prediction.")
    found = {role: table.column(name) for role, name in found.items()}
    unit = table.unit(found.get("measured", found["prediction"])) or table.unit(found["prediction"])
    rows = pd.DataFrame({role: table.numbers(name, unit) for role, name in found.items()})
    if rows["prediction"].isna().all():
        raise TableError(f'{table.source}: "{found["prediction"]}" is empty.')
    fitted = None
    if settings and settings.simulator and "simulated" not in rows:
        fitted = _simulator_for(table, settings, found)
        rows["simulated"] = fitted.predict(table)["simulated"]
        inputs = inputs or list(fitted.inputs)
    if len(rows.columns) == 1:
        raise TableError(
            f"{table.source}: there is nothing to compare with. Name a column with --measured or "
            "--simulated, or a --scenario that has a simulator."
        )
    others = {*found.values(), *map(table.find, filter(None, [*_NO_INPUTS, limits.ceiling]))}
    inputs = inputs or [name for name in table.numeric_columns() if name not in others]
    times = table.times(repeats=True)
    rows = rows.assign(
        time=table.index + 1 if times is None else times,
        ceiling=_ceiling(fitted, table, limits.ceiling, unit),
        group=table.groups(),
    )
    frame = pd.DataFrame({table.column(name): table.numbers(name) for name in inputs}, table.index)
    synthetic = table.find("data") is not None and (table.text("data") == "synthetic").all()
    return run_checks(rows, frame, limits, "Value", unit, bool(synthetic))


def _simulator_for(table: Table, scenario: StudyScenario, found: Mapping[str, str]) -> Surrogate:
    """Return the scenario's simulator: fitted to the table's readings, or as it is without any."""
    assert scenario.simulator
    raw = {} if "measured" in found else {"calibrate": (), "scale": False}
    output = scenario.simulator.output or scenario.target
    settings = scenario_with(
        scenario,
        target=found.get("measured", found["prediction"]),
        exclude=[*scenario.exclude, *found.values()],
        simulator={"output": output, **raw},
    )
    return Trainer(table, settings).fit(fusion="simulator")
