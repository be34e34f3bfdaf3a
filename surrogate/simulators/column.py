"""Another tool's results, in a column of the measured table."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import NDArray

from simdyn.binding import bind
from simdyn.tables import Table
from surrogate.data.observations import Observations
from surrogate.simulators.base import Adjustment, Simulator
from surrogate.simulators.section import SimulatorSection


@dataclass(frozen=True, eq=False)
class ColumnSimulator(Simulator):
    """The column is its `output`."""

    @classmethod
    def connect(cls, section: SimulatorSection, table: Table, target: str) -> Self:
        """Return the simulator that a section names."""
        column = table.column(section.column or "")
        binding = bind(table, {column: target}, {column: table.unit(column)})
        return cls(section, column, {column: column}, binding)

    def _run(self, adjustment: Adjustment, rows: Observations) -> NDArray:
        return self.binding.links[self.output].to_column(rows.inputs[self.output].to_numpy())
