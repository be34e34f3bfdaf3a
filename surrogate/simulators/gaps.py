"""The rows after a gap in a log, whose simulated stocks hang on what the drivers did unseen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from surrogate.data.observations import Observations
from surrogate.simulators.base import Adjustment
from surrogate.simulators.model import ModelSimulator

_GAP = 3  # usual steps between two rows
_TOLERATED = 0.25  # of the model's usual error
_MOST_IN_DOUBT = 0.5  # of the readings; a model that forgets more slowly is no better off without


def in_doubt(
    simulator: ModelSimulator, rows: Observations, calibrate: Callable[[Observations], Adjustment]
) -> NDArray:
    """Return the measured rows whose simulated value moves if a driver strays within a gap.

    To learn from them would take the stocks' error there for a fault of the model.
    """
    doubtful, columns = np.zeros(len(rows), bool), list(dict.fromkeys(simulator.inputs.values()))
    is_driven = rows.complete & rows.inputs[columns].notna().all(axis=1).to_numpy()
    driven = rows.take(is_driven)
    steps = np.diff(driven.times) / rows.step * (driven.groups[1:] == driven.groups[:-1])
    if not (columns and len(before := np.flatnonzero(steps > _GAP)) and driven.measured.any()):
        return doubtful
    adjustment = calibrate(rows.only_measured_at(is_driven))
    plain, squares = simulator.predict(adjustment, driven), np.zeros(len(driven))
    for column in columns:
        filled = _with_strays(driven, column, before, steps[before])
        strayed = np.delete(simulator.predict(adjustment, filled), _new_places(before))
        squares += (strayed - plain) ** 2
    usual = np.median(np.abs(plain - driven.target)[driven.measured])
    doubtful[is_driven] = driven.measured & (squares > (_TOLERATED * usual) ** 2)
    return doubtful & (doubtful.sum() < _MOST_IN_DOUBT * rows.measured.sum())


def _with_strays(rows: Observations, column: str, before: NDArray, steps: NDArray) -> Observations:
    """Return the rows with one more amid each gap, where a column has made its usual move.

    It moves towards the middle of its range, so that the model meets no value that is new to it.
    """
    filled, new = rows.take(np.sort(np.r_[: len(rows), before])), _new_places(before)
    values, times = filled.inputs.to_numpy(copy=True), filled.times.copy()
    values[new] = (values[new] + values[new + 1]) / 2
    times[new] += steps // 2 * rows.step
    seen, place = rows.inputs[column].to_numpy(), list(rows.inputs).index(column)
    lags = np.minimum(2 ** np.log2(steps / 2).round().astype(int), len(rows) - 1)
    moves = {lag: np.abs(seen[lag:] - seen[:-lag]).mean() for lag in set(lags)}
    towards = np.where(values[new, place] > (seen.min() + seen.max()) / 2, -1, 1)
    strays = values[new, place] + towards * [moves[lag] for lag in lags]
    values[new, place] = strays.clip(seen.min(), seen.max())
    return replace(filled, inputs=pd.DataFrame(values, columns=rows.inputs.columns), times=times)


def _new_places(before: NDArray) -> NDArray:
    return before + 1 + np.arange(len(before))
