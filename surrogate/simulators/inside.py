"""Training networks inside a model's equations, together with its constants."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from simdyn import Model
from simdyn.errors import ScenarioError
from simdyn.progress import Progress
from surrogate.choice import Metric
from surrogate.data.observations import Observations
from surrogate.simulators.base import Adjustment
from surrogate.simulators.calibrating import refitted
from surrogate.simulators.descent import Noise
from surrogate.simulators.flows import Anatomy
from surrogate.simulators.model import ModelSimulator
from surrogate.simulators.networks import Networks, free_mark, plain_name, reference

_SHARED_GAIN = 0.8  # a flow's own arguments explain it, unless others leave under this of its error
_WORTH_NAMING, _CLEAR_LEAD = 0.2, 1.25
_CURVE_POINTS, _CURVES = 12, 3
# In rows times variables. A smaller job affords more models, and needs them more.
_WORK_FOR_FOUR, _MOST_MEMBERS = 6_000_000, 24
_ROWS_TO_START_A_RUN = 2000  # which take as long as setting one up


class Corrected(NamedTuple):
    """A model with networks in it, and the numbers that training gave it."""

    simulator: ModelSimulator
    adjustment: Adjustment

    def model(self) -> Model:
        """Return the model with those numbers written into its equations.

        A scaled output gets a variable of its own, since scaling a flow would break a balance.
        """
        simulator, found = self
        model, link, scaled = simulator.model, simulator.binding.links[simulator.output], {}
        if (found.scale, found.shift) != (1, 0):
            name = f"{plain_name(simulator.output)} scaled"
            shift = float(link.to_model(found.applied(link.to_column(0.0))))
            text = f"{found.scale} * {reference(simulator.output)} + ({shift})"
            scaled[name + free_mark(model, [name])] = text
        return model.replace(simulator.section.set | found.constants, add=scaled)


class Wiring(NamedTuple):
    """Some networks, and simulators with them in the model: to train, and to predict with."""

    networks: Networks
    unfading: ModelSimulator
    fading: ModelSimulator


class Wirings:
    """A simulator's `flows`, and the ways to wire their networks. The rows show what moves.

    The `plain` ones read what the model has. In `turns`, every other one recalls the past.
    """

    def __init__(self, simulator: ModelSimulator, rows: Observations) -> None:
        self.simulator = simulator
        anatomy = Anatomy(simulator.model, simulator.output, simulator.inputs)
        run = simulator.variables(Adjustment(simulator.largest(rows)), rows, anatomy.variables)
        self.flows = anatomy.flows(run, simulator.section.flows)
        if not self.flows:
            raise ScenarioError(
                f'no flow leads to "{simulator.output}". Name the variables to correct as flows '
                "under [simulator]."
            )
        self.turns = self.plain = [self._wiring(Networks.own(self.flows))]
        if shared := anatomy.shared(run, self.flows):
            self.plain.append(self._wiring(Networks.shared(self.flows, shared)))
        if simulator.through_time and (drivers := [n for n in shared if n in simulator.inputs]):
            step = float(max(simulator.binding.length, simulator.setup({}).time_step))
            recalling = self._wiring(Networks.shared(self.flows, shared, drivers, step))
            self.turns = [each for plain in self.plain for each in (plain, recalling)]

    def _wiring(self, networks: Networks) -> Wiring:
        networks = networks.apart_from(model := self.simulator.model)
        models = (networks.put_into(model, self.flows, fade) for fade in (False, True))
        return Wiring(networks, *(replace(self.simulator, model=own) for own in models))


class InsideTrainer:
    """Trains corrections on the measured `rows`, from a calibrated `start`."""

    def __init__(
        self, wirings: Wirings, rows: Observations, start: Adjustment, metric: Metric, seed: int
    ) -> None:
        self._wirings, self._rows, self._start = wirings, rows, start
        self._metric, self._seed = metric, seed
        self._errors = self._errors_of(Corrected(wirings.simulator, start))
        self._noise = Noise.of(self._errors)

    def ensemble(self, progress: Progress, is_final: bool) -> tuple[list[Corrected], NDArray]:
        """Return models from different starts and wirings, and the middle of their values.

        The nearest to that comes first. Unless they are final, a third as many do: those judge a
        fold on the side of caution.
        """
        rows, turns = self._rows, self._wirings.turns
        length = len(rows) + _ROWS_TO_START_A_RUN * (len(rows.by_group()) - 1)
        work = length * len(self._wirings.simulator.model.variables)
        size = int(np.clip(4 * round(np.sqrt(_WORK_FOR_FOUR / work)), 2, _MOST_MEMBERS))
        size = size if is_final else max(size // 3, 2)
        members, values = [], np.empty((size, len(rows)))
        for number in range(size):
            progress("Training networks inside the model", number, size)
            members.append(member := self.trained(turns[number % len(turns)], number))
            values[number] = member.simulator.predict(member.adjustment, rows)
        progress("Training networks inside the model", size, size)
        distances = ((values - middle(values))[:, rows.measured] ** 2).sum(axis=1)
        return [members[place] for place in distances.argsort()], middle(values)

    def findings(self, progress: Progress) -> pd.DataFrame:
        """Return what a network learns in each flow when no other has one, the most useful first.

        `explained` is the share of the calibrated model's squared error that it removes. Each row
        has its mean `factor` around one `value` of an `argument`.
        """
        flows, plain, found = self._wirings.flows, self._wirings.plain, []
        for done, flow in enumerate(flows):
            progress("Trying each equation alone", done, len(flows))
            trials = [self.trained(wiring, n, flow.name) for n, wiring in enumerate(plain)]
            left = [np.mean(self._errors_of(trial) ** 2) for trial in trials]
            turn = int(left[-1] < _SHARED_GAIN * left[0])
            layer = plain[turn].networks.layer_of(flow.name)
            run = self._seen(trials[turn], [factor := layer.factor(flow.name), *layer.arguments])
            explained = max(1 - left[turn] / max(np.mean(self._errors**2), 1e-300), 0)
            curves = _curves(run[layer.arguments], run[factor])
            found.append(curves.assign(flow=flow.name, explained=explained))
        progress("Trying each equation alone", len(flows), len(flows))
        table = pd.concat(found).sort_values("explained", ascending=False, kind="stable")
        return table[["flow", "explained", "argument", "value", "factor"]].reset_index(drop=True)

    def trained(self, wiring: Wiring, member: int, only: str | None = None) -> Corrected:
        """Return one model, from the start with this number. `only` is one flow to correct."""
        (networks, simulator, fading), start = wiring, self._start
        rng = np.random.default_rng([self._seed, member])
        spans = networks.spans_prior(self._rows.largest_group().measured.sum(), rng)
        drawn = start.constants | dict(zip(spans.names, spans.centre.tolist(), strict=True))
        seen = self._seen(Corrected(simulator, start._replace(constants=drawn)), networks.arguments)
        priors = [networks.prior(seen, rng, only), spans]
        found = refitted(simulator, start, self._rows, self._metric, self._noise, priors)
        edges = networks.edges(self._seen(Corrected(simulator, found), networks.arguments))
        return Corrected(fading, found._replace(constants=found.constants | edges))

    def _seen(self, model: Corrected, labels: list[str]) -> pd.DataFrame:
        """Return some variables in the rows that have a measurement."""
        simulator, found = model
        run = simulator.variables(found, self._rows, [simulator.output, *labels])
        return run[self._rows.measured]

    def _errors_of(self, model: Corrected) -> NDArray:
        predicted = model.simulator.predict(model.adjustment, self._rows)
        return (predicted - self._rows.target)[self._rows.measured]


def middle(values: ArrayLike) -> NDArray:
    """Return the mean of the middle half of some models' values, which no stray one can move."""
    ordered = np.sort(values, axis=0)
    strays = len(ordered) // 4
    return ordered[strays : len(ordered) - strays].mean(axis=0)


