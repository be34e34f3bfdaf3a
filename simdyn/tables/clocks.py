"""Summer time: putting stamps on a clock that never jumps, and back on the plant's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

HOUR = np.timedelta64(3_600_000_000, "us")
_NONE = 0 * HOUR

# One zone for each rule of changing clocks that plants live under.
_ZONES = [
    *("America/New_York", "Europe/Berlin", "Europe/London", "Europe/Athens"),
    *("Australia/Sydney", "Pacific/Auckland", "America/Santiago", "America/Mexico_City"),
]
_RARE = 0.001  # The share of hours lost, below which one at the change of clocks is no accident.


class Stamps(NamedTuple):
    """Times as written: dates or numbers, NaT or NaN where a cell is not one."""

    written: np.ndarray
    offsets: np.ndarray | None = None
    """How far each is ahead of UTC, if the file says."""
    ending: bool = False
    """Whether they are the ends of their rows."""
    monthly: bool = False
    standard: bool = False
    """Whether the file says that they ignore summer time."""

    @property
    def dated(self) -> bool:
        """Whether they are dates."""
        return self.written.dtype.kind == "M"

    @property
    def instants(self) -> np.ndarray:
        """The times in UTC if they have offsets, and else as written."""
        return self.written if self.offsets is None else self.written - self.offsets

    @property
    def within_days(self) -> bool:
        """Whether they tell parts of a day apart."""
        intervals = np.diff(distinct(self.instants))
        return self.dated and bool(len(intervals)) and bool(intervals.min() < 18 * HOUR)


def distinct(times: np.ndarray) -> np.ndarray:
    """Return the times that occur, in order. Most logs are so already."""
    times = times[~np.isnan(times)]
    return times if (times[1:] > times[:-1]).all() else np.unique(times)


@dataclass(frozen=True)
class Clock:
    """A plant's wall clock. `shifts` are how far it is ahead of standard time around `changes`.

    `offset` is how far standard time is ahead of UTC, if that is known.
    """

    changes: np.ndarray
    shifts: np.ndarray
    offset: np.timedelta64 | None = None

    @classmethod
    def steady(cls) -> Self:
        """Return a clock with no summer time."""
        return cls(np.array([], "datetime64[us]"), np.array([_NONE]))

    @classmethod
    def of_offsets(cls, written: np.ndarray, offsets: np.ndarray) -> Self:
        """Return the clock that shows these times at these offsets. The least is standard time."""
        order = np.argsort(written - offsets)[: np.count_nonzero(~np.isnat(written))]
        shifts = offsets[order] - offsets[order].min()
        changed = np.flatnonzero(shifts[1:] != shifts[:-1]) + 1
        changes = (written[order] - shifts)[changed]
        return cls(changes, shifts[np.append(0, changed)], offsets[order].min())

    @classmethod
    def of_zone(cls, zone: str, times: np.ndarray) -> Self:
        """Return a zone's clock in the years of these times."""
        years = np.unique(distinct(times).astype("datetime64[Y]"))
        hours = np.unique(years[:, None] + np.arange(-48, 368 * 24) * HOUR)
        local = pd.DatetimeIndex(hours, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
        return cls.of_offsets(local, local - hours)

    def local(self, standard: np.ndarray) -> np.ndarray:
        """Return what the wall clock shows at standard times."""
        return standard + self.shifts[np.searchsorted(self.changes, standard, "right")]

    def standard(self, local: np.ndarray, again: np.ndarray | bool = True) -> np.ndarray:
        """Return standard times. `again` picks the later pass through an hour that comes twice."""
        pairs = self.shifts[:-1], self.shifts[1:]
        first, second = (
            np.searchsorted(self.changes + pick(*pairs), local, "right")
            for pick in (np.maximum, np.minimum)
        )
        return local - self.shifts[np.where(again, second, first)]

    def signs(self, local: np.ndarray) -> tuple[int, int, int]:
        """Count the changes at which times skip the hour, pass it twice, and run straight on."""
        ordered = np.sort(local)
        starts = self.changes + np.minimum(self.shifts[:-1], self.shifts[1:])
        edges = np.searchsorted(ordered, starts[:, None] + np.arange(-2, 3) * HOUR)
        earlier, before, during, after = np.diff(edges).T
        forward = self.shifts[1:] > self.shifts[:-1]
        skipped = forward & (earlier > 0) & (before > 0) & (during == 0) & (after > 0)
        passes = np.array([len(distinct(ordered[a:b])) for a, b in edges[:, 2:4]])
        twice = ~forward & (during > passes) & (during > 1.5 * np.maximum(before, after))
        return int(skipped.sum()), int(twice.sum()), int(((during > 0) & forward).sum())

    def times_of(self, stamps: Stamps, units: np.ndarray) -> np.ndarray:
        """Return stamps in standard time. Those that ignore summer time are in it already."""
        if stamps.offsets is not None and self.offset is not None:
            return stamps.instants + self.offset
        if not stamps.dated or not self.shifts.any():
            return stamps.written
        if not stamps.within_days:
            return self.standard(stamps.written)
        lag = max(_lags(stamps), key=lambda lag: _fit(self.signs(stamps.written - lag)))
        local = stamps.written - lag
        *changes, straight = self.signs(local)
        if straight or (stamps.standard and not any(changes)):
            return stamps.written
        again = np.zeros(len(local), bool)
        twice = np.flatnonzero(self.standard(local, False) != self.standard(local, True))
        again[twice] = pd.DataFrame({"time": local[twice], "unit": units[twice]}).duplicated()
        return self.standard(local, again) + lag


def _lags(stamps: Stamps) -> list[np.timedelta64]:
    """Hours named by their ends skip and repeat an hour later than the wall clock does."""
    return [_NONE, HOUR] if stamps.ending else [_NONE]


def _fit(signs: tuple[int, int, int]) -> int:
    return -1 if signs[2] else signs[0] + signs[1]


def _shown_by(stamps: Stamps) -> Clock | None:
    """Return the clock whose changes explain the hours that stamps skip and repeat."""
    times = distinct(stamps.written)
    hours = distinct(times.astype("datetime64[h]"))
    lost = np.count_nonzero(np.diff(hours) == 2 * HOUR)
    repeated = len(times) < len(stamps.written)
    for zone in _ZONES if stamps.within_days and (lost or repeated) else ():
        clock = Clock.of_zone(zone, times)
        for skipped, twice, straight in (clock.signs(stamps.written - n) for n in _lags(stamps)):
            if not straight and (twice or (skipped and lost <= skipped + _RARE * len(hours))):
                return replace(clock, offset=None)
    return None


def may_keep_summer_time(stamps: Stamps) -> bool:
    """Return whether hours reach into North America's summer time with no sign of ignoring it."""
    if stamps.standard or not stamps.within_days:
        return False
    clock = Clock.of_zone(_ZONES[0], stamps.written)
    in_summer = (clock.local(stamps.written) > stamps.written).any()
    return bool(in_summer) and not clock.signs(stamps.written)[2]


def find_clock(files: Sequence[Stamps], zone: str | None) -> Clock:
    """Return the plant's clock: that of the `zone`, or else the one that the files' stamps show."""
    files = [stamps for stamps in files if stamps.dated and not np.isnat(stamps.written).all()]
    if zone and files:
        return Clock.of_zone(zone, np.concatenate([stamps.written for stamps in files]))
    stated = [Clock.of_offsets(s.written, s.offsets) for s in files if s.offsets is not None]
    # UTC is nobody's wall clock while a file has another.
    stated = [clock for clock in stated if clock.offset or clock.shifts.any()] or stated
    shown = [_shown_by(stamps) for stamps in files if stamps.offsets is None]
    clock = max([Clock.steady(), *stated, *filter(None, shown)], key=lambda c: len(c.changes))
    offsets = [each.offset for each in stated if each.offset is not None]
    return replace(clock, offset=min(offsets, default=None))
