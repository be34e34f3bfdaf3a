"""The `[data]` table of a scenario: what a file cannot say about itself."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from simdyn.schema import ScenarioPath, Section
from simdyn.tables.expressions import Expression

DERIVED_LIMIT = 100
HOLD_DAYS = 31.0

Item = TypeVar("Item")
OneOrMore = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


def _parses(text: str) -> str:
    Expression(text)
    return text


def duration(step: str | float) -> pd.Timedelta | float:
    """Return a step as a length of time, or as a number for model time."""
    if isinstance(step, str):
        return pd.Timedelta(re.sub(r"(?<![a-z])d$", "D", step.lower()))
    return float(step)


def _is_a_step(step: str | float) -> str | float:
    # pandas would take a bare "10" as nanoseconds, and "1M" as a minute.
    with suppress(ValueError):
        length = duration(step)
        if length > length * 0 and not re.search(r"['M\d]'$", repr(step)):
            return step
    raise ValueError('give a length of time such as "10min", "1h" or "1D", or a number above 0')


def _is_a_zone(zone: str) -> str:
    with suppress(ValueError, KeyError, OSError):
        return ZoneInfo(zone).key
    raise ValueError('give a time zone such as "America/Chicago", "Asia/Shanghai" or "UTC"')


Duration = Annotated[str | float, AfterValidator(_is_a_step)]
ExpressionText = Annotated[str, AfterValidator(_parses)]


class TableSpec(Section):
    """How to read a table. Every key is optional: what is left out is found from the file."""

    files: OneOrMore[ScenarioPath] = Field((), description="Files to read, joined on time")
    sheet: OneOrMore[str | int] = Field((), description="Sheets to read, by name or from 1")
    encoding: str | None = Field(None, description='A text file\'s encoding, such as "gbk"')
    delimiter: str | None = Field(
        None, min_length=1, max_length=1, description="The character between cells"
    )
    header: Annotated[int, Field(strict=True, ge=1)] | Literal[False] | None = Field(
        None, description="The row that holds the column names; false if there is none"
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order of day, month and year"
    )
    time: Literal[False] | OneOrMore[str] = Field(
        (), description="The time column, or date and hour columns; false if there is none"
    )
    step: Duration | None = Field(None, description='The length of a row, such as "1h"')
    stamps: Literal["start", "end"] | None = Field(
        None, description="Which end of its row a time marks"
    )
    zone: Annotated[str, AfterValidator(_is_a_zone)] | None = Field(
        None, description='The plant\'s time zone, such as "Europe/Berlin"'
    )
    hold: Duration | None = Field(None, description="The longest that an analysis holds")
    tags: Literal[False] | Annotated[tuple[str, ...], Field(min_length=2, max_length=3)] | None = (
        Field(
            None,
            description="The columns of tag, value and quality, if each row is one tag's",
        )
    )
    counters: Literal[False] | OneOrMore[str] = Field(
        (), description="The columns that are running counters; false if none is"
    )
    while_running: bool | None = Field(
        None, description="Whether a rate counts only for the operating time of another file"
    )
    start: float | datetime | None = Field(
        None, description="The first row's time, for a table with a step and no time column"
    )
    group: str | tuple[str, ...] | None = Field(
        None, description="The column that tells units apart; of a list, those that the table has"
    )
    run: str | None = Field(
        None, description="In place of group, the column that tells one system's experiments apart"
    )
    repeats: Literal["refuse", "keep", "last"] = Field(
        "refuse", description="What to do when a time occurs twice in a group"
    )
    blanks: Literal["missing", "outage"] = Field("missing", description="What a blank cell means")
    missing: OneOrMore[str | float] = Field((), description="More marks of a missing reading")
    units: dict[str, str] = Field({}, description="Units by column, in place of the header's")
    derive: dict[str, ExpressionText] = Field(
        {}, max_length=DERIVED_LIMIT, description="New columns, each an expression of others"
    )
    filter: OneOrMore[ExpressionText] = Field((), description="Conditions that kept rows meet")

    @model_validator(mode="before")
    @classmethod
    def _runs_are_groups(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping) or not (run := keys.get("run")):
            return keys
        if keys.get("group") not in (None, run):
            raise ValueError("give group or run, not both. Fit each unit's runs by themselves")
        return {**keys, "group": run}

    @property
    def row_length(self) -> pd.Timedelta | float | None:
        """The `step` as a length of time, or as a number for model time."""
        return None if self.step is None else duration(self.step)

    @property
    def holding(self) -> pd.Timedelta:
        """The longest that an analysis holds. A bare number is days."""
        length = duration(self.hold or HOLD_DAYS)
        return length if isinstance(length, pd.Timedelta) else pd.Timedelta(days=length)

    @property
    def groups(self) -> list[str]:
        """The names in `group`."""
        return [self.group] if isinstance(self.group, str) else list(self.group or ())
