"""Small networks that multiply a model's flows, as equations in the model's own language."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from simdyn import Model
from simdyn.equations import name_key, split_label
from simdyn.readers.editing import is_vensim, quoted
from surrogate.simulators.descent import Prior
from surrogate.simulators.flows import Flow

_OWN_UNITS, _SHARED_UNITS = 3, 6
_NO_EDGE = 1e30
_LONGEST_SPAN = 0.05  # of a run; a longer mean is a mere clock, which would pass for a cause
# How far a weight may stray beforehand, where arguments are standardised.
_HIDDEN_SPREAD, _OUTPUT_SPREAD = 0.5, 0.1
_STEEPNESS = 2  # of a unit at the start, so that each bends in its own part of the range


class Recollection(NamedTuple):
    """The `name` of a driver's excess over its fading mean, and of the `weight` for that span."""

    driver: str
    name: str
    weight: str


class Layer(NamedTuple):
    """Hidden units that read some variables, and from which the `flows` get their factors.

    They also read how far each `recalled` driver lies above two means of its own past. The spans of
    those are trained too, and exceed the `step`. Each new name ends in `mark`, which keeps it apart
    from the model's own.
    """

    name: str
    reads: list[str]
    units: int
    flows: list[str]
    recalled: tuple[str, ...] = ()
    step: float = 0.0
    mark: str = ""

    @property
    def recollections(self) -> list[Recollection]:
        """The short one of each recalled driver, then the long ones."""
        return [
            Recollection(
                driver,
                self.named(driver, f"above {length} mean"),
                self.named(driver, f"{length} mean weight"),
            )
            for length in ("short", "long")
            for driver in self.recalled
        ]

    @property
    def arguments(self) -> list[str]:
        """All that the units read."""
        return [*self.reads, *(each.name for each in self.recollections)]

    def named(self, label: str, role: str) -> str:
        """Return the name of a new variable that has this role for a variable, or for the layer."""
        return f"{plain_name(label)} {role}{self.mark}"

    @property
    def hidden(self) -> list[list[str]]:
        """For each unit, the names of its bias and of a weight for each argument."""
        return [
            [self.named(self.name, f"weight {unit} {n}") for n in range(len(self.arguments) + 1)]
            for unit in range(1, self.units + 1)
        ]

    def output(self, flow: str) -> list[str]:
        """Return the names of a flow's bias and of its weight for each unit."""
        return [self.named(flow, f"output weight {unit}") for unit in range(self.units + 1)]

    def edges(self, argument: str) -> tuple[str, str]:
        """Return the names of the ends of an argument's measured range."""
        return self.named(argument, "least seen"), self.named(argument, "most seen")

    def held(self, argument: str) -> str:
        """Return the name of an argument as it is held within that range."""
        return self.named(argument, "within range")

    @property
    def reach(self) -> str:
        """The name of what is left of the corrections beyond the range."""
        return self.named(self.name, "reach")

    def factor(self, flow: str) -> str:
        """Return the name of a flow's correction."""
        return self.named(flow, "correction")

    def uncorrected(self, flow: str) -> str:
        """Return the name that a flow's own equation gets."""
        return self.named(flow, "uncorrected")


