"""Exports with a row for each tag and time. Each tag becomes a sheet of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from simdyn.tables.columns import Stacked
from simdyn.tables.expressions import Expression
from simdyn.tables.names import hints_at
from simdyn.tables.numbers import PLACEHOLDER, Cells, mostly_numbers
from simdyn.tables.sheet import Header, Sheet
from simdyn.tables.spec import TableSpec
from simdyn.tables.stamps import find_time
from simdyn.tables.units import is_unit

_GOOD = r"(?i)$|good|ok$|valid$|normal$|measured$|正常|好|良好|有效"
_BAD = r"(?i)bad|uncertain|questionable|doubtful|invalid|坏|无效"
_OPC_GOOD = (192, 255)


def _is_good(codes: np.ndarray, qualities: pd.Index) -> np.ndarray:
    """Return which readings count. Historians disagree on codes, but most readings are good."""
    opc = np.asarray(pd.to_numeric(qualities.to_series(), errors="coerce").between(*_OPC_GOOD))
    said = np.asarray(qualities.str.match(_GOOD)) | opc
    if not said[qualities != ""].any():
        commonest = np.bincount(codes).argmax()
        said[commonest] |= not qualities.str.match(PLACEHOLDER)[commonest]
    return said[codes]


def _without(cells: Cells, good: np.ndarray) -> Cells:
    stored = None if cells.stored is None else np.where(good, cells.stored, np.nan)
    return Cells(pc.if_else(good, cells.text, "Bad"), stored)


def _tag_columns(columns: Stacked) -> list[str]:
    """Return the columns of the tag, the value and any qualities; none if rows are not tags.

    A scenario that speaks of the column of tags wants the rows as they are.
    """
    spec = columns.spec
    if spec.tags is not None:
        return [*map(columns.column, spec.tags)] if spec.tags and columns.find(spec.tags[0]) else []
    tags, values = columns.named("tag"), columns.named("value")
    if not tags or not values:
        return []
    expressions = map(Expression, [*spec.filter, *spec.derive.values()])
    mentioned = [*spec.groups, *(name for each in expressions for name in each.names)]
    return (
        []
        if tags[0] in map(columns.find, mentioned)
        else [tags[0], values[0], *columns.named("quality")]
    )


def by_tag(sheet: Sheet, spec: TableSpec) -> list[Sheet]:
    """Return a sheet for each tag, or else the sheet, without the readings that it calls bad."""
    time = spec.time if spec.time and all(map(Stacked([sheet], spec).find, spec.time)) else ()
    columns = Stacked([sheet], spec.model_copy(update={"time": time}))
    found, place = _tag_columns(columns), columns.positions[0]
    if not found or not (times := find_time(columns, grouped=True)):
        return [_with_qualities(sheet, columns)]
    tag, value, *qualities = found
    cells = sheet.columns[place[value]]
    for column in qualities:
        cells = _without(cells, _is_good(*columns.labels(column)))
    tags, names = columns.labels(tag)
    units, spelled = np.zeros_like(tags), pd.Index([columns.headers[value].unit or ""])
    labels = [*filter(None, map(columns.find, spec.groups)), *columns.named("unit", "plant")]
    for column in columns.named("measure"):
        # "Unit" may be of measure, or the plant's.
        if column not in labels or any(map(is_unit, columns.labels(column)[1])):
            units, spelled = columns.labels(column)
            labels = [label for label in labels if label != column]
    kept = [place[column] for column in dict.fromkeys([*times, *labels])]
    whole = replace(
        sheet, columns=[*(sheet.columns[i] for i in kept), cells], left_out=(), is_tag=True
    )
    sheets = []
    for code, rows in pd.Series(tags).groupby(tags * len(spelled) + units).indices.items():
        name, unit = names[code // len(spelled)] or "no tag", spelled[code % len(spelled)]
        header = Header.of(f"{name} ({unit})" if unit and not name.endswith(f"({unit})") else name)
        headers = [*(sheet.headers[i] for i in kept), header]
        sheets.append(replace(whole.take(rows), headers=headers))
    return [replace(sheets[0], left_out=sheet.left_out), *sheets[1:]]


def _with_qualities(sheet: Sheet, columns: Stacked) -> Sheet:
    """Apply columns of Good and Bad: a lone "Quality" to its row, and others to their left."""
    cells, names = list(sheet.columns), list(columns.headers)
    marks = [name for name in names if hints_at(columns.headers[name], "quality")]
    for name in marks:
        codes, words = columns.labels(name)
        good, place = words.str.match(_GOOD), names.index(name)
        if not good.all() and (good | words.str.match(_BAD)).all() and place:
            alone = marks == [name] == columns.named("quality")
            others = [*find_time(columns), *columns.named("unit", "plant"), name]
            for other in names if alone else [names[place - 1]]:
                if other not in others and mostly_numbers(columns.numbers(other).states):
                    cells[names.index(other)] = _without(
                        cells[names.index(other)], np.asarray(good)[codes]
                    )
    return replace(sheet, columns=cells)
