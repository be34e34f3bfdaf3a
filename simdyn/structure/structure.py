"""A model's causal graph. An array is one variable in it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import islice
from typing import Any

import networkx as nx

from simdyn.equations import CONTROLS, Call, name_key, split_label, walk
from simdyn.errors import ModelError
from simdyn.model import Model
from simdyn.structure.links import WITH_MEMORY, causes_in
from simdyn.structure.polarity import Link, Polarity, measure


@dataclass(frozen=True)
class Loop:
    """Variables of which each causes the next, and the last the first.

    `polarity` is "reinforcing" or "balancing"; or "varies" or "unknown" if a link's is.
    """

    variables: tuple[str, ...]
    polarity: str


class Structure:
    """The links between a model's variables, without time and its controls.

    `graph` has a node for each variable, with its `kind`, and an edge from each cause to its
    effect, marked `initial` if it sets only an initial value.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.graph = nx.DiGraph()
        self._links: list[Link] = []
        self._with_memory: set[str] = set()
        equations = [e for e in model.definition.equations if name_key(e.name) not in CONTROLS]
        self._names = {name_key(e.name): e.name for e in reversed(equations)}
        kinds = model.variables["kind"].to_dict()
        for name in dict.fromkeys(self._names[name_key(e.name)] for e in equations):
            found = {kinds[label] for label in model.names(name)}
            kind = next(
                k for k in ("stock", "auxiliary", "data", "constant", "lookup") if k in found
            )
            self.graph.add_node(name, kind=kind)
        remembering = WITH_MEMORY | {name_key(macro.name) for macro in model.definition.macros}
        for equation in equations:
            effect = self._names[name_key(equation.name)]
            for key, initial in dict.fromkeys(causes_in(equation.expression)):
                if cause := self._names.get(key):
                    self._links.append(Link(cause, effect, equation, initial))
                    known = self.graph.get_edge_data(cause, effect, {"initial": True})
                    self.graph.add_edge(cause, effect, initial=initial and known["initial"])
            parts = walk(equation.expression) if equation.expression else ()
            if any(isinstance(p, Call) and name_key(p.function) in remembering for p, _ in parts):
                self._with_memory.add(effect)

    def name(self, name: str) -> str:
        """Return the model's own spelling of a variable, without subscripts."""
        label = self.model.names(name)[0]
        for candidate in name, split_label(label)[0], label:
            if name_key(candidate) in self._names:
                return self._names[name_key(candidate)]
        raise ModelError(f'"{name}" controls the run, and is not part of the model\'s structure.')

    def has_memory(self, name: str) -> bool:
        """Return whether a variable's own equation holds a stock, a smooth or a delay."""
        return self.name(name) in self._with_memory

    @cached_property
    def _measured(self) -> tuple[dict[tuple[str, str], Polarity], str]:
        links = (
            link
            for link in self._links
            if self.graph.nodes[link.cause]["kind"] != "lookup"
            and link.initial == self.graph.edges[link.cause, link.effect]["initial"]
        )
        try:
            return measure(self.model, links), ""
        except ModelError as error:
            return {}, f"No polarity is known. {error}"

    @property
    def caveat(self) -> str:
        """Why no polarity could be measured, or nothing."""
        return self._measured[1]

    def polarity(self, cause: str, effect: str) -> Polarity:
        """Return the way that a link acts in the base run; "unknown" if it has no effect there."""
        return self._measured[0].get((cause, effect), "unknown")

    def causes(self, name: str) -> dict[str, Polarity]:
        """Return the variables in a variable's equation, with the polarity of each."""
        name = self.name(name)
        return {cause: self.polarity(cause, name) for cause in self.graph.predecessors(name)}

    def uses(self, name: str) -> dict[str, Polarity]:
        """Return the variables whose equations use this one, with its polarity in each."""
        name = self.name(name)
        return {effect: self.polarity(name, effect) for effect in self.graph.successors(name)}

    def loops(self, through: str | None = None, limit: int = 200) -> list[Loop]:
        """Return the `limit` shortest feedback loops, or those through one variable."""
        graph = nx.DiGraph(
            (a, b) for a, b, initial in self.graph.edges(data="initial") if not initial
        )
        stocks_first = sorted(
            self.graph, key=lambda name: self.graph.nodes[name]["kind"] != "stock"
        )
        # Without a memory, a cycle is only one element of an array using another.
        starts = (
            [self.name(through)] if through else [n for n in stocks_first if n in self._with_memory]
        )
        cycles = islice(merge(*_cycle_searches(graph, starts), key=len), 20 * limit)
        loops = (cycle for cycle in cycles if not self._with_memory.isdisjoint(cycle))
        return [Loop(cycle, self._loop_polarity(cycle)) for cycle in islice(loops, limit)]

    def _loop_polarity(self, cycle: tuple[str, ...]) -> str:
        signs = list(map(self.polarity, cycle, (*cycle[1:], cycle[0])))
        for doubt in "unknown", "varies":
            if doubt in signs:
                return doubt
        return "balancing" if signs.count("-") % 2 else "reinforcing"

    def part(
        self,
        around: str | Iterable[str] | None = None,
        causes_of: str | None = None,
        depth: int | None = None,
        constants: bool = False,
    ) -> nx.DiGraph:
        """Return the graph near some variables (2 links by default), or of one's causes (all).

        Constants and lookups are left out unless they are named, or `constants` is set.
        """
        named = [self.name(n) for n in ([around] if isinstance(around, str) else around or [])]
        near = set(self.graph) if not named and not causes_of else set()
        backward = self.graph.reverse(copy=False)
        for name in named:
            for graph in self.graph, backward:
                near.update(nx.single_source_shortest_path_length(graph, name, depth or 2))
        if causes_of:
            named.append(self.name(causes_of))
            near.update(nx.single_source_shortest_path_length(backward, named[-1], depth))
        fixed = () if constants else ("constant", "lookup")
        part = self.graph.copy()
        part.remove_nodes_from(
            name
            for name, kind in self.graph.nodes(data="kind")
            if name not in near or (kind in fixed and name not in named)
        )
        return part


def _cycle_searches(graph: nx.DiGraph, starts: list[str]) -> Iterator[Iterator[tuple[str, ...]]]:
    """Yield, for each start, its cycles that pass no earlier start, shortest first (Yen 1971)."""
    component = {name: part for part in nx.strongly_connected_components(graph) for name in part}
    order = {name: rank for rank, name in enumerate(starts)}
    for name in starts:
        if name in graph:
            graph.add_edges_from([(cause, (name,)) for cause in graph.pred[name]])
            yield _cycles(graph, name, component[name], order)


def _cycles(
    graph: nx.DiGraph, start: str, component: set[str], order: dict[str, int]
) -> Iterator[tuple[str, ...]]:
    """`(start,)` is a copy of the start that its causes lead to, so a cycle is a path to it."""

    def is_open(name: Any) -> bool:
        return name == (start,) or (
            name in component and order.get(name, len(order)) >= order[start]
        )

    view = nx.subgraph_view(graph, filter_node=is_open)
    if (start,) in view and nx.has_path(view, start, (start,)):
        yield from (tuple(path[:-1]) for path in nx.shortest_simple_paths(view, start, (start,)))
