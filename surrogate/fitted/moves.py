"""How predictions move with some set-points, and what a move is worth within its limits."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    from surrogate.fitted.surrogate import Surrogate

_REACH = 2  # standard deviations of the inputs, over which a surrogate's error is taken to turn
_USUAL_DISTANCE = 0.5  # of the way to the rim of the region: where intervals were measured
_CAUTION = 0.2  # of a gain's half-width counts against it, so that an idle input is left alone
_SCANNED = 33  # points along a free input, among which jumps are sought
_INFEASIBLE = 1e3  # above the arcsinh of any float


class Response:
    """How one surrogate's predictions for a table's rows move with the `free` columns."""

    def __init__(self, fitted: "Surrogate", data: Any, free: list[str], trusts: bool) -> None:
        self.fitted, new = fitted, fitted.read(data)
        self.now = fitted.predict(new.table)
        self.inputs = new.rows.inputs.sort_index()
        self.groups = pd.Series(new.rows.groups, new.rows.inputs.index).sort_index().to_numpy()
        self.scales = fitted.scales(new).sort_index().to_numpy()
        own = {new.table.find(name): name for name in fitted.inputs}
        self.free = {place: own[column] for place, column in enumerate(free) if column in own}
        simulated = fitted.simulator.inputs.values() if fitted.simulator else ()
        self.unsimulated = [name for name in self.free.values() if name not in simulated]
        self.trusts = trusts and not self.unsimulated
        self.jumps = np.zeros((len(self.now), len(free)))

    @cached_property
    def levels(self) -> dict[int, NDArray]:
        """The only values that a switch or a count may take, by its place among the free inputs."""
        regions = [self.fitted.region(group) for group in self.fitted.groups] or [
            self.fitted.region()
        ]
        return {
            place: np.unique(np.concatenate([region.levels[name] for region in regions]))
            for place, name in self.free.items()
            if not self.trusts and all(name in region.levels for region in regions)
        }

    def on_levels(self, setpoints: NDArray) -> NDArray:
        """Return set-points over (..., free input), with each switch at its nearest level."""
        setpoints = setpoints.copy()
        for place, levels in self.levels.items():
            nearest = np.abs(setpoints[..., place, None] - levels).argmin(axis=-1)
            setpoints[..., place] = levels[nearest]
        return setpoints

    def find_jumps(self, rows: NDArray, present: NDArray, low: NDArray, high: NDArray) -> None:
        """Measure the largest jump of the rows' predictions along each free input.

        Trees jump where a plant does not, so their errors need not cancel over a small move.
        """
        for place in self.free.keys() - self.levels.keys():
            scan = present[:, None].repeat(_SCANNED, axis=1)
            scan[..., place] = np.linspace(low[:, place], high[:, place], _SCANNED, axis=1)
            values = self.at(rows.repeat(_SCANNED), np.vstack(list(scan)))["value"].to_numpy()
            # A third difference all but ignores a smooth curve, and is twice a jump.
            jumps = np.abs(np.diff(values.reshape(len(rows), -1), 3)).max(axis=1) / 2
            self.jumps[rows, place] = np.fmin(jumps, self.half[rows])

    def at(self, rows: NDArray, setpoints: NDArray) -> pd.DataFrame:
        """Return each `value` for rows of one group, at these set-points.

        `half` is the half-width of its change, and `strays` is how far it lies beyond what was run.
        `doubt` widens its own interval: toward the rim, a missed bend grows as the square.
        """
        fitted, now = self.fitted, self.now.iloc[rows]
        group = self.groups[rows[0]] if fitted.groups else None
        firsts, back = np.unique(rows, return_inverse=True)
        present = self.inputs.iloc[firsts]
        moved = self.inputs.iloc[rows].assign(**{n: setpoints[:, i] for i, n in self.free.items()})
        both = fitted.evaluate(pd.concat([present, moved]), group).to_numpy()
        learned, simulated = (both[len(firsts) :] - both[back]).T
        region = fitted.region(group)
        before, after = (
            x[region.names].fillna(dict(zip(region.names, region.mean, strict=True))).to_numpy()
            for x in (present, moved)
        )
        widths = np.where(region.high > region.low, region.high - region.low, 1)
        beyond = np.abs(after - after.clip(region.low, region.high)) / widths
        distance = region.distance(after)
        strays = np.maximum(distance - 1, 0) + beyond.sum(axis=1)
        outside = (strays > 0) | now["outside"].to_numpy(bool)
        change = np.where(outside & self.trusts, simulated, learned) * self.scales[rows]
        steps = after - before[back]
        apart = np.maximum(
            np.square(steps @ region.whitening).sum(axis=1),
            np.square(4 * steps / widths).sum(axis=1),
        )
        # Few rows lie near the ends of a range, however near a point there is to those few.
        to_ends = np.square((2 * after - region.low - region.high) / widths)
        rim = np.maximum(distance, np.where(steps != 0, to_ends, 0).max(axis=1))
        # The errors before and after a move cancel for a small one, and add up for a large one.
        share = np.sqrt(-2 * np.expm1(-apart / (2 * _REACH**2)))
        moves = setpoints[:, list(self.free)] != present[list(self.free.values())].to_numpy()[back]
        jumps = (self.jumps[rows][:, list(self.free)] * moves).sum(axis=1)
        return pd.DataFrame(
            {
                "value": now["prediction"].to_numpy() + change,
                "half": np.minimum(share * self.half[rows] + jumps, 2**0.5 * self.half[rows]),
                "strays": 0 * strays if self.trusts else strays,
                "outside": outside,
                "doubt": np.square(rim.clip(_USUAL_DISTANCE, 1) / _USUAL_DISTANCE),
            }
        )

    @property
    def half(self) -> NDArray:
        """The half-width of each row's own prediction."""
        now = self.now
        return np.maximum(now["upper"] - now["prediction"], now["prediction"] - now["lower"]).values

    def excess(self, rows: NDArray, found: pd.DataFrame, ends: tuple[float, float]) -> NDArray:
        """Return how far the intervals of what was `found` pass the `ends`, in half-widths."""
        values, doubt = found["value"].to_numpy(), found["doubt"].to_numpy()
        now, half = self.now["prediction"].to_numpy()[rows], self.half[rows]
        growth = np.divide(values, now, out=np.ones(len(rows)), where=np.abs(now) > half)
        wide = half * doubt * np.maximum(growth, 1)  # errors often grow with the value
        past = np.maximum(ends[0] - (values - wide), values + wide - ends[1])
        return np.maximum(past, 0) / np.maximum(half, 1e-12)


