"""A table's rows as numbers, ready for a simulator or a learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surrogate.data.segments import find_segments

_BY_ROW = ("target", "times", "groups", "complete", "lengths")


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows group by group, each group in time order. NaN is a missing value.

    `times` are seconds for dates, the table's own numbers, or else row numbers; `step` is the usual
    gap between them, and 0 if the rows are unrelated. A row that is not `complete` lacks what a
    prediction needs. Amounts are scaled to a usual row, from rows `lengths` times as long.
    """

    inputs: pd.DataFrame
    target: NDArray
    times: NDArray
    groups: NDArray
    complete: NDArray
    lengths: NDArray
    step: float

    @classmethod
    def of(
        cls,
        inputs: pd.DataFrame,
        target: NDArray | None = None,
        runs: NDArray | None = None,
        places: NDArray | None = None,
    ) -> Self:
        """Return rows at these whole-numbered `places` in some `runs`; by default, unrelated."""
        rows = len(inputs)
        return cls(
            inputs,
            np.full(rows, np.nan) if target is None else target,
            np.zeros(rows) if places is None else places,
            np.arange(rows) if runs is None else runs,
            inputs.notna().all(axis=1).to_numpy(),
            np.ones(rows),
            0.0 if runs is None else 1.0,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the parts, one after another."""
        arrays: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _BY_ROW}
        return replace(parts[0], inputs=pd.concat([part.inputs for part in parts]), **arrays)

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def measured(self) -> NDArray:
        """Which rows can be learned from, or scored."""
        return self.complete & ~np.isnan(self.target)

    @cached_property
    def segments(self) -> NDArray:
        """A number for each unbroken stretch. An incomplete row is one by itself."""
        if len(self) == 1:  # as on a live feed, where the search would take longer than the row
            return np.zeros(1, np.intp)
        breaks = np.diff(self.complete, prepend=True) | ~self.complete
        return find_segments(self.times, self.groups, 1.5 * self.step) + breaks.cumsum()

    def take(self, rows: NDArray) -> Self:
        """Return the rows at these positions, or of this mask."""
        arrays = {name: getattr(self, name)[rows] for name in _BY_ROW}
        return replace(self, inputs=self.inputs.iloc[rows], **arrays)

    def in_order(self) -> Self:
        """Return the rows by group, then by time."""
        return self.take(np.lexsort([self.times, pd.factorize(self.groups, sort=True)[0]]))

    def only_measured_at(self, mask: NDArray) -> Self:
        """Return the same rows, without the targets outside `mask`."""
        return replace(self, target=np.where(mask, self.target, np.nan))

    def by_group(self) -> dict[str, NDArray]:
        """Return each group's positions."""
        return dict(pd.Series(self.groups).groupby(self.groups, sort=False).indices)

    def each_group(self) -> list[Self]:
        """Return each group's rows."""
        return [self.take(places) for places in self.by_group().values()]

    def largest_group(self) -> Self:
        """Return the rows of the group that has the most measurements."""
        return self.take(max(self.by_group().values(), key=lambda rows: self.measured[rows].sum()))
