"""Sums over planned rows, with an interval that counts drift."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from simdyn.binding import time_kind, timing
from simdyn.errors import TableError
from simdyn.tables import compatible, convert
from simdyn.tables.quantities import row_hours
from simdyn.tables.units import measure
from surrogate.fitted.new_rows import NewRows

if TYPE_CHECKING:
    from surrogate.fitted.surrogate import Surrogate

_HOUR, _DAY = 3600, 86400


@dataclass(frozen=True, eq=False)
class Outlook:
    """A running total in a `unit`. By time, `path` has its `prediction` and `deviation`.

    Its first `known` times are those of the readings so far, of which so many were `estimated`.
    """

    target: str
    unit: str | None
    coverage: float
    path: pd.DataFrame
    known: int
    estimated: int

    def band(self, coverage: float) -> pd.DataFrame:
        """Return the running total's `prediction`, `lower` and `upper` by time."""
        centre, half = self.path["prediction"], ndtri((1 + coverage) / 2) * self.path["deviation"]
        return pd.DataFrame({"prediction": centre, "lower": centre - half, "upper": centre + half})

    @property
    def total(self) -> pd.Series:
        """The sum's `prediction`, `lower` and `upper`."""
        return self.band(self.coverage).iloc[-1].rename(self.unit or self.target)

    @property
    def so_far(self) -> float:
        """The sum of the readings so far."""
        return float(self.path["prediction"].iloc[self.known - 1]) if self.known else 0.0

    def chance(self, allowance: float) -> float:
        """Return the probability that the sum exceeds an allowance."""
        centre, deviation = self.path.iloc[-1]
        return float(ndtr((centre - allowance) / deviation) if deviation else centre > allowance)

    def dates(self, allowance: float) -> dict[str, Any]:
        """Return the `earliest`, `likely` and `latest` time to pass it; None if not in the plan."""
        band, lines = self.band(self.coverage), ("upper", "prediction", "lower")
        passed = (next(iter(band.index[band[line] > allowance]), None) for line in lines)
        return dict(zip(("earliest", "likely", "latest"), passed, strict=True))


def outlook(fitted: "Surrogate", planned: Any, so_far: Any) -> Outlook:
    """Return the running total. The readings replace any planned rows up to their last time."""
    steps, estimated, new = [], 0, _read_once_each(fitted, planned)
    shares = pd.Series(1.0, new.rows.inputs.index)
    if so_far is not None:
        past = _read_once_each(fitted, so_far)
        past.table.column(fitted.target)
        known, estimated = _readings(fitted, past)
        steps, fitted = [known], fitted.update(past.table)
        if time_kind(new.table) == fitted.signature.time_kind != "rows":
            shares[:] = _shares_still_ahead(fitted, new, past)
    if (cautions := new.cautions[shares > 0]).ne("").mean() > 0.5:
        raise TableError(
            f"{new.table.source}: the rows have another length, and each would be predicted "
            f"{cautions.max()}. Give the plan in rows of that length."
        )
    weights = _weights(fitted, new) * shares
    for own, memory, rows, _ in fitted.stretches(new):
        level = own.errors.latest_level(memory.track) if fitted.updated else memory.level
        followed = own.follow(memory, rows, fitted.signature, fitted.simulator, False, False)
        ahead = shares[rows.inputs.index].to_numpy() > 0
        lost = ahead & np.isnan(followed.unlevelled)
        _refuse_gaps(new, rows.inputs.index[lost], followed.columns["note"][lost])
        if (ahead := ahead & ~lost).any():
            times, weight = rows.times[ahead], weights[rows.inputs.index[ahead]].to_numpy()
            centre, half = own.errors.sums(level, followed.unlevelled[ahead], times, weight)
            if not fitted.updated:
                centre = np.cumsum(weight * followed.columns["prediction"][ahead])
            # Units share their fuel and weather, so their errors are taken to add up in full.
            sums = {"prediction": centre, "deviation": half / own.errors.deviations}
            steps.append(pd.DataFrame({k: np.diff(v, prepend=0) for k, v in sums.items()}, times))
    for group in set(new.rows.groups):
        if not fitted.model_for(group):
            raise TableError(f'{new.table.source}: "{group}" was not learned from.')
    if not steps:
        raise TableError(f"{new.table.source}: no row can be predicted, so there is no total.")
    path = pd.concat(steps).groupby(level=0).sum().cumsum().rename_axis("time")
    known_times = int((path.index <= steps[0].index.max()).sum()) if so_far is not None else 0
    if (times := new.table.times(repeats=True)) is not None and times.dtype.kind == "M":
        path.index = pd.to_datetime(path.index, unit="s")
    coverage = fitted.scenario.intervals.coverage
    return Outlook(fitted.target, _summed_unit(fitted.unit), coverage, path, known_times, estimated)


