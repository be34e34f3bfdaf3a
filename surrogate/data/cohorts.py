"""The groups that are learned together, and the blocks of rows that validate them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn.errors import TableError
from surrogate.data.observations import Observations
from surrogate.splits import forward_folds

FEWEST_ROWS = 7
_FEWEST_RUNS_TO_HOLD_OUT = 4
_START_SHARE = 0.05
SHARED = ""
"""The name of the cohort for rows without a group, and for groups with too few rows."""


class Fold(NamedTuple):
    """A mask of the rows to learn from, and the positions of those that then validate."""

    known: NDArray
    held: NDArray


@dataclass(frozen=True, eq=False)
class Cohort:
    """The `rows` that one pipeline learns from: one group's, or all for the groups that are few."""

    name: str
    rows: Observations
    folds: list[Fold]

    @cached_property
    def held(self) -> NDArray:
        """The positions of all validation rows, fold by fold."""
        return np.concatenate([fold.held for fold in self.folds])

    @property
    def tuning_fold(self) -> Fold:
        """The last fold; or the later half of an only one, so that rows are left to judge."""
        known, held = self.folds[-1]
        return Fold(known, held if len(self.folds) > 1 else held[(len(held) + 1) // 2 :])

    def showing_starts(self) -> Self:
        """Return the cohort with the first readings of every run known, to set its stocks by."""
        by_run = pd.Series(self.rows.measured).groupby(self.rows.groups)
        shown = (by_run.cumsum() <= (_START_SHARE * by_run.transform("sum")).round()).to_numpy()
        folds = [Fold(known | shown, held[~shown[held]]) for known, held in self.folds]
        return replace(self, folds=[fold for fold in folds if len(fold.held)])


def cohorts_of(
    rows: Observations, folds: int, share: float, labels: pd.Series | None, are_runs: bool = False
) -> list[Cohort]:
    """Return a cohort for each group that has enough rows, and a shared one for the others.

    The last `share` of the rows is cut into `folds`, unless each of `labels` is held out in turn.
    Groups that `are_runs` of one system make one cohort, and enough of them are held out whole.
    """
    cohorts, left = [], np.ones(len(rows), bool)

    def cohort(name: str, own: Observations, served: NDArray) -> Cohort:
        if labels is None:
            return Cohort(name, own, _forward(own, served, folds, share))
        return Cohort(name, own, _left_out(own, served, labels))

    if are_runs:
        runs = pd.unique(rows.groups[rows.measured])
        if labels is None and len(runs) >= _FEWEST_RUNS_TO_HOLD_OUT:
            turns = pd.Index(runs).get_indexer(rows.groups) % max(folds, 2)
            labels = pd.Series(turns, rows.inputs.index)
        return [cohort(SHARED, rows, left)]
    for name, group in rows.by_group().items():
        if rows.measured[group].sum() >= FEWEST_ROWS:
            cohorts.append(cohort(name, rows.take(group), np.ones(len(group), bool)))
            left[group] = False
    if rows.measured[left].any():
        cohorts.append(cohort(SHARED, rows, left))
    return cohorts


def _forward(rows: Observations, served: NDArray, count: int, share: float) -> list[Fold]:
    places = np.flatnonzero(rows.measured)
    times, groups, folds = rows.times[places], rows.groups[places], []
    if pd.Series(times).groupby(groups).nunique().max() > 1:
        for earlier, block in forward_folds(times, count, share, groups):
            if len(held := places[block][served[places[block]]]):
                folds.append(Fold(np.isin(np.arange(len(rows)), places[earlier]), held))
    if folds:
        return folds
    # With one time a group there is no later block, so some rows stand in for new groups.
    turns = np.arange(len(rows)) % max(count, 2)
    return _left_out(rows, served, pd.Series(turns, rows.inputs.index))


def _left_out(rows: Observations, served: NDArray, labels: pd.Series) -> list[Fold]:
    values = labels.loc[rows.inputs.index].to_numpy()
    if not 1 < (count := len(pd.unique(values[rows.measured]))) <= 50:
        raise TableError(
            f'"{labels.name}" has {count:,} different values in the measured rows, and leave_out '
            "under [split] needs 2 to 50."
        )
    scored = rows.measured & served
    return [
        Fold(values != v, np.flatnonzero(scored & (values == v))) for v in pd.unique(values[scored])
    ]
