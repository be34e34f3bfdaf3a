"""Text files: finding the character between cells, and splitting rows on it."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from statistics import mode
from typing import Literal

import numpy as np
import pyarrow as pa

from simdyn.errors import TableError
from simdyn.files import StrPath, read_bytes, read_text
from simdyn.tables import limits
from simdyn.tables.dates import looks_like_clock, looks_like_date
from simdyn.tables.numbers import PLACEHOLDER, looks_numeric

HEAD_ROWS = 120
SPACES, WIDE_SPACES = " ", "  "

_HEAD_BYTES = 100_000
_PLACEHOLDER = re.compile(PLACEHOLDER)
# A space does not end a cell inside quotes, before a time of day, or before a unit in brackets.
_WORD = re.compile(
    r'"[^"]*"|I/O Timeout|\S+[-/.]\d+[-/.]\d+ \d\d?:\S+(?: [AP]M\b)?'
    r"|\S+(?: [(\[][^\d)\]][^)\]]*[)\]])?"
)

CellKind = Literal["blank", "placeholder", "value", "text"]


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> CellKind:
    """Return what one trimmed cell looks like. Numbers, dates and times are values."""
    if not cell:
        return "blank"
    if len(cell) > 60 or re.match("1,?000 [a-z]", cell):  # "1000 lb" is a unit.
        return "text"
    if _PLACEHOLDER.match(cell):
        return "placeholder"
    is_value = looks_numeric(cell) or looks_like_date(cell) or looks_like_clock(cell)
    return "value" if is_value or cell.lower() in ("true", "false", "inf", "-inf") else "text"


def _is_prose(row: list[str]) -> bool:
    kinds = [kind_of(cell.strip()) for cell in row]
    return kinds.count("text") > kinds.count("value")


def _split_on_spaces(text: str, delimiter: str) -> Iterator[list[str]]:
    def split(line: str) -> list[str]:
        cells = _WORD.findall(line) if delimiter == SPACES else re.split(r"\s{2,}", line.strip())
        return [cell.strip('"') for cell in cells if cell]

    head = [split(line) for line in islice(io.StringIO(text), HEAD_ROWS)]
    width = mode([len(row) for row in head if row and not _is_prose(row)] or [0])
    for line in io.StringIO(text):
        row = split(line)
        # A caption or a note is one cell, however many words it has.
        yield [line.strip()] if width and len(row) != width and _is_prose(row) else row


def _split(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    if delimiter in (SPACES, WIDE_SPACES):
        return _split_on_spaces(text, delimiter)
    if '" ' in text:
        text = re.sub(rf'" +(?=[\n{re.escape(delimiter)}]|$)', '"', text)
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _fitness(head: str, delimiter: str) -> tuple[bool, float]:
    """Return whether the header is as wide as the rows, and the share of cells that are values."""
    rows = [row for row in _split(head, delimiter, strict=False) if any(row)]
    body = rows[len(rows) // 2 :][:10]
    width = mode([len(row) for row in body if not _is_prose(row)] or map(len, body or [[]]))
    prose = [len(row) for row in rows[:20] if _is_prose(row)]
    kinds = [kind_of(cell.strip()) for row in body for cell in row if cell.strip()]
    # One heading over split numbers is a single column, unless each row has a name of its own.
    named_rows = delimiter not in (SPACES, WIDE_SPACES) and kinds.count("text") >= len(body)
    if width < 2 or (max(prose, default=width) < 2 and not named_rows):
        return False, -1
    # Splitting on spaces also finds numbers inside text, so it has to win clearly.
    weight = 0.4 if delimiter in (SPACES, WIDE_SPACES) else 1
    return not prose or width in prose, weight * kinds.count("value") / max(len(kinds), 1)


def _find_delimiter(text: str) -> str:
    head = "\n".join(text.split("\n")[:HEAD_ROWS])
    present = [mark for mark in ("\t", ";", ",", "|", WIDE_SPACES, SPACES) if mark in head]
    fitness = {mark: _fitness(head, mark) for mark in present}
    best = max(fitness, key=fitness.__getitem__, default="\t")
    return best if fitness.get(best, (False, -1))[1] >= 0 else "\t"


class Delimited:
    """A text file's content as UTF-8, and the delimiter that splits its rows."""

    def __init__(self, path: StrPath, delimiter: str | None, encoding: str | None) -> None:
        content = read_bytes(path, limits.FILE_MB)
        if encoding or not _is_utf8(content):
            content = read_text(path, limits.FILE_MB, encoding).encode()
        content = content.removeprefix(BOM_UTF8).rstrip(b"\0\x1a")
        if re.match(rb"\s*<(\?xml|!doctype|html|table)", content, re.I):
            raise TableError(f"{path}: this is HTML or XML. Open it in Excel and save it as .xlsx.")
        if declared := re.match(rb'"?sep=(.)"?(?=\r?\n)', content):
            content, delimiter = content[declared.end() :], delimiter or declared[1].decode()
        self.path, self.content = path, content
        self.mark = delimiter or _find_delimiter(_text(content[:_HEAD_BYTES]))

    def rows(self, start: int, end: int, count: int = 0) -> Iterator[list[str]]:
        """Yield the rows in a stretch of the content, however ragged. `count` rows precede it."""
        width = 1
        try:
            for row in _split(_text(self.content[start:end]), self.mark, strict=True):
                count, width = count + 1, max(width, len(row))
                limits.check_size(self.path, count, width)
                yield row
        except csv.Error as error:
            raise TableError(
                f"{self.path}, row {count + 1}: a quotation mark is misplaced or never closed "
                f"({error})."
            ) from None


def _is_utf8(content: bytes) -> bool:
    """Return whether content can be split as it is, which saves two copies of a large file."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int64))
    try:
        whole = pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(content)])
        whole.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return b"\0" not in content[:_HEAD_BYTES].rstrip(b"\0\x1a")


def _text(content: bytes) -> str:
    return content.decode(errors="ignore").replace("\r\n", "\n").replace("\r", "\n")
