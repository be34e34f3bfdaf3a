"""What sources must share to be joined: their units' labels, a clock, and rows."""

import numpy as np
import pandas as pd

from simdyn.errors import TableError
from simdyn.tables import limits
from simdyn.tables.clocks import Clock, find_clock, may_keep_summer_time
from simdyn.tables.columns import label_key
from simdyn.tables.names import is_named
from simdyn.tables.overlaps import Stretches, overlaps
from simdyn.tables.parts import Part
from simdyn.tables.sheet import name_key
from simdyn.tables.source import Stack
from simdyn.tables.spans import DAY, are_years, year_starts
from simdyn.tables.spec import TableSpec

_MONTH = 365.25 / 12 * DAY


def label_columns(stacks: list[Stack], groups: list[str]) -> list[dict[str, str]]:
    """Return each source's columns of units and plants, by a key that the sources share."""
    found: list[dict[str, str]] = []
    for stack in stacks:
        keys: dict[str, str] = {}
        stated = [*filter(None, map(stack.columns.find, groups))]
        for column in [*stated, *stack.columns.stored]:
            roles = [r for r in ("plant", "unit") if is_named(stack.columns.headers[column], r)]
            if roles or column in stated:
                keys.setdefault(roles[0] if roles else name_key(column), column)
        found.append(keys)
    telling = set()
    seen: dict[tuple[str, str], str] = {}
    for stack, keys in zip(stacks, found, strict=True):
        for key, column in keys.items():
            first, *others = map(label_key, stack.columns.labels(column)[1])
            # Two systems may spell one unit differently, but then they record different things.
            rivals = [seen.setdefault((key, name_key(c)), first) != first for c in stack.readings]
            if others or any(rivals) or column in map(stack.columns.find, groups):
                telling.add(key)
    return [{key: column for key, column in keys.items() if key in telling} for keys in found]


def one_clock(stacks: list[Stack], spec: TableSpec) -> Clock:
    """Put the sources on one clock, or refuse those that cannot be."""
    stamps = []
    for stack in stacks:
        stack.check_times(np.arange(len(stack.columns)))
        if stack.stamps is None:
            raise TableError(
                f"{stack.columns.source}: its columns differ from the other files', and it has no "
                "time to join them on. Add a column of dates, or give it the same columns."
            )
        stamps.append(stack.stamps)
    for i, stack in enumerate(stacks):
        if not stamps[i].dated and any(each.dated for each in stamps):
            if not are_years(stamps[i].written):
                raise TableError(
                    f"{stack.columns.place(0, stack.time_columns[0])}: the times are numbers, and "
                    "those of another file are dates. Write dates in both."
                )
            stack.stamps = stamps[i] = stamps[i]._replace(written=year_starts(stamps[i].written))
    clock = find_clock(stamps, spec.zone)
    bare = [i for i, each in enumerate(stamps) if each.offsets is None and each.within_days]
    if bare and clock.offset is not None and not clock.offset and not spec.zone:
        raise TableError(
            f"{stacks[bare[0]].columns.source}: its times have no zone, and another file's are in "
            'UTC. Set zone under [data] in the scenario to the plant\'s, such as "Asia/Shanghai", '
            'or to "UTC".'
        )
    standard = [i for i in bare if stamps[i].standard]
    for stack, own in zip(stacks, stamps, strict=True):
        if standard and not spec.zone and not clock.shifts.any() and may_keep_summer_time(own):
            raise TableError(
                f"{stack.columns.source}: its times may be summer time, while "
                f"{stacks[standard[0]].columns.source} is in standard time. Set zone under [data] "
                'in the scenario to the plant\'s, such as "America/Chicago", or "America/Phoenix" '
                "where clocks never change."
            )
    return clock


def _grid(anchor: float, step: float, first: float, last: float, clock: Clock | None) -> np.ndarray:
    """Return edges a step apart through the anchor, from `first` to `last` at least."""
    counts = np.arange((first - anchor) // step - 2, (last - anchor) // step + 3)
    if clock is None or step < 0.9 * DAY:
        return anchor + step * counts
    local = clock.local(np.array([anchor]).astype("datetime64[us]"))
    if step > 0.9 * _MONTH and local == local.astype("datetime64[M]"):
        edges = local.astype("datetime64[M]") + round(step / _MONTH) * counts.astype(int)
    else:
        edges = local + (round(step / DAY) * counts).astype("timedelta64[D]")
    return clock.standard(edges.astype("datetime64[us]")).astype(float)


def joined_rows(parts: list[Part], base: Part, step: float | None) -> Stretches:
    """Return the rows of `base`, and more of their length wherever only other parts have readings.

    With a `step`, all the rows are of that length.
    """
    first, last = min(p.rows.starts.min() for p in parts), max(p.rows.ends.max() for p in parts)
    clock = base.timeline.clock if base.timeline.dated else None
    anchor = base.rows.starts.min()
    if step and clock:
        midnight = clock.local(base.timeline.spans.starts).min().astype("datetime64[D]")
        anchor = clock.standard(np.array([midnight], "datetime64[us]")).astype(float)[0]
    keys, own = list(base.keys), {} if step else base.rows.by_unit()
    units = dict.fromkeys(unit for part in parts for unit in part.rows.by_unit(keys))
    limits.check_size(base.columns.source, int((last - first) / (step or base.step)), len(units))
    grid = _grid(anchor, step or base.step, first, last, clock)
    frames = []
    for unit in units:
        rows = own.get(unit, np.empty(0, int))
        rows = rows[np.diff(base.rows.starts[rows], prepend=-np.inf) > 0]
        starts, ends = base.rows.starts[rows], base.rows.ends[rows]
        edges = np.unique(np.concatenate([grid, starts, ends]))
        free = np.append(-np.inf, ends)[np.searchsorted(starts, edges[:-1], "right")] <= edges[:-1]
        frame = {
            "_start": np.append(starts, edges[:-1][free]),
            "_end": np.append(ends, edges[1:][free]),
            "_own": np.arange(len(starts) + free.sum()) < len(starts),
        }
        frames.append(pd.DataFrame(frame | dict(zip(keys, unit, strict=True))))
    every = pd.concat(frames).sort_values("_start", kind="stable", ignore_index=True)
    joined = Stretches(every["_start"].to_numpy(), every["_end"].to_numpy(), every[keys])
    kept = every["_own"].to_numpy(copy=True)
    spare = joined.take(np.flatnonzero(~kept))
    for part in parts:
        covered = overlaps(part.rows, spare).sum(axis=1) >= spare.lengths / 2
        kept[np.flatnonzero(~every["_own"])[covered]] = True
    return joined.take(np.flatnonzero(kept))
