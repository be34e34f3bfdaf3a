"""A "unit" whose rows are the sum of other units' rows, such as a phase or the whole works."""

import re

import numpy as np
import pandas as pd

from simdyn.tables.columns import Stacked
from simdyn.tables.names import hints_at
from simdyn.tables.spec import TableSpec

ROUNDING = 1e-3
"""The share by which a written total may differ from the sum of its rounded terms."""

_SUMS = 3  # Units with names, not numbers, may add up to fewer sums by chance.
_SAMPLE = 100  # Times that are compared.
_MOST_UNITS = 50  # Of one plant.


def summing_units(
    columns: Stacked, time: list[str], plain: np.ndarray, spec: TableSpec
) -> np.ndarray:
    """Return which of the `plain` rows are such a unit's. One that a filter names is kept."""
    found = np.zeros(len(plain), bool)
    named = [*columns.named("plant"), *columns.named("unit"), *map(columns.find, spec.groups)]
    labelling = [column for column in dict.fromkeys(named) if column and column not in time]
    if not labelling:
        return found
    units, labels = columns.labels(labelling[-1])
    shapes = np.array([re.sub(r"\d+|(?<![a-z])[a-z](?![a-z])", "#", x.lower()) for x in labels])
    if len(labels) < 3 or len(set(shapes)) == 1 or (values := _telling_flow(columns)) is None:
        return found
    asked = re.findall(r"""['"](.*?)['"]""", " ".join(spec.filter).lower())
    times, plants = columns.codes(time), columns.codes(labelling[:-1])
    for rows in pd.Series(plants).groupby(np.where(plain, plants, -1)).indices.values():
        own, across = np.unique(units[rows], return_inverse=True)
        if plain[rows[0]] and 3 <= len(own) <= _MOST_UNITS and len(set(shapes[own])) > 1:
            down = pd.factorize(times[rows])[0]
            grid = np.zeros((down.max() + 1, len(own)))
            grid[down, across] = np.nan_to_num(values[rows])
            sums = own[_sums(grid, shapes[own])]
            found[rows] = np.isin(units[rows], [u for u in sums if labels[u].lower() not in asked])
    return found


def _telling_flow(columns: Stacked) -> np.ndarray | None:
    """Return the amount or rate that has the most values, and so adds up by chance the least."""
    flows = [c for c in columns.stored if columns.stated_kind(c) in ("amount", "rate")]
    flows = flows or [c for c in columns.stored if hints_at(columns.headers[c], "coal")]
    readings = (columns.numbers(column).values for column in flows[:8])
    return max(readings, key=lambda values: len(pd.unique(values)), default=None)


def _sums(grid: np.ndarray, shapes: np.ndarray) -> list[int]:
    """Return the columns that are sums of others. A sum of sums shows once those are taken out."""
    left = list(range(len(shapes)))
    while totals := [u for u in left if _is_sum(grid, shapes, u, [o for o in left if o != u])]:
        left.remove(totals[0])
    return [unit for unit in range(len(shapes)) if unit not in left]


def _is_sum(grid: np.ndarray, shapes: np.ndarray, unit: int, others: list[int]) -> bool:
    """Return whether a unit mostly has the sum of some neighbours, and is not named like them."""
    times = np.flatnonzero(grid[:, unit])
    grid = grid[times[:: len(times) // _SAMPLE + 1]]
    for first in range(len(others) - 1):
        agree = np.isclose(grid[:, others[first:]].cumsum(axis=1), grid[:, [unit]], ROUNDING, 0)
        for last in np.flatnonzero(3 * agree.sum(axis=0) > 2 * len(grid)):
            terms = others[first : first + last + 1]
            several = agree[:, last] & (np.count_nonzero(grid[:, terms], axis=1) > 1)
            needed = 1 if len(set(shapes[terms])) == 1 else _SUMS
            if shapes[unit] not in shapes[terms] and len(set(grid[several, unit])) >= needed:
                return True
    return False
