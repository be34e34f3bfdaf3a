"""Which of a model's equations get a correction, and what each correction may read."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import networkx as nx
import pandas as pd

from simdyn import Model
from simdyn.equations import Call, Expression, Name, name_key
from simdyn.errors import ScenarioError
from simdyn.readers.editing import right_sides
from simdyn.structure import Structure

# The cost of training grows as the square of the weights. The nearest to the output are kept.
_MOST_FLOWS, _MOST_ARGUMENTS, _MOST_SHARED = 8, 4, 10


class Flow(NamedTuple):
    """A variable to correct, the text of its `equations` by subscripts, and its own `arguments`.

    `drains` are the stocks that it empties and that are never negative.
    """

    name: str
    equations: dict[str, str]
    arguments: list[str]
    drains: list[str]


class Anatomy:
    """The variables that lead to a model's output once its `drivers` come from a table."""

    def __init__(self, model: Model, output: str, drivers: Collection[str]) -> None:
        self.model, self._structure = model, Structure(model)
        self._output, self._drivers = self._structure.name(output), list(drivers)
        self._graph = graph = self._structure.graph.copy()
        self._driven = {name for name in graph if set(model.names(name)) <= set(drivers)}
        graph.remove_edges_from(list(graph.in_edges(self._driven)))
        self._running = nx.subgraph_view(
            graph, filter_edge=lambda *e: not graph.edges[e]["initial"]
        )
        self._nearest = list(
            nx.single_source_shortest_path_length(self._running.reverse(), self._output)
        )

    @property
    def stocks(self) -> list[str]:
        """The stocks' elements, the nearest to the output first."""
        stocks = (name for name in self._nearest if self._is(name, "stock"))
        return self._elements(stocks)[:_MOST_SHARED]

    @property
    def variables(self) -> list[str]:
        """All the elements that may move."""
        moving = (n for n in self._nearest if self._is(n, "stock", "auxiliary", "data"))
        return list(dict.fromkeys([*self._elements(moving), *self._drivers]))

    def flows(self, run: pd.DataFrame, named: Sequence[str]) -> list[Flow]:
        """Return the variables that are `named`, or else the flows, given a run of `variables`."""
        names = list(map(self._structure.name, named)) or self._found(run)
        flows = [self._flow(name, run) for name in names]
        for flow in flows if named else ():
            if not flow.equations:
                raise ScenarioError(
                    f'[simulator]: "{flow.name}" cannot be among the flows. Name auxiliaries or '
                    f'flows that lead to "{self._output}" and have an equation of their own.'
                )
        usable = [flow for flow in flows if flow.equations]
        return usable if named else usable[:_MOST_FLOWS]

    def shared(self, run: pd.DataFrame, flows: Sequence[Flow]) -> list[str]:
        """Return the drivers and the stocks that move, and that any of the flows may read."""
        # A stock that starts from a corrected variable would make a loop at the start.
        starts = nx.subgraph_view(
            self._graph,
            filter_edge=lambda a, b: self._graph.edges[a, b]["initial"] or not self._is(b, "stock"),
        )
        later = self._elements({n for flow in flows for n in nx.descendants(starts, flow.name)})
        labels = [*self._drivers, *(stock for stock in self.stocks if stock not in later)]
        return [label for label in labels if run[label].nunique() > 1][:_MOST_SHARED]

    def _found(self, run: pd.DataFrame) -> list[str]:
        """Return the output, and the flows into and out of stocks, smooths and delays.

        A flow that changes its sign closes a gap, and no factor on it moves the level at which it
        stops. So its causes are corrected too.
        """
        found = {self._output}
        for stock in filter(self._structure.has_memory, self._nearest):
            for flow in self._causes(stock):
                values = run[self.model.names(flow)]
                is_signed = (values.min() < -1e-3 * values.max()) & (values.max() > 0)
                found.update([flow, *self._causes(flow)] if is_signed.any() else [flow])
        return [name for name in self._nearest if name in found and self._is(name, "auxiliary")]

    def _flow(self, name: str, run: pd.DataFrame) -> Flow:
        if name not in self._nearest or not self._is(name, "auxiliary"):
            return Flow(name, {}, [], [])
        causes = self._elements(self._running.predecessors(name))
        own = [
            c
            for c in causes
            if c in run and run[c].nunique() > 1 and c not in self.model.names(name)
        ]
        drains = [
            equation.name
            for equation in self.model.definition.equations
            if isinstance(rate := equation.expression, Call)
            and name_key(rate.function) == "integ"
            and equation.name in run
            and name_key(name) in _taken(rate.arguments[0])
            and run[equation.name].min() >= -1e-9 * run[equation.name].max()
        ]
        return Flow(name, right_sides(self.model.definition, name), own[:_MOST_ARGUMENTS], drains)

    def _causes(self, name: str) -> list[str]:
        return [cause for cause in self._running.predecessors(name) if self._is(cause, "auxiliary")]

    def _is(self, name: str, *kinds: str) -> bool:
        return name not in self._driven and self._graph.nodes[name]["kind"] in kinds

    def _elements(self, names: Iterable[str]) -> list[str]:
        return [label for name in names for label in self.model.names(name)]


def _taken(rate: Expression, is_negated: bool = False) -> Iterator[str]:
    """Yield the keys of the names that a net flow subtracts."""
    if isinstance(rate, Name) and is_negated and not rate.subscripts:
        yield name_key(rate.name)
    elif isinstance(rate, Call) and rate.function in ("+", "negate"):
        for term in rate.arguments:
            yield from _taken(term, is_negated != (rate.function == "negate"))
