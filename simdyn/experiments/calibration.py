"""Fitting a model's constants to measured series."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator

from simdyn.binding import BoundRows, Setup, bind_model, matching_columns
from simdyn.binding.replay import Replay
from simdyn.errors import ScenarioError, TableError
from simdyn.experiments.inputs import Bounds, Factor, factors_of
from simdyn.experiments.job import INPUT_KINDS, gaps_note, open_job
from simdyn.experiments.scenario import Columns, JobScenario, Source, by_name
from simdyn.files import StrPath, guarding_inputs
from simdyn.inference.draws import Draws
from simdyn.inference.intervals import constants_table
from simdyn.inference.least_squares import polish, search
from simdyn.inference.likelihood import Likelihood, Loss
from simdyn.inference.noise import NOISES, Noise, NoiseName
from simdyn.inference.posterior import Posterior
from simdyn.inference.problem import Point, Problem
from simdyn.progress import Progress, silent
from simdyn.readers.changes import changes_text
from simdyn.tables import Table, write_table
from simdyn.tape import Floats


class CalibrationScenario(JobScenario):
    """The keys of a calibration."""

    kind: Literal["calibration"] = "calibration"
    constants: Annotated[dict[str, Bounds], by_name(lambda _: {})] = Field(
        default={}, max_length=200
    )
    spread: PositiveFloat | None = None
    measured: Columns | None = None
    independent: bool = False
    search: Literal["global", "local"] = "global"
    loss: Loss = "huber"
    prior: PositiveFloat | dict[str, PositiveFloat] | None = None
    synthetic: bool = False
    draws: int | None = Field(default=None, ge=100, le=1_000_000)
    likelihood: NoiseName | dict[str, NoiseName] | None = None
    correlated: bool = True
    steps: int = Field(default=3_200, ge=20, le=100_000)

    @model_validator(mode="after")
    def _draws_for_a_likelihood(self) -> "CalibrationScenario":
        if self.likelihood and not self.draws:
            raise ValueError(
                "a likelihood is that of the posterior, so ask for draws, such as 4000"
            )
        return self


@dataclass(frozen=True, repr=False)
class Calibration:
    """Constants fitted to measurements, from `calibrate`."""

    _problem: Problem
    _point: Point
    _measured: pd.DataFrame
    _notes: str
    _draws: Draws | None = None

    def __repr__(self) -> str:
        return f"<Calibration: {self.verdict}>"

    def _repr_html_(self) -> str:
        return str(self.table.to_html(index=False))

    @property
    def values(self) -> dict[str, float]:
        """The fitted constants, to give to the model as overrides."""
        values = self._problem.values(self._point.shares).tolist()
        return dict(zip(self._problem.names, values, strict=True))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a constant: start, value, the 95% interval from low to high, unit and a note."""
        return constants_table(self._problem, self._point)

    @property
    def has_draws(self) -> bool:
        """Whether the posterior was sampled."""
        return self._draws is not None

    @cached_property
    def draws(self) -> pd.DataFrame:
        """Draws from the posterior, with a column a constant. They can be a job's inputs."""
        return self._sampled().constants()

    @cached_property
    def posterior(self) -> pd.DataFrame:
        """A row for each constant and the noise: its median, 95% interval and convergence."""
        return self._sampled().summary()

    @property
    def converged(self) -> bool:
        """Whether the chains behind the draws can be trusted."""
        return bool(self.posterior["converged"].all())

    def _sampled(self) -> Draws:
        if self._draws is None:
            raise ScenarioError("This calibration has no posterior. Ask for one with draws=4000.")
        return self._draws

    @cached_property
    def fitted(self) -> pd.DataFrame:
        """A row a measurement: its time or row, output, measured, start and fitted.

        With draws, it also has the 90% bands of the model's value and of a new reading.
        """
        problem = self._problem
        start, fitted = problem.simulate(np.array([problem.start, self._point.shares]))
        outputs, rows = np.nonzero(problem.likelihood.scored)
        place = {"row" if problem.replay.independent else "time": self._measured.index[rows]}
        values = {
            "measured": problem.likelihood.measured,
            "start": start[outputs, rows],
            "fitted": fitted[outputs, rows],
        }
        values |= self._draws.bands() if self._draws else {}
        return pd.DataFrame(place | {"output": self._measured.columns[outputs]} | values)

    @property
    def verdict(self) -> str:
        """The result in plain words."""
        lines = []
        for output, rows in self.fitted.groupby("output", sort=False):
            before, after = ((rows[c] - rows["measured"]).abs().mean() for c in ("start", "fitted"))
            unit = self._problem.replay.setup.units([output])[output]
            lines.append(
                f'On the {len(rows):,} fitted rows of "{output}", the mean absolute error went '
                f"from {before:.4g} to {after:.4g} {unit}".rstrip()
                + "."
            )
        noted = self.table[self.table["note"] != ""]
        lines += [f'"{row.constant}" {row.note}.' for row in noted.itertuples()]
        if noted.empty:
            lines.append("The data narrow every constant.")
        return "\n".join(lines + (self._on_the_draws() if self._draws else [])) + self._notes

    def _on_the_draws(self) -> list[str]:
        summary, rows = self.posterior, self.fitted
        if not self.converged:
            worst = summary.loc[summary["R-hat"].mask(summary["converged"]).idxmax()]
            return [
                f'The chains have not converged: "{worst["name"]}" has an R-hat of '
                f"{worst['R-hat']:.3f} and {worst['effective draws']:,} effective draws. Do not "
                "rely on the draws or the intervals. Raise steps, narrow the bounds, or fix "
                "constants that cannot be told apart."
            ]
        inside = rows["measured"].between(rows["reading low"], rows["reading high"]).mean()
        worth = min(len(self.draws), summary["effective draws"].min())
        lines = [
            f"The chains have converged: the {len(self.draws):,} draws are worth about {worth:,} "
            f"independent ones. The 90% band holds {inside:.0%} of the measurements."
        ]
        table, own = self.table, summary[: len(self.table)]
        free = np.abs(self._point.shares - 0.5) < 0.45  # an interval never reaches a bound
        apart = ~table["value"].between(own["low"], own["high"]) & free
        for name in table["constant"][apart]:
            lines.append(
                f'The best fit of "{name}" lies outside its posterior interval. The errors do not '
                "behave as the likelihood assumes, often because the plant drifts in a way that "
                "the model lacks, so both may be too sure."
            )
        return lines


