"""Unbroken stretches of rows, and windows over the past that never span a gap or a run."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from simdyn.errors import SimdynError


def segment_numbers(rows: int, segments: ArrayLike | None) -> NDArray[np.intp]:
    """Return a number a row, from 0, that rises at each change of label."""
    if segments is None or rows == np.size(np.asarray(segments)) == 1:
        return np.zeros(rows, dtype=np.intp)
    labels = np.asarray(segments)
    if labels.shape != (rows,):
        raise SimdynError(f"There are {rows} rows but {labels.size} segment labels.")
    return np.cumsum(np.diff(pd.factorize(labels, use_na_sentinel=False)[0], prepend=0) != 0)


def find_segments(
    times: ArrayLike | None = None, groups: ArrayLike | None = None, gap: Any = None
) -> NDArray[np.intp]:
    """Number the unbroken stretches of rows.

    One ends where the group changes, or where time goes back or on by more than `gap`: a number or
    a duration such as "30min", by default 1.5 times the median step.
    """
    if times is None:
        return segment_numbers(np.size(np.asarray(groups)), groups)
    steps = pd.Series(times).diff()
    if steps.dtype.kind == "m":
        steps = steps.dt.total_seconds()
        gap = gap if gap is None else pd.Timedelta(gap).total_seconds()
    same_group = np.diff(segment_numbers(len(steps), groups), prepend=0) == 0
    limit = 1.5 * steps[same_group & (steps > 0)].median() if gap is None else gap
    return np.cumsum(~(same_group & steps.between(0, limit).to_numpy(dtype=bool))) - 1


def window_rows(
    rows: int, length: int, segments: ArrayLike | None = None, stride: int = 1
) -> NDArray[np.intp]:
    """Return each row's window as positions, oldest first, padded with its segment's first row.

    A window has `length` rows that are `stride` apart.
    """
    if length < 1:
        raise SimdynError(f"A window has one row or more, not {length}.")
    numbers = segment_numbers(rows, segments)
    first = np.searchsorted(numbers, numbers)
    return np.maximum(np.arange(rows)[:, None] + stride * np.arange(1 - length, 1), first[:, None])
