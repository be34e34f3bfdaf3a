"""From files or a DataFrame to a table."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from simdyn.errors import TableError, did_you_mean
from simdyn.files import StrPath, read_bytes
from simdyn.tables import limits
from simdyn.tables.assembling import assemble
from simdyn.tables.blocks import text_grid
from simdyn.tables.cells import file_kind, sheet_grid
from simdyn.tables.delimited import kind_of
from simdyn.tables.expressions import Expression
from simdyn.tables.layout import find_table
from simdyn.tables.sheet import EmptyTableError, Sheet, frame_sheet
from simdyn.tables.spec import TableSpec
from simdyn.tables.table import Table
from simdyn.tables.workbooks import Workbook

Readable: TypeAlias = StrPath | Iterable[StrPath] | pd.DataFrame | Table | None


def read_table(
    source: Readable = None,
    spec: TableSpec | Mapping[str, Any] | None = None,
    *,
    partial: bool = False,
) -> Table:
    """Read a file, several files put end to end or joined on time, or a DataFrame.

    `spec` is a scenario's `[data]` table, whose `files` are read if there is no `source`. With
    `partial`, its `units` and `derive` may name absent columns, as when new rows lack the target.
    """
    if isinstance(source, Table):
        return source
    spec = _checked(spec)
    rows = assemble(_sheets(source, spec), spec, partial)
    table = Table(rows, np.arange(len(rows.columns)))
    for condition in spec.filter:
        parsed = Expression(condition, matching=rows.columns.matching)
        if table.time_column in [rows.columns.column(name, "filter") for name in parsed.names]:
            rows.check_times(table.index.to_numpy())
        table = table.take(table.evaluate(condition).fillna(0) != 0)
        if not len(table):
            raise TableError(f'{table.source}: no row is left by the filter "{condition}".')
    rows.check_times(table.index.to_numpy())
    return table.in_order()


def _checked(spec: TableSpec | Mapping[str, Any] | None) -> TableSpec:
    try:
        return TableSpec.model_validate({} if spec is None else spec)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(next(iter(fault["loc"]), "spec"))
        hint = "" if key in TableSpec.model_fields else did_you_mean(key, TableSpec.model_fields)
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise TableError(f'The table option "{key}": {cause}.{hint}') from None


def _sheets(source: Readable, spec: TableSpec) -> list[Sheet]:
    if isinstance(source, pd.DataFrame):
        return [frame_sheet("DataFrame", source, source.index)]
    paths: Any = spec.files if source is None else source
    paths = [paths] if isinstance(paths, str | PathLike) else list(paths)
    if not all(isinstance(path, str | PathLike) for path in paths) or isinstance(source, Mapping):
        raise TableError("A table is a file's path, a list of paths or a pandas DataFrame.")
    if not paths:
        raise TableError("No table is given. Name a file, or set files under [data].")
    readers = {"text": _text, "workbook": _workbook, "parquet": _parquet}
    return [sheet for path in paths for sheet in readers[file_kind(path)](path, spec)]


def _text(path: StrPath, spec: TableSpec) -> list[Sheet]:
    return [find_table(text_grid(path, spec), spec)]


def _workbook(path: StrPath, spec: TableSpec) -> list[Sheet]:
    book = Workbook(path)
    visible = book.visible_sheets()

    def read(name: str) -> Sheet:
        source = str(path) if visible == [name] else f'{path}, sheet "{name}"'
        return find_table(sheet_grid(source, book.rows(name, unmerge=True)), spec)

    if spec.sheet or len(visible) == 1:
        return [read(book.find_sheet(sheet)) for sheet in spec.sheet or visible]
    tables = {}
    for name in visible:
        with suppress(EmptyTableError):
            if _holds_values(sheet := read(name)):
                tables[name] = sheet
    if len(tables) != 1:
        listed = ", ".join(f'"{name}"' for name in tables or visible)
        cause = "several sheets hold tables" if tables else "no sheet holds a table of numbers"
        raise TableError(
            f"{path}: {cause}: {listed}. Set sheet under [data] in the scenario to one of them, "
            "or to a list of sheets to join."
        )
    return list(tables.values())


def _holds_values(sheet: Sheet) -> bool:
    """Tell a table from a cover sheet or notes: some named column starts with mostly values."""
    first = np.arange(min(len(sheet.rows), 20))
    for header, cells in zip(sheet.headers, sheet.columns, strict=True):
        kinds = [kind_of(cell) for cell in cells.take(first).as_text().to_pylist()]
        if kinds.count("value") > kinds.count("text") and not header.name.startswith("column "):
            return True
    return False


def _parquet(path: StrPath, spec: TableSpec) -> list[Sheet]:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(path, limits.FILE_MB)))
        about = file.metadata
        limits.check_size(path, about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check_unpacked(path, sum(group.total_byte_size for group in groups))
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"{path}: this Parquet file is damaged ({error}).") from error
    return [frame_sheet(str(path), frame, range(1, len(frame) + 1))]
