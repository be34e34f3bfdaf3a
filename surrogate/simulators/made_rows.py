"""Simulated rows: stretches of the measured ones, moved to other levels and run through a model."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn.files import StrPath
from simdyn.tables import read_table
from surrogate.data.observations import Observations
from surrogate.simulators.base import Adjustment

if TYPE_CHECKING:
    from simdyn.experiments import TrainingSet
    from surrogate.simulators.model import ModelSimulator

_BLOCK_ROWS = 8
_RUN_ROWS = 40  # of a model without memory, whose runs only serve learners' windows
_MOVED_SHARE = 0.75
_NOISE = 0.05  # of an input's simulated range
_DRAWN_FROM = "measured row"


def training_set(
    simulator: "ModelSimulator",
    adjustment: Adjustment,
    rows: Observations,
    seed: int,
    output: StrPath | None = None,
) -> "TrainingSet":
    """Return the simulated rows, each with the position of the measured row that it came from."""
    from simdyn.experiments import generate

    setup, places = simulator.setup(adjustment.constants), np.flatnonzero(rows.measured)
    start, step, length = setup.times[0], setup.saved_step, _RUN_ROWS
    clock, wanted = {}, simulator.section.rows
    if simulator.through_time:
        usual, own = simulator.binding.length, setup.time_step
        step = own * round(usual / own) if usual > own else own / round(own / usual)
        clock = {"TIME STEP": min(own, step), "SAVEPER": step}
        length = min(len(places), wanted)
    log = {"time": start + step * np.arange(len(places)), _DRAWN_FROM: places}
    drivers: dict[str, str] = {}
    series = {}
    for variable, column in simulator.inputs.items():
        seen, link = rows.inputs[column].to_numpy()[places], simulator.binding.links[variable]
        drivers[variable] = name = f"driver {len(drivers)}"
        log[name] = link.to_model(seen)
        if not np.isin(seen, (0, 1)).all():  # a flag has no levels between its own
            low, high = link.to_model(_reach(simulator, variable, seen))
            moves = {"explore": _MOVED_SHARE, "noise": _NOISE * (high - low), "relative": False}
            series[variable] = moves | {"low": low, "high": high}
    return generate(
        simulator.model,
        output,
        data=read_table(pd.DataFrame(log), {"time": "time"}),
        drivers=drivers,
        carry=[_DRAWN_FROM],
        series=series,
        block=_BLOCK_ROWS,
        runs=-(-wanted // length),
        outputs=[simulator.output],
        overrides=setup.overrides | clock | {"FINAL TIME": start + step * (length - 1)},
        independent=not simulator.through_time,
        within_ranges=False,
        seed=seed,
    )


def made_rows(
    simulator: "ModelSimulator", adjustment: Adjustment, rows: Observations, seed: int
) -> Observations:
    """Return the training set as rows. Columns that the model does not read keep their values."""
    made = training_set(simulator, adjustment, rows, seed).rows[: simulator.section.rows]
    *moved, target, drawn_from = made.iloc[:, 3:].to_numpy().T
    inputs = rows.inputs.iloc[drawn_from.astype(int)].reset_index(drop=True)
    links = simulator.binding.links
    for (variable, column), values in zip(simulator.inputs.items(), moved, strict=True):
        inputs[column] = links[variable].to_column(values)
    target = adjustment.applied(links[simulator.output].to_column(target))
    return Observations.of(inputs, target, made["run"].to_numpy(), np.arange(len(made)))


def _reach(simulator: "ModelSimulator", variable: str, seen: NDArray) -> NDArray:
    """Return an input's range in the simulated rows."""
    low, high = seen.min(), seen.max()
    if variable in simulator.section.vary:
        return np.sort(high * np.array(simulator.section.vary[variable]))
    margin, (least, most) = max((high - low) / 2, 0.05 * abs(high)), simulator.limits(variable)
    # The model's limits give way to what was measured, and a positive input stays so.
    floor = np.fmin(np.fmax(least, low / 4 if low >= 0 else -np.inf), low)
    return np.array([max(low - margin, floor), np.fmin(high + margin, np.maximum(most, high))])