def describe_findings(findings: pd.DataFrame) -> str:
    """Return in words which equation the findings point to."""
    shares = findings.groupby("flow", sort=False)["explained"].first()
    if shares.iloc[0] < _WORTH_NAMING:
        return "None of the model's flows explains much of its error by itself."
    # Compare what is left: 99% against 90% is a clear lead, and 59% against 50% is none.
    alike = shares[1 - shares <= _CLEAR_LEAD * (1 - shares.iloc[0])]
    text = (
        f'Look first at the equation of "{shares.index[0]}": correcting it alone removes '
        f"{shares.iloc[0]:.0%} of the model's squared error on the training rows."
    )
    rivals = ", ".join(f'"{name}" ({share:.0%})' for name, share in alike.iloc[1:].items())
    return f"{text} The data cannot tell it from {rivals}." if rivals else text


def _curves(arguments: pd.DataFrame, factor: pd.Series) -> pd.DataFrame:
    """Return the mean factor along each of the arguments with which it moves the most."""
    curves = []
    for name, values in arguments.items():
        bins = np.ceil(values.rank(pct=True) * _CURVE_POINTS)
        means = pd.DataFrame({"value": values, "factor": factor}).groupby(bins).mean()
        curves.append(means.assign(argument=name))
    curves.sort(key=lambda curve: -curve["factor"].std(ddof=0))
    level = pd.DataFrame({"value": [np.nan], "factor": factor.mean(), "argument": ""})
    return pd.concat(curves[:_CURVES] or [level])
