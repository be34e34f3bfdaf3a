"""A table's columns, found by name and parsed on first use."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from simdyn.errors import TableError, did_you_mean
from simdyn.tables.expressions import Expression, folded
from simdyn.tables.names import Kind, is_named, kind_of_column
from simdyn.tables.numbers import Numbers, State, filled
from simdyn.tables.sheet import Header, Sheet, name_key
from simdyn.tables.spec import TableSpec
from simdyn.tables.units import compatible, convert, is_unit, split_header
from simdyn.tables.workbooks import UNSAVED_FORMULA


def unit_asked(name: str) -> str | None:
    """Return the unit in brackets at the end of a name, if it is a familiar one."""
    unit = split_header(name)[1] if re.search(r"[)\]）】]\s*$", name) else None
    return unit if unit and is_unit(unit) else None


def label_key(label: str) -> str:
    """Return what two spellings of one unit's label have in common."""
    return re.sub(r"^0+(?=\d+$)", "", folded(label))


class Columns(ABC):
    """Every row of the input, in input order: what stacked and joined files have in common."""

    def __init__(self, sheets: list[Sheet], spec: TableSpec) -> None:
        self.sheets, self.spec = sheets, spec
        names = list(dict.fromkeys(sheet.source for sheet in sheets))
        self.source = ", ".join([*names[:3], "…"] if names[3:] else names)
        self.headers: dict[str, Header] = {}
        self.derived: dict[str, Expression] = {}
        self.units: dict[str, str] = {}
        self._by_key: dict[str, list[str]] = defaultdict(list)
        self._by_alias: dict[str, list[str]] = defaultdict(list)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def place(self, row: int, column: str | None = None) -> str:
        """Return the file, row and column of a cell as the user sees them."""

    @abstractmethod
    def text(self, column: str) -> pa.Array:
        """Return a column's cells as text."""

    @abstractmethod
    def numbers(self, column: str) -> Numbers:
        """Return a column's cells as numbers."""

    @property
    def stored(self) -> list[str]:
        """The columns that are not derived."""
        return [column for column in self.headers if column not in self.derived]

    def named(self, *roles: str) -> list[str]:
        """Return the stored columns that have a usual name for any of these roles."""
        return [column for column in self.stored if is_named(self.headers[column], *roles)]

    def apply_options(self, partial: bool) -> None:
        """Add the derived columns and the stated units. With `partial`, skip what is absent."""
        for name, text in self.spec.derive.items():
            self._derive(name, Expression(text, self.find, self.matching), partial)
        for name, unit in self.spec.units.items():
            if not partial or self.find(name):
                self.units[self.column(name, "units")] = unit

    def stated_unit(self, column: str) -> str | None:
        """Return a column's unit as the scenario or the header gives it, with no cell read."""
        return self.units.get(column) or self.headers[column].unit

    def stated_kind(self, column: str) -> Kind:
        """Return whether a column is an amount, a rate or a level, with no cell read."""
        return kind_of_column(self.headers[column], self.stated_unit(column))

    def unit(self, column: str, written: str | None = None) -> str | None:
        """Return a column's unit: its cells', else the scenario's, `written` or the header's."""
        stated = self.units.get(column) or written
        if column in self.derived:
            return stated or self.headers[column].unit
        numbers = self.numbers(column)
        return numbers.unit if numbers.unit_in_cells else stated or numbers.unit

    def labels(self, column: str) -> tuple[np.ndarray, pd.Index]:
        """Return a column's labels as positions in a list of them, spelled as they first occur.

        Letter case and leading zeros do not make another label: spreadsheets change both.
        """
        codes, spelled = pd.factorize(self.text(column).to_pandas())
        spelled = spelled.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        same = pd.factorize(spelled.map(label_key))[0]
        return same[codes], spelled[np.unique(same, return_index=True)[1]]

    def codes(self, names: list[str]) -> np.ndarray:
        """Return a number for each row, the same where these columns' labels are."""
        found = np.zeros(len(self), int)
        for codes, labels in map(self.labels, names):
            found = pd.factorize(found * len(labels) + codes)[0]
        return found

    def fault(self, column: str, row: int) -> str:
        """Return the message for a cell that is no number, with its place and the way out."""
        cell, state = self.text(column)[row].as_py()[:60], self.numbers(column).states[row]
        if state == State.ABSENT:
            cause = "this file lacks the column, which the other files have. Add it here."
        elif state == State.AMBIGUOUS:
            cause = (
                f'"{cell}" may have a decimal mark or a thousands separator, and no other cell '
                'tells. Set decimal = "." or "," under [data] in the scenario.'
            )
        elif cell == UNSAVED_FORMULA:
            cause = f"this is {cell}. Open the workbook and save it again."
        else:
            cause = (
                f'"{cell}" is not a number. Correct it or, if it marks a missing reading, set '
                f'missing = ["{cell}"] under [data] in the scenario.'
            )
        return f"{self.place(row, column)}: {cause}"

    def matching(self, pattern: str) -> list[str]:
        """Return the columns that a name with `*` for any text means, in the unit that it asks."""
        unit = unit_asked(pattern)
        bare = split_header(pattern)[0] if unit else pattern
        wanted = ".*".join(re.escape(name_key(p) if p.strip() else "") for p in bare.split("*"))
        found = [
            column
            for column, header in self.headers.items()
            if re.fullmatch(wanted, name_key(header.aliases[0]))
        ]
        if not unit:
            return found
        fitting = [c for c in found if compatible(self.unit(c) or unit, unit)] or found
        return [f"{self.headers[column].aliases[0]} ({unit})" for column in fitting]

    def _add(self, header: Header) -> None:
        self.headers[header.name] = header
        self._by_key[name_key(header.name)].append(header.name)
        for key in set(map(name_key, header.aliases)):
            self._by_alias[key].append(header.name)

    def _derive(self, name: str, expression: Expression, partial: bool) -> None:
        if partial and (name in self.headers or not all(map(self.find, expression.names))):
            return
        for needed in expression.names:
            self.column(needed, f'derive."{name}"')
        if name_key(name) in self._by_key:
            raise TableError(f'{self.source}: the derived column "{name}" exists. Rename it.')
        self.derived[name] = expression
        self._add(Header.of(name))

    def _candidates(self, name: str) -> list[str]:
        if name in self.headers:
            return [name]
        key = name_key(name)
        if found := self._by_key.get(key) or self._by_alias.get(key):
            return found
        bare = self._by_alias.get(name_key(split_header(name)[0]), []) if unit_asked(name) else []
        return [column for column in bare if is_unit(self.headers[column].unit or "t")]

    def find(self, name: str) -> str | None:
        """Return the column that a name means, if there is one."""
        found = self._candidates(name)
        if len(found) > 1:
            choices = " or ".join(f'"{column}"' for column in found[:5])
            raise TableError(f'{self.source}: "{name}" could be {choices}. Name one in full.')
        return found[0] if found else None

    def column(self, name: str, key: str = "") -> str:
        """Return the column that a name means. `key` is the scenario key that gave the name."""
        if column := self.find(name):
            return column
        names = list(self.headers)
        bare = {header.aliases[0]: header.name for header in self.headers.values()}
        listed = ", ".join(f'"{column[:60]}"' for column in names[:20]) + ", …" * (len(names) > 20)
        hint = did_you_mean(name, names) or did_you_mean(name, bare) or f" It has: {listed}."
        wanted = f", which {key} under [data] names" if key else ""
        raise TableError(f'{self.source}: there is no column "{name}"{wanted}.{hint}')