@guarding_inputs()
def calibrate(
    source: Source,
    output: StrPath | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **keys: Any,
) -> Calibration:
    """Fit `constants` to the `measured` columns of `data`, while its `drivers` drive the model.

    `source` is a model or a scenario, and `keys` are a scenario's keys, which replace its own.
    `data` may be a file, or a DataFrame indexed by dates or by the model's time. With an `output`
    folder, the report and the tables are written there. `draws` samples the posterior too.
    """
    job = open_job(source, CalibrationScenario, keys)
    scenario, setup, table = job.scenario, job.setup, job.table
    if table is None or not scenario.constants:
        raise ScenarioError(
            "A calibration needs measurements and the constants to fit. Give --data and --fit, or "
            "the keys data and constants."
        )
    drivers, measured = _columns(setup, scenario, table)
    binding = bind_model(setup, table, drivers | measured, not scenario.independent)
    log = binding.read(table, setup.times[0], repeats=scenario.independent)
    if scenario.independent:
        log.values.index = table.index
    sampled = ("draws.csv", "posterior.csv") if scenario.draws else ()
    with job.writing(output, overwrite, more_files=sampled) as results:
        result = fit_constants(setup, log, setup.labels(measured), scenario, progress)
        result = replace(result, _notes=result._notes + job.reading_notes())
        for name, rows in result.fitted.groupby("output"):
            if far := binding.far_off(rows["measured"], rows["fitted"]):
                raise setup.refuse(str(name), f"is, even after calibration, {far}")
        if results:
            _write(result, results.folder, setup, scenario.synthetic)
    return result


