"""A model with all that holds for every run of a job."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from simdyn.equations import name_key
from simdyn.errors import ScenarioError
from simdyn.model import Function, Model
from simdyn.tape import Floats


@dataclass(frozen=True)
class Setup:
    """`options` are the engine, method and seed. It pickles whole, so workers need no files."""

    model: Model
    overrides: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    def changed(self, overrides: Mapping[str, Any]) -> "Setup":
        """Return this set-up with further overrides, which win."""
        kept = {name: value for name, value in self.overrides.items() if name not in overrides}
        return Setup(self.model, kept | dict(overrides), self.options)

    @cached_property
    def times(self) -> Floats:
        """The times that a run saves."""
        return self.model.times(self.overrides)

    @property
    def saved_step(self) -> float:
        """The time between a run's saved values."""
        if len(self.times) < 2:
            return self.time_step
        # Saved times are rounded, and that error would add up over many steps.
        gap = float(self.times[1] - self.times[0])
        exact = self.time_step * round(gap / self.time_step)
        return exact if np.isclose(gap, exact, rtol=1e-6, atol=0) else gap

    @property
    def time_step(self) -> float:
        """The step of the integration."""
        return self.control("TIME STEP")

    @cached_property
    def time_unit(self) -> str:
        """The unit of the model's time, or "" if it gives none."""
        return next(filter(None, self.variables["unit"][self.variables["kind"] == "control"]), "")

    def control(self, name: str) -> float:
        """Return FINAL TIME or another control, as it is at the start."""
        label = self.element(name)
        value = self.overridden.get(label, self.variables.at[label, "value"])
        if isinstance(value, pd.Series) or np.isnan(value):
            return float(self.unvaried([label])[0, 0])
        return float(value)

    def overrides_control(self, name: str) -> bool:
        """Return whether a control, such as TIME STEP, is among the overrides."""
        return name_key(name) in map(name_key, self.overrides)

    @cached_property
    def variables(self) -> pd.DataFrame:
        """The model's table of variables."""
        return self.model.variables

    @cached_property
    def overridden(self) -> dict[str, float | pd.Series]:
        """The number or series that each overridden element takes."""
        _ = self.times  # the model checks the overrides
        values: dict[str, Any] = {}
        for name, value in self.overrides.items():
            labels = self.model.names(name)
            if isinstance(value, pd.Series):
                values |= dict.fromkeys(labels, value.sort_index())
            elif self.variables.at[labels[0], "kind"] != "lookup":
                numbers = np.broadcast_to(np.ravel(value).astype(float), len(labels))
                values |= zip(labels, numbers.tolist(), strict=True)
        return values

    def base(self, label: str) -> float | pd.Series:
        """Return what an element is when nothing varies it: for a stock, its initial value.

        That is NaN for an auxiliary that moves.
        """
        kind = self.variables.at[label, "kind"]
        if label in self.overridden:
            return self.overridden[label]
        if kind == "constant":
            return float(self.variables.at[label, "value"])
        values = self.unvaried([label])[0]
        if kind == "data":
            return pd.Series(values, self.times)
        return float(values[0]) if kind == "stock" or not np.ptp(values) else np.nan

    def unvaried(self, labels: list[str]) -> Floats:
        """Return values over (element, time) in the run in which nothing is varied."""
        return np.vstack(self.simulate(pd.DataFrame(index=[0]), labels)[0])

    def labels(self, names: Iterable[str]) -> list[str]:
        """Return the model's own spelling of every element that the names cover."""
        return list(dict.fromkeys(label for name in names for label in self.model.names(name)))

    def element(self, name: str) -> str:
        """Return the model's own spelling of a name, which must not cover a whole array."""
        label, *others = self.model.names(name)
        if others:
            raise self.refuse(name, f'is an array. Name one element at a time, such as "{label}".')
        return label

    def units(self, labels: Iterable[str]) -> dict[str, str]:
        """Return the elements' units, and under "time" that of the model's time."""
        return {label: self.variables.at[label, "unit"] for label in labels} | {
            "time": self.time_unit
        }

    def refuse(self, name: str, cause: str) -> ScenarioError:
        """Return the error that says why a variable cannot be used as asked."""
        return ScenarioError(f'{self.model.definition.file}: "{name}" {cause}')

    def function(self, inputs: list[str], outputs: list[str], **more: Any) -> Function:
        """Return the outputs as a function of one number for each of the elements in `inputs`."""
        overrides = [self.overrides, dict.fromkeys(inputs, 0.0)]  # or a table's points would count
        return self.model.function(inputs, outputs, overrides=overrides, **self.options, **more)

    def simulate(
        self, samples: Any, outputs: list[str], **more: Any
    ) -> tuple[list[Floats], np.ndarray]:
        """Return each output over (run, time), and each run's status."""
        runs = self.model.sweep(samples, outputs, overrides=self.overrides, **self.options, **more)
        return [cube.values for cube in runs.data_vars.values()], runs["status"].values
