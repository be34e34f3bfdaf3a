"""A system-dynamics model as the simulator, driven by a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

import simdyn
from simdyn.binding import BoundRows, Setup, bind_model, time_kind
from simdyn.binding.columns import variable_name
from simdyn.binding.replay import Replay, replayed
from simdyn.equations import Name, name_key, walk
from simdyn.errors import ScenarioError
from simdyn.tables import Table
from surrogate.choice import Metric
from surrogate.data.observations import Observations
from surrogate.simulators.base import Adjustment, Simulator
from surrogate.simulators.calibrating import calibrated
from surrogate.simulators.descent import Trajectory
from surrogate.simulators.flows import Anatomy
from surrogate.simulators.made_rows import made_rows
from surrogate.simulators.section import SimulatorSection


@dataclass(frozen=True, eq=False)
class ModelSimulator(Simulator):
    """The `model` runs `through_time`, or else each row is a run by itself."""

    model: simdyn.Model
    through_time: bool

    @classmethod
    def connect(
        cls, section: SimulatorSection, table: Table, target: str, features: Sequence[str]
    ) -> Self:
        """Return the simulator that a section names. `target` is as the user wrote it."""
        model = simdyn.load(section.model or "", section.data)
        setup = Setup(model, section.set)
        output = setup.element(section.output or variable_name(setup, table.column(target)))
        inputs = {setup.element(name): column for name, column in section.columns(table).items()}
        largest = {setup.element(name): column for name, column in section.largest.items()}
        vary = {setup.element(name): reach for name, reach in section.vary.items()}
        if strays := vary.keys() - set(map(setup.element, section.inputs)):
            raise ScenarioError(
                f'[simulator]: "{min(strays)}" is under vary, but not under inputs.'
            )
        through_time = section.memory
        if through_time is None:
            held = [*inputs, *largest, *section.calibrate]
            through_time = model.varies(output, section.set, held=held)
        if through_time and time_kind(table) == "rows":
            raise ScenarioError(
                f'{model.definition.file}: "{output}" changes over time, but the table has no '
                "times. Set time or step under [data]; or, to run each row by itself from the "
                "initial values, memory = false under [simulator]."
            )
        columns = inputs | largest | {output: target}
        binding = bind_model(setup, table, columns, through_time, features)
        if table.spec.run:
            binding = replace(binding, clock=replace(binding.clock, from_first_row=True))
        inputs, largest = ({n: binding.links[n].column for n in each} for each in (inputs, largest))
        section = section.model_copy(update={"largest": largest, "vary": vary})
        return cls(section, output, inputs, binding, model, through_time)

    @property
    def has_memory(self) -> bool:
        """Whether a row's value depends on all earlier rows."""
        return self.through_time

    @property
    def makes_rows(self) -> bool:
        """It does, if it has inputs to move."""
        return bool(self.inputs)

    @cached_property
    def stocks(self) -> list[str]:
        """The stocks that lead to the output, the nearest first; none if it runs row by row."""
        return Anatomy(self.model, self.output, self.inputs).stocks if self.through_time else []

    def calibrate(self, rows: Observations, metric: Metric = "mae") -> Adjustment:
        """Fit to the rows that have a measurement."""
        return calibrated(self, rows, metric)

    def limits(self, variable: str) -> NDArray:
        """Return the range that the model gives an input, in its column's unit; NaN if open."""
        ends = self.model.variables.loc[variable, ["low", "high"]].to_numpy(float)
        return self.binding.links[variable].to_column(ends)

    def runs(self, rows: Observations) -> list[Observations]:
        """Return the rows of each run through time; or all at once, if each is a run by itself."""
        return [rows] if self._are_alone(rows) else rows.each_group()

    def variables(
        self, adjustment: Adjustment, rows: Observations, outputs: Sequence[str]
    ) -> pd.DataFrame:
        """Return any of the model's variables, a row for each row, in the model's units."""
        labels, results = self.setup(adjustment.constants).labels(outputs), []
        for run in self.runs(rows):
            setup, log = self.bound(adjustment, run, labels)
            results.append(replayed(setup, log, list(self.inputs), labels, self._are_alone(rows)))
        return pd.DataFrame(np.vstack(results), rows.inputs.index, labels)

    def bound(
        self, adjustment: Adjustment, rows: Observations, labels: list[str]
    ) -> tuple[Setup, BoundRows]:
        """Return the set-up and the log of one run, from which these variables are to be read."""
        setup = self.setup(adjustment.constants | adjustment.start_of(rows))
        log, units = self.log(setup, rows), setup.units([*labels, self.output])
        if self.output in log.means:
            alike = (label for label in labels if units[label] == units[self.output])
            log = replace(log, means=log.means.union(alike))
        return setup, log

    def output_of(self, adjustment: Adjustment, variables: pd.DataFrame) -> NDArray:
        """Return the output among some `variables`, as `predict` gives it."""
        values = variables[self.output].to_numpy()
        return adjustment.applied(self.binding.links[self.output].to_column(values))

    def make_rows(self, adjustment: Adjustment, rows: Observations, seed: int) -> Observations:
        """Return stretches of the measured rows, moved to other levels and simulated."""
        return made_rows(self, adjustment, rows, seed)

    def largest(self, rows: Observations) -> dict[str, float]:
        """Return the constants that take a column's largest measured value."""
        links = self.binding.links
        return {
            name: float(links[name].to_model(rows.inputs[column][rows.measured].max()))
            for name, column in self.section.largest.items()
        }

    def trajectory(
        self, constants: dict[str, float], run: Observations, names: list[str]
    ) -> tuple[Trajectory, NDArray]:
        """Return a run's output as a function of the numbers `names`, and which rows it gives."""
        setup = self.setup(constants)
        log = self.log(setup, run)
        key = joblib.hash([names, constants, log.values.to_numpy(), run.times])
        if key not in self._trajectories:
            replay = Replay(setup, log, list(self.inputs), [self.output], not self.through_time)
            self._trajectories[key] = Trajectory(replay, names)
        return self._trajectories[key], log.values.notna().all(axis=1).to_numpy()

    @cached_property
    def _trajectories(self) -> dict[str, Trajectory]:
        """Compiled once for all the folds."""
        return {}

    @cached_property
    def reads_final_time(self) -> bool:
        """Whether an equation depends on when the run ends."""
        expressions = (e.expression for e in self.model.definition.equations if e.expression)
        parts = (part for expression in expressions for part, _ in walk(expression))
        return any(isinstance(p, Name) and name_key(p.name) == "final time" for p in parts)

    def setup(self, constants: dict[str, float]) -> Setup:
        """Return the model under the scenario's values and these."""
        setup = Setup(self.model, self.section.set | constants)
        if not self.through_time or self.reads_final_time or len(setup.times) < 2:
            return setup
        return setup.changed({"FINAL TIME": setup.times[1]})  # a replay runs as far as its rows

    def log(self, setup: Setup, rows: Observations, **more: Any) -> BoundRows:
        """Return the rows' drivers, and any `more` variables, in the model's terms."""
        columns = {variable: rows.inputs[column] for variable, column in self.inputs.items()}
        return self.binding.rows(columns | more, rows.times, rows.lengths, setup.times[0])

    def _are_alone(self, rows: Observations) -> bool:
        return not (self.through_time and rows.step)

    def _run(self, adjustment: Adjustment, rows: Observations) -> NDArray:
        values = self.variables(adjustment, rows, [self.output]).to_numpy()[:, 0]
        return self.binding.links[self.output].to_column(values)