@dataclass(frozen=True)
class Question:
    """The target's response, and each limited one with its ends. `sign` is 1 to lower it."""

    target: Response
    limits: list[tuple[Response, tuple[float, float]]]
    sign: int

    @cached_property
    def present(self) -> NDArray:
        """The free inputs as they are."""
        return self.target.inputs[list(self.target.free.values())].to_numpy()

    def judge(self, rows: NDArray, setpoints: NDArray) -> pd.DataFrame:
        """Return each candidate's `gain`, its `half`-width, and how far it `misses` the limits."""
        found = self.target.at(rows, setpoints)
        found["gain"] = self.sign * (
            self.target.now["prediction"].to_numpy()[rows] - found["value"]
        )
        found["misses"], present = found["strays"], self.present[rows]
        for number, (other, ends) in enumerate(self.limits):
            its = other.at(rows, setpoints)
            # Trees level off where rows thin out, so the first half's trend must fit too.
            halfway = other.at(rows, (present + setpoints) / 2)["value"]
            onward = its.assign(value=2 * halfway - other.now["prediction"].to_numpy()[rows])
            excess = np.maximum(other.excess(rows, its, ends), other.excess(rows, onward, ends))
            found["misses"] += its["strays"] + excess
            found["outside"] |= its["outside"]
            found[number] = its["value"]
        return found

    def loss(self, rows: NDArray, setpoints: NDArray) -> NDArray:
        """Return what to make small: the feasible by their gain, then the rest by their miss."""
        found = self.judge(rows, setpoints)
        worth, misses = (found["gain"] - _CAUTION * found["half"]).values, found["misses"].values
        losses = np.where(misses == 0, -np.arcsinh(worth), _INFEASIBLE + np.arcsinh(misses))
        return np.nan_to_num(losses, nan=2 * _INFEASIBLE)