@dataclass(frozen=True)
class Networks:
    """One wiring of the corrections, as its `layers`."""

    layers: list[Layer]

    @classmethod
    def own(cls, flows: Sequence[Flow]) -> Self:
        """Return a network for each flow, which reads what the flow's equation reads."""
        return cls(
            [
                Layer(
                    flow.name,
                    flow.arguments,
                    _OWN_UNITS * bool(flow.arguments),
                    [flow.name],
                )
                for flow in flows
            ]
        )

    @classmethod
    def shared(
        cls, flows: Sequence[Flow], reads: list[str], recalled: Sequence[str] = (), step: float = 0
    ) -> Self:
        """Return one network for all flows, which can find a cause that an equation leaves out."""
        names = [flow.name for flow in flows]
        layer = Layer("shared network", reads, _SHARED_UNITS, names, tuple(recalled), step)
        return cls([layer])

    def apart_from(self, model: Model) -> Self:
        """Return the networks under names that the model does not use."""
        names = [*self.weights, *self.spans]
        for layer in self.layers:
            names += [*_layer_equations(layer, model), *map(layer.uncorrected, layer.flows)]
        mark = free_mark(model, names)
        return type(self)([layer._replace(mark=mark) for layer in self.layers])

    def layer_of(self, flow: str) -> Layer:
        """Return the layer that corrects a flow."""
        return next(layer for layer in self.layers if flow in layer.flows)

    @property
    def arguments(self) -> list[str]:
        """All that the networks read."""
        return list(dict.fromkeys(name for layer in self.layers for name in layer.arguments))

    @property
    def spans(self) -> list[str]:
        """The names of the weights that set the recollections' spans."""
        return [each.weight for layer in self.layers for each in layer.recollections]

    @property
    def weights(self) -> list[str]:
        """The names of all weights, layer by layer."""
        groups = (
            g for layer in self.layers for g in (*layer.hidden, *map(layer.output, layer.flows))
        )
        return [name for group in groups for name in group]

    def prior(self, run: pd.DataFrame, rng: np.random.Generator, only: str | None = None) -> Prior:
        """Return weights that correct nothing, and how they may stray, given a run's values.

        If `only` one flow is named, the others stay as they are.
        """
        centres, spreads = [], []
        for layer in self.layers:
            mean, deviation = run[layer.arguments].mean(), run[layer.arguments].std(ddof=0)
            gains = 1 / np.where(deviation > 0, deviation, np.inf)
            unscaling = np.diag(np.r_[1, gains])
            unscaling[0, 1:] = -mean * gains
            sizes = np.r_[1, np.full(len(gains), max(len(gains), 1) ** -0.5)]
            for _ in range(layer.units):
                centres.append(unscaling @ rng.normal(0, _STEEPNESS * sizes))
                spreads.append(unscaling * _HIDDEN_SPREAD)
            for flow in layer.flows:
                centres.append(np.zeros(layer.units + 1))
                spreads.append(
                    np.eye(layer.units + 1) * (_OUTPUT_SPREAD if only in (None, flow) else 0)
                )
        unbounded = np.full(len(self.weights), np.inf)
        centre, spread = np.concatenate(centres), block_diag(*spreads)
        return Prior(self.weights, centre, spread, -unbounded, unbounded)

    def spans_prior(self, rows: int, rng: np.random.Generator) -> Prior:
        """Return spans drawn from a row up to a small part of a run of so many rows."""
        count, longest = len(self.spans), np.log(max(rows * _LONGEST_SPAN, 2))
        is_long = np.arange(count) >= count / 2
        centre = (is_long + rng.random(count)) * longest / 2
        return Prior.within(self.spans, centre, np.ones(count), -np.inf, np.inf)

    def edges(self, run: pd.DataFrame) -> dict[str, float]:
        """Return the constants with which the corrections fade beyond a run's values."""
        edges: dict[str, float] = {}
        for layer in self.layers:
            for name in layer.arguments:
                low, high = float(run[name].min()), float(run[name].max())
                if low < high:
                    edges |= zip(layer.edges(name), (low, high), strict=True)
        return edges

    def put_into(self, model: Model, flows: Sequence[Flow], fade: bool = True) -> Model:
        """Return the model with the networks in it. It runs as before until weights are set.

        Training never leaves the measured range, so it is quicker with networks that do not `fade`.
        """
        new: dict[str, str | float] = dict.fromkeys([*self.weights, *self.spans], 0.0)
        for layer in self.layers:
            new |= _layer_equations(layer, model, fade)
        step = "TIME STEP" if is_vensim(model.definition) else "DT"
        for flow in flows:
            layer = self.layer_of(flow.name)
            for subscripts, text in flow.equations.items():
                plain = f"{quoted(layer.uncorrected(flow.name))}{subscripts}"
                corrected = f"{plain} * {quoted(layer.factor(flow.name))}"
                for stock in flow.drains:
                    corrected = f"MIN({corrected}, MAX({plain}, {quoted(stock)} / {step}))"
                new |= {plain: text, f"{quoted(flow.name)}{subscripts}": corrected}
        return model.replace(new)


def free_mark(model: Model, names: Collection[str]) -> str:
    """Return the first ending of "", " v2", " v3"... with which the model has none of the names."""
    taken = {name_key(equation.name) for equation in model.definition.equations}
    marks = itertools.chain([""], (f" v{number}" for number in itertools.count(2)))
    return next(mark for mark in marks if taken.isdisjoint(name_key(n + mark) for n in names))


def _layer_equations(layer: Layer, model: Model, fade: bool = True) -> dict[str, str | float]:
    new: dict[str, str | float] = {}
    smooth = "SMOOTH" if is_vensim(model.definition) else "SMTH1"
    for driver, name, weight in layer.recollections:
        x, span = reference(driver), f"{layer.step} * (1 + EXP({quoted(weight)}))"
        new[name] = f"{x} - {smooth}({x}, {span})"
    seen, reach = list(map(reference, layer.arguments)), "1"
    if fade:
        new |= _fading_equations(layer)
        seen = [quoted(layer.held(argument)) for argument in layer.arguments]
        reach = quoted(layer.reach)
    units = [layer.named(layer.name, f"unit {unit}") for unit in range(1, layer.units + 1)]
    for unit, weights in zip(units, layer.hidden, strict=True):
        new[unit] = f"TANH({_weighted_sum(weights, seen)})"
    for flow in layer.flows:
        exponent = _weighted_sum(layer.output(flow), list(map(quoted, units)))
        new[layer.factor(flow)] = f"EXP({reach} * ({exponent}))"
    return new


def _fading_equations(layer: Layer) -> dict[str, str | float]:
    new: dict[str, str | float] = {}
    beyond = []
    for argument in layer.arguments:
        new |= zip(layer.edges(argument), (-_NO_EDGE, _NO_EDGE), strict=True)
        low, high, x = *map(quoted, layer.edges(argument)), reference(argument)
        new[held := layer.held(argument)] = f"MIN(MAX({x}, {low}), {high})"
        beyond.append(f"(({x} - {quoted(held)}) / ({high} - {low})) ^ 2")
    return new | {layer.reach: f"EXP(0 - ({' + '.join(beyond) or 0}))"}


def _weighted_sum(weights: list[str], terms: list[str]) -> str:
    bias, *others = map(quoted, weights)
    products = (f"{weight} * {x}" for weight, x in zip(others, terms, strict=True))
    return " + ".join([bias, *products])


def reference(label: str) -> str:
    name, subscripts = split_label(label)
    listed = ",".join(s if s.isdecimal() else quoted(s) for s in subscripts)
    return f"{quoted(name)}[{listed}]" if subscripts else quoted(name)


def plain_name(label: str) -> str:
    """Return a label as a part of new names, without the marks of subscripts and modules."""
    return re.sub(r'[\[\],."]+', " ", label).strip()