def _read_once_each(fitted: "Surrogate", data: Any) -> NewRows:
    """Return a table's rows. A time that comes twice is refused, as it would count twice."""
    new = fitted.read(data)
    counted = ~new.reasons[new.table.index].str.startswith("left out").to_numpy(bool)
    new.table.take(counted).times()
    return new


def _has_no_length(new: NewRows) -> bool:
    """Return whether the rows have one date, from which a table can only guess at a day."""
    if time_kind(new.table) != "dates":
        return False
    times, spans = timing(new.table, repeats=True)
    return bool(np.ptp(times) == 0 and (spans == _DAY).all())


def _spans(fitted: "Surrogate", new: NewRows) -> NDArray:
    """Return how long each row lasts, as the rows' times count."""
    if _has_no_length(new):
        return np.full(len(new.rows), fitted.signature.step)
    spans = timing(new.table, repeats=True)[1] * fitted.signature.time_scale(new.table)
    return spans[new.table.index.get_indexer(new.rows.inputs.index)]


def _shares_still_ahead(fitted: "Surrogate", new: NewRows, past: NewRows) -> NDArray:
    """Return each planned row's share that lies after the readings. Refuse one that they skip."""
    shares, spans = np.ones(len(new.rows)), _spans(fitted, new)
    read_to, read = past.rows.times + _spans(fitted, past), past.rows.by_group()
    for group, own in new.rows.by_group().items():
        if group not in read:
            continue
        starts, ends = past.rows.times[read[group]], read_to[read[group]]
        times, span = new.rows.times[own], spans[own]
        if _has_no_length(past):  # a lone month may be dated by any of its days
            holds = (times <= starts[0]) & (starts[0] < times + span)
            if (same := holds & np.isclose(span, fitted.signature.step, rtol=0.15)).any():
                starts, ends = times[same], (times + span)[same]
        shares[own] = ((times + span - ends[-1]) / span).round(6).clip(0, 1)
        following = starts[ends.searchsorted(times, "right").clip(max=len(ends) - 1)]
        places = new.rows.inputs.index[own[following >= times + span]]
        _refuse_gaps(new, places, ["the readings so far skip this time"] * len(places))
    return shares


def _readings(fitted: "Surrogate", past: NewRows) -> tuple[pd.DataFrame, int]:
    """Return each past row's amount by time, and how many had no sound reading."""
    steps, estimated, weights = [pd.DataFrame()], 0, _weights(fitted, past)
    for own, memory, rows, _ in fitted.stretches(past):
        followed = own.follow(memory, rows, fitted.signature, fitted.simulator, True, False)
        corrected, upper = followed.columns["corrected"], followed.columns["corrected_upper"]
        unread, weight = np.isnan(followed.sound), weights[rows.inputs.index].to_numpy()
        lost = unread & np.isnan(corrected)
        _refuse_gaps(past, rows.inputs.index[lost], followed.columns["note"][lost])
        estimated += int((unread & ~lost).sum())
        amounts = {
            "prediction": np.where(unread, corrected, followed.sound),
            "deviation": unread * (upper - corrected) / own.errors.deviations,
        }
        steps.append(pd.DataFrame(amounts, rows.times).fillna(0).mul(weight, axis=0))
    return pd.concat(steps), estimated


def _refuse_gaps(new: NewRows, places: pd.Index, notes: Any) -> None:
    """Refuse rows without a prediction, unless the unit is off in them or a filter drops them."""
    for place, note in zip(places, notes, strict=True):
        if not (reason := new.reasons[place] or note).startswith(("outage", "left out")):
            raise TableError(
                f"{new.table.place(new.table.index.get_loc(place))}: {reason}, so the total would "
                "lack this row. Fill it in, or remove the row."
            )


def _summed_unit(unit: str | None) -> str | None:
    """Return the unit of a sum: that of a rate's amount, if it names one."""
    amount = (unit or "").partition("/")[0]
    return amount if measure(unit) == "rate" and compatible(unit or "", f"{amount}/h") else unit


def _weights(fitted: "Surrogate", new: NewRows) -> pd.Series:
    """Return what a usual row's target of 1 adds to the sum in each row."""
    weights, unit = fitted.scales(new), fitted.unit
    if not unit or (amount := _summed_unit(unit)) == unit:
        return weights
    hours = row_hours(new.table, fitted.target)
    if _has_no_length(new) and fitted.signature.time_kind == "dates":
        hours[:] = fitted.signature.step / _HOUR
    return weights * hours * new.table.operating(fitted.target) * convert(1.0, unit, f"{amount}/h")