class Stacked(Columns):
    """Sheets put end to end, with their columns matched by name and parsed on first use."""

    def __init__(self, sheets: list[Sheet], spec: TableSpec) -> None:
        super().__init__(sheets, spec)
        self.starts = np.cumsum([0, *(len(sheet.rows) for sheet in sheets)])
        self.positions: list[dict[str, int]] = []
        self.frugal = False
        """Whether to keep only the last column parsed, as when a join keeps their means."""
        self._numbers: dict[str, Numbers] = {}
        self._doubts: dict[tuple[str, str], str] = {}
        for sheet in sheets:
            self._join(sheet)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def sheet_of(self, rows: ArrayLike) -> np.ndarray:
        """Return the position of the sheet that each row comes from."""
        return np.asarray(np.searchsorted(self.starts, rows, side="right") - 1)

    def _join(self, sheet: Sheet) -> None:
        own = {header.name for header in sheet.headers}
        positions: dict[str, int] = {}
        for position, header in enumerate(sheet.headers):
            earlier = self._candidates(header.name) if self.positions else []
            free = [name for name in earlier if name not in own and name not in positions]
            name = free[0] if len(free) == 1 and header.name not in self.headers else header.name
            if name not in self.headers:
                self._add(header)
            positions[name] = position
        self.positions.append(positions)

    def place(self, row: int, column: str | None = None) -> str:
        """Return the file, row and column of a cell as the user sees them."""
        part = int(self.sheet_of(row))
        sheet = self.sheets[part]
        place = f"{sheet.source}, row {sheet.rows[row - self.starts[part]]}"
        return f'{place}, "{column}"' if column else place

    def sample(self, column: str) -> list[str]:
        """Return the first few cells of a column that were stored as text."""
        for sheet, positions in zip(self.sheets, self.positions, strict=True):
            if column in positions:
                text = sheet.columns[positions[column]].words
                for part in (text[:100], text):
                    if len(rows := np.flatnonzero(filled(part))):
                        return list(part.take(rows[:9]).to_pylist())
        return []

    def text(self, column: str) -> pa.Array:
        """Return a column's cells as text; blank in the files that lack it."""
        if len(self.sheets) == 1:
            return self.sheets[0].columns[self.positions[0][column]].as_text()
        return pa.concat_arrays(
            [
                sheet.columns[positions[column]].as_text()
                if column in positions
                else pa.repeat("", len(sheet.rows))
                for sheet, positions in zip(self.sheets, self.positions, strict=True)
            ]
        )

    def numbers(self, column: str) -> Numbers:
        """Return a column's numbers, in the unit of the first file that states one."""
        if column not in self._numbers:
            parts = [
                sheet.numbers(positions[column], self.spec)
                if column in positions
                else Numbers(
                    np.full(len(sheet.rows), np.nan), np.full(len(sheet.rows), State.ABSENT)
                )
                for sheet, positions in zip(self.sheets, self.positions, strict=True)
            ]
            if self.frugal:
                self._numbers.clear()
            if len(parts) == 1:
                return self._numbers.setdefault(column, parts[0])
            self._doubt_unstated_units(column, parts)
            unit = next((part.unit for part in parts if part.unit), None)
            values = [self._in_unit(part, unit, column) for part in parts]
            in_cells = all(part.unit_in_cells for part in parts)
            states = np.concatenate([part.states for part in parts])
            self._numbers[column] = Numbers(np.concatenate(values), states, unit, in_cells)
        return self._numbers[column]

    def _doubt_unstated_units(self, column: str, parts: list[Numbers]) -> None:
        """Mark, in place, the numbers of a file that gives no unit where another gives one."""
        files = [(sheet.source, part) for sheet, part in zip(self.sheets, parts, strict=True)]
        units = {file: part.unit for file, part in files if is_unit(part.unit or "")}
        if not units or column in map(self.find, self.spec.units):
            return
        other, unit = next(iter(units.items()))
        for file, part in files:
            if file not in units and not part.unit:
                part.states[part.states == State.NUMBER], part.values[:] = State.AMBIGUOUS, np.nan
                self._doubts[file, column] = (
                    f'this file gives no unit, and {other} has "{unit}". Write its unit in its '
                    f'header or, if it is the same, set units = {{"{column}" = "{unit}"}} under '
                    "[data] in the scenario."
                )

    def fault(self, column: str, row: int) -> str:
        """Return the message for a cell that is no number, with its place and the way out."""
        unsure = self.numbers(column).states[row] == State.AMBIGUOUS
        doubt = self._doubts.get((self.sheets[int(self.sheet_of(row))].source, column))
        return (
            f"{self.place(row, column)}: {doubt}"
            if unsure and doubt
            else super().fault(column, row)
        )

    def _in_unit(self, part: Numbers, unit: str | None, column: str) -> np.ndarray:
        try:
            return convert(part.values, part.unit, unit) if part.unit and unit else part.values
        except TableError as error:
            raise TableError(
                f'{self.source}, "{column}": the files disagree: {error} Give it as an amount in '
                "all of them, or as a rate in all."
            ) from None
