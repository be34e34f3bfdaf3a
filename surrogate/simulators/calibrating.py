"""Fitting a model to measured rows: its constants, and the stocks from which each run began."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from surrogate.choice import Metric
from surrogate.data.observations import Observations
from surrogate.simulators.base import Adjustment
from surrogate.simulators.descent import Misfit, Noise, Prior, Readings, descend

if TYPE_CHECKING:
    from simdyn.experiments.calibration import CalibrationScenario
    from surrogate.simulators.model import ModelSimulator

# Even under squared errors, a stretch that the model cannot follow must not rule.
_TOLERANCES = {"rmse": 3, "mae": 1, "mape": 1}
_TURNS = 3  # in which the starts and the output's scale settle on each other


def calibrated(simulator: "ModelSimulator", rows: Observations, metric: Metric) -> Adjustment:
    """Return the constants that fit the rows best and, if there are several runs, their starts."""
    found = Adjustment(simulator.largest(rows))
    has_runs = simulator.through_time and len(np.unique(rows.groups[rows.measured])) > 1
    if simulator.section.calibrate:
        found = _best_constants(simulator, found, rows, metric, has_runs)
    found = simulator.scaled(found, rows)
    if not (has_runs and simulator.stocks and simulator.binding.clock.from_first_row):
        return found
    noise = Noise.of((simulator.predict(found, rows) - rows.target)[rows.measured])
    found = found._replace(starts=_own_starts(simulator, found, rows))
    for _ in range(_TURNS if simulator.section.scales_output else 1):
        found = simulator.scaled(refitted(simulator, found, rows, metric, noise), rows)
    return found


def refitted(
    simulator: "ModelSimulator",
    start: Adjustment,
    rows: Observations,
    metric: Metric,
    noise: Noise,
    weights: Sequence[Prior] = (),
) -> Adjustment:
    """Return a start's constants and starts, and any networks' `weights`, as the rows move them."""
    priors = [_constants(simulator, start.constants), *weights]
    shared = [name for prior in priors for name in prior.names]
    fixed = {name: value for name, value in start.constants.items() if name not in shared}
    stocks = simulator.variables(start, rows, simulator.stocks) if start.starts else None
    runs, places = [], {}
    for run in simulator.runs(rows):
        if not run.measured.any():
            continue
        first, levels = sum(len(prior.names) for prior in priors), start.start_of(run)
        if levels:
            priors.append(_stocks(levels, stocks))
            places[run.groups[0]] = slice(first, first + len(levels))
        trajectory, complete = simulator.trajectory(fixed, run, [*shared, *levels])
        unscaled = (np.where(run.measured, run.target, np.nan) - start.shift) / start.scale
        measured = simulator.binding.links[simulator.output].to_model(unscaled)[complete]
        runs.append(
            Readings(trajectory, np.r_[: len(shared), first : first + len(levels)], measured)
        )
    if not (prior := Prior.joined(priors)).names:
        return start
    values = descend(Misfit(runs, noise, _TOLERANCES[metric]), prior).tolist()
    found = list(zip(prior.names, values, strict=True))
    return start._replace(
        constants=start.constants | dict(found[: len(shared)]),
        starts={run: dict(found[own]) for run, own in places.items()},
    )


def moving(stocks: pd.DataFrame) -> pd.DataFrame:
    """Return the stocks that move by more than rounding."""
    return stocks.loc[:, stocks.std() > 1e-9 * stocks.abs().mean()]


def _best_constants(
    simulator: "ModelSimulator",
    start: Adjustment,
    rows: Observations,
    metric: Metric,
    has_runs: bool,
) -> Adjustment:
    """Return the nearest best fit, or the best of all if a constant has no slope to follow.

    A fixed delay's time has none, nor has a threshold.
    """
    own, noise = _constants(simulator, start.constants), Noise(rows.measured.sum())
    if has_runs:
        found = refitted(simulator, start, rows, metric, noise)
    else:
        found = _on_one_run(simulator, start, rows, metric, "local")
    values = [found.constants[name] for name in own.names]
    is_still = np.isclose(values, own.centre, rtol=0, atol=1e-12 * own.spread.diagonal())
    if not (is_still & (own.low < 0) & (own.high > 0)).any():
        return found
    found = _on_one_run(simulator, start, rows, metric, "global")
    return refitted(simulator, found, rows, metric, noise) if has_runs else found


def _on_one_run(
    simulator: "ModelSimulator", start: Adjustment, rows: Observations, metric: Metric, search: str
) -> Adjustment:
    """Return the fit of `simdyn calibrate` to the run that has the most readings."""
    from simdyn.experiments.calibration import fit_constants

    rows = rows.largest_group() if simulator.through_time else rows.take(rows.measured)
    setup, output = simulator.setup(start.constants), simulator.output
    log = simulator.log(setup, rows, **{output: np.where(rows.measured, rows.target, np.nan)})
    found = fit_constants(setup, log, [output], _scenario(simulator, metric, search))
    return Adjustment(start.constants | found.values)


def _scenario(
    simulator: "ModelSimulator", metric: Metric = "mae", search: str = "local"
) -> "CalibrationScenario":
    from simdyn.experiments.calibration import CalibrationScenario
    from simdyn.scenario import load_scenario

    section = simulator.section
    keys = {"model": simulator.model.name, "constants": section.calibrate, "prior": section.prior}
    keys |= {"search": search, "independent": not simulator.through_time}
    keys["loss"] = "squared" if metric == "rmse" else "huber"
    return load_scenario(keys, CalibrationScenario)


def _constants(simulator: "ModelSimulator", values: dict[str, float]) -> Prior:
    """Return the constants to calibrate, and how far they may stray from these values."""
    from simdyn.experiments.calibration import pull_of
    from simdyn.experiments.inputs import factors_of

    setup = simulator.setup({name: values[name] for name in simulator.section.largest})
    factors = factors_of(setup, _scenario(simulator).constants, None)
    starts = [(values.get(f.name, f.base), f.low, f.high) for f in factors]
    own, low, high = np.reshape(starts, (-1, 3)).T
    centre = np.clip(np.where(np.isnan(own), (low + high) / 2, own), low, high)
    spread = (high - low) / np.maximum(pull_of(setup, factors, simulator.section.prior), 0.1)
    return Prior.within([factor.name for factor in factors], centre, spread, low, high)


def _own_starts(
    simulator: "ModelSimulator", found: Adjustment, rows: Observations
) -> dict[str, dict[str, float]]:
    """Return for each measured run the model's first levels, of the stocks that move."""
    stocks = simulator.variables(found, rows, simulator.stocks)
    firsts = moving(stocks).groupby(rows.groups).first()
    return {run: firsts.loc[run].to_dict() for run in pd.unique(rows.groups[rows.measured])}


def _stocks(levels: dict[str, float], stocks: pd.DataFrame) -> Prior:
    """Return how far a run's first levels may stray: as far as the stocks ever move."""
    seen, centre = stocks[list(levels)], np.array(list(levels.values()))
    low = np.where(seen.min() >= 0, np.minimum(centre, 0), -np.inf)
    return Prior.within(list(levels), centre, seen.std().to_numpy(), low, np.inf)