def fit_constants(
    setup: Setup,
    log: BoundRows,
    outputs: list[str],
    scenario: CalibrationScenario,
    progress: Progress = silent,
) -> Calibration:
    """Fit a scenario's constants to the `outputs` of a log, whose other variables are drivers."""
    factors = factors_of(setup, scenario.constants, scenario.spread)
    drivers = [name for name in log.values if name not in outputs]
    for factor in factors:
        if factor.series is not None or factor.name in drivers or factor.given.values:
            raise setup.refuse(factor.name, "is a series or a switch, so it cannot be fitted.")
    replay = Replay(setup, log, drivers, outputs, scenario.independent)
    measured = log.values.loc[replay.complete, outputs]
    for name, count in measured.count().items():
        if not count:
            raise TableError(f'No row holds both a measurement of "{name}" and all drivers.')
    problem = Problem(
        replay,
        Likelihood(measured.to_numpy().T, scenario.loss),
        {factor.name: (factor.base, factor.low, factor.high) for factor in factors},
        pull_of(setup, factors, scenario.prior),
    )
    if scenario.search == "global":
        point = search(problem, scenario.seed, progress)
    else:
        point = polish(problem, problem.start)
    notes = gaps_note(log.values, "What they lack is not scored.")
    if (step := replay.setup.time_step) != setup.time_step:
        notes += f"\nThe rows are closer than the model's steps, so TIME STEP was {step:.6g}."
    draws = None
    if scenario.draws:
        posterior = Posterior(problem, _noises(setup, scenario, measured), scenario.correlated)
        draws = Draws.of(posterior, point, scenario.draws, scenario.steps, scenario.seed, progress)
    return Calibration(problem, point, measured, notes, draws)


def _noises(setup: Setup, scenario: CalibrationScenario, measured: pd.DataFrame) -> list[Noise]:
    given, usual = scenario.likelihood, "normal" if scenario.loss == "squared" else "robust"
    kinds: dict[str, str] = dict.fromkeys(measured, given if isinstance(given, str) else usual)
    for name, own in given.items() if isinstance(given, dict) else ():
        for label in setup.model.names(name):
            if label not in kinds:
                raise setup.refuse(label, "has a likelihood, but is not measured.")
            kinds[label] = own
    places = np.arange(len(measured)) if scenario.independent else measured.index
    noises = []
    for label, kind in kinds.items():
        values = measured[label].set_axis(places).dropna()
        if kind == "count" and len(odd := values[(values < 0) | (values.round(6) % 1 != 0)]):
            cause = f"is measured as {odd.iloc[0]:g}, which is no count. Take another likelihood."
            raise setup.refuse(label, cause)
        noises.append(NOISES[kind](values.to_numpy(), values.index.to_numpy(float)))
    return noises


def _columns(
    setup: Setup, scenario: CalibrationScenario, table: Table
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the column for each driver, and for each measured variable."""
    drivers, measured = scenario.drivers, scenario.measured
    if drivers is None:
        drivers = matching_columns(setup, table, INPUT_KINDS)
    if measured is None:
        computed = matching_columns(setup, table, ("auxiliary", "stock"))
        measured = {k: v for k, v in computed.items() if k not in setup.labels(drivers)}
    if not measured:
        raise TableError(
            "No column of the data bears the name of a variable that the model computes. Match "
            'them with --measured "VARIABLE=COLUMN", or under [measured].'
        )
    if both := set(setup.labels(drivers)) & set(setup.labels(measured)):
        raise setup.refuse(min(both), "cannot be both a driver and a measurement to fit.")
    return drivers, measured


def pull_of(setup: Setup, factors: list[Factor], prior: float | dict[str, float] | None) -> Floats:
    """Return each constant's range over its prior deviation, which is 0 without a prior."""
    if not isinstance(prior, dict):
        return np.full(len(factors), 1 / prior if prior else 0.0)
    spreads = {label: sd for name, sd in prior.items() for label in setup.model.names(name)}
    if strays := spreads.keys() - {factor.name for factor in factors}:
        raise setup.refuse(min(strays), "has a prior, but is not among the constants to fit.")
    return np.array([(f.high - f.low) / spreads.get(f.name, np.inf) for f in factors])


def _write(result: Calibration, folder: Path, setup: Setup, synthetic: bool) -> None:
    from simdyn.report.calibration import calibration_page

    write_table(result.table, folder / "constants.csv")
    write_table(result.fitted, folder / "fitted.csv")
    (folder / "calibrated.cin").write_text(changes_text(result.values), encoding="utf-8")
    units = setup.units(result.fitted["output"].unique())
    sampled = (result.posterior, result.draws) if result.has_draws else None
    if sampled:
        write_table(result.posterior, folder / "posterior.csv")
        write_table(result.draws, folder / "draws.csv")
    tables = result.table, result.fitted
    page = calibration_page(setup.model.name, result.verdict, *tables, units, sampled)
    page.synthetic = synthetic
    page.write(folder / "report.html")
