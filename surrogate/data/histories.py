"""Each row's past as a few fading means, so that any learner can use a long history."""

import numpy as np
from numpy.typing import NDArray

_SPANS, _LONG_SPAN = (3, 10, 30, 100), 300
_ROWS_FOR_THE_LONG_SPAN = 100 * _LONG_SPAN

REACH = 4
"""In spans: older rows would weigh under 2%. Leaving them out bounds what a live sensor keeps."""


def spans_for(rows: int) -> tuple[int, ...]:
    """Return the spans that so many rows can teach: ages, in rows, that weigh about a third."""
    return (*_SPANS, _LONG_SPAN) if rows >= _ROWS_FOR_THE_LONG_SPAN else _SPANS


def fading_means(values: NDArray, runs: NDArray, span: int) -> NDArray:
    """Return each column's mean over a row and the earlier ones of its run, passing over NaN.

    `runs` are numbers that never fall. Where there is no value at all, the mean is 0.
    """
    from scipy.signal import lfilter

    kept, rows, known = 1 - 1 / span, np.arange(len(values)), ~np.isnan(values)
    firsts = np.maximum(np.searchsorted(runs, runs), rows + 1 - REACH * span)
    terms = np.hstack([np.where(known, values, 0), known])
    sums = lfilter([1], [1, -kept], np.vstack([np.zeros(terms.shape[1]), terms]), axis=0)
    totals, weights = np.hsplit(sums[1:] - kept ** (rows + 1 - firsts)[:, None] * sums[firsts], 2)
    return totals / np.where(weights > 1e-6, weights, np.inf)
