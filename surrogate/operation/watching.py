"""Predictions and alarms for a live feed, written so that a kill loses no row and repeats none.

Each line goes into a journal before it is read. A checkpoint holds the surrogate's memories and
the sizes of the outputs, and starts a new journal. After a kill the journal is read again from the
checkpoint, and as many lines as the outputs already hold are not written.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from simdyn.errors import SimdynError, TableError
from simdyn.files import StrPath
from simdyn.results import ResultKind, alone_in
from simdyn.tables.writing import guarded
from surrogate.data.observations import Observations
from surrogate.fitted import Surrogate
from surrogate.fitted.alarms import Alarm
from surrogate.fitted.memory import Memory
from surrogate.operation.feed import Arrived, Feed, with_reading_options
from surrogate.storage import load_object, save_object

PREDICTIONS, ALARMS = "predictions.csv", "alarms.csv"
_CHECKPOINT, _JOURNAL = "checkpoint.safetensors", ".journal-"
WATCH = ResultKind("watch", (PREDICTIONS, ALARMS, _CHECKPOINT), resumes_from=f"{_JOURNAL}*")
_LINES_A_CHECKPOINT = 2000
_LEAP = 20  # steps; a wrong day in an hourly feed, or a wrong month in a daily one, is more
_EPOCH = datetime(1970, 1, 1)
_CORRECTED = ["measured", "corrected", "corrected_lower", "corrected_upper"]


class Written(NamedTuple):
    """The lines of `predictions.csv` that a call added, and its new alarms."""

    text: str
    alarms: list[Alarm]


class Watch:
    """Follows a feed with a surrogate, into a folder. Use it in a `with` block.

    A folder that the same surrogate wrote is carried on, unless told to `overwrite`. `received`
    counts the bytes of the source that it has, which end with the `last_line`. Rows that are no
    later than their unit's last are `skipped`.
    """

    def __init__(self, fitted: Surrogate, folder: StrPath, overwrite: bool = False) -> None:
        self._fitted, self.folder = with_reading_options(fitted, repeats="keep"), Path(folder)
        self._memories = {group: memory.copy() for group, memory in fitted.memories.items()}
        self._before_leap: dict[str, Memory] = {}
        self._forgotten: list[list[Any]] = []
        self._feed = Feed(self._fitted, self.folder / ".lines.csv")
        self._numbers = ["prediction", "lower", "upper"]
        self._numbers += ["simulated", *_CORRECTED] if fitted.simulator else _CORRECTED
        self._has_groups = bool(fitted.groups or fitted.scenario.data.run)
        self.columns = ["time", "group"][: 1 + self._has_groups]
        self.columns += [*self._numbers, "outside", "note"]
        self._identity = [fitted.target, fitted.label, fitted.rows, fitted.seconds]
        self.received, self.last_line, self.skipped = 0, b"", 0
        self._generation, self._journalled, self._is_whole = 0, 0, True
        if overwrite or not (self.folder / _CHECKPOINT).is_file():
            self._begin(overwrite)

    def __enter__(self) -> Self:
        with ExitStack() as held:
            held.enter_context(alone_in(self.folder))
            held.callback(self._feed.scratch.unlink, missing_ok=True)
            self._resume(held)
            self._held = held.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._held:
            if self._is_whole:
                self._checkpoint()
                self._journal_path.unlink(missing_ok=True)

    @property
    def surrogate(self) -> Surrogate:
        """The surrogate, updated with all the rows so far."""
        memories = {group: memory.copy() for group, memory in self._memories.items()}
        return replace(self._fitted, memories=memories, updated=True)

    def feed(self, lines: Sequence[bytes]) -> Written:
        """Take in whole lines of the source, each with its ending."""
        self._is_whole = False
        with self._journal_path.open("ab") as journal:
            before = journal.tell()
            journal.write(b"".join(lines))
            journal.flush()
            try:
                written = self._take(lines)
            except TableError:  # the wrong table must not bar the right one at the next start
                journal.truncate(before)
                raise
        self._is_whole = True
        if self._journalled >= _LINES_A_CHECKPOINT:
            self._checkpoint()
        return written

    def rewind(self) -> None:
        """Note that the source starts again from its first byte, as a new file does."""
        self.received, self.last_line = 0, b""
        self._checkpoint()

    @property
    def _journal_path(self) -> Path:
        return self.folder / f"{_JOURNAL}{self._generation}"

    def _begin(self, overwrite: bool) -> None:
        with WATCH.writing(self.folder, overwrite) as results:
            for name, columns in (PREDICTIONS, self.columns), (ALARMS, Alarm._fields):
                (results.folder / name).write_bytes(_as_csv([columns]).encode())
            self._save(results.folder)
            results.facts.update(target=self._fitted.target, method=self._fitted.label)
            results.facts.update(synthetic=self._fitted.scenario.synthetic)

    def _save(self, folder: Path) -> None:
        def texts(lines: list[bytes]) -> list[str]:
            return [line.decode("latin-1") for line in lines]

        state = {
            "identity": self._identity,
            "memories": self._memories,
            "leaps": [self._before_leap, self._forgotten],
            "sizes": {name: (folder / name).stat().st_size for name in (PREDICTIONS, ALARMS)},
            "generation": self._generation,
            "received": self.received,
            "lines": [*map(texts, (self._feed.header, self._feed.context, [self.last_line]))],
        }
        # Not in place: the checkpoint that was read counts as an input, which is never replaced.
        save_object(state, scratch := folder / f".{_CHECKPOINT}", overwrite=True)
        scratch.replace(folder / _CHECKPOINT)

    def _checkpoint(self) -> None:
        spent, self._generation, self._journalled = self._journal_path, self._generation + 1, 0
        self._save(self.folder)
        spent.unlink(missing_ok=True)

    def _resume(self, held: ExitStack) -> None:
        try:
            state = load_object(self.folder / _CHECKPOINT)
        except SimdynError as error:
            raise SimdynError(
                f"{self.folder}: its checkpoint is damaged, so it cannot be carried on. Choose "
                "another folder, or start again with --overwrite."
            ) from error
        if state["identity"] != self._identity:
            raise SimdynError(
                f"{self.folder} holds another surrogate's predictions. Choose another folder, or "
                "replace them with --overwrite."
            )
        self._memories, self._generation = state["memories"], state["generation"]
        self._before_leap, self._forgotten = state["leaps"]
        lines = ([text.encode("latin-1") for text in texts] for texts in state["lines"])
        self._feed.header, self._feed.context, [self.last_line] = lines
        self.received, self._outputs = state["received"], {}
        for name, size in state["sizes"].items():
            written = len(_whole_lines(self.folder / name, size))
            self._outputs[name] = _Output(
                held.enter_context((self.folder / name).open("ab")), written
            )
        if self._journal_path.is_file():
            self._take(_whole_lines(self._journal_path, 0))

    def _take(self, lines: Sequence[bytes]) -> Written:
        rows: list[Sequence[Any]] = []
        alarms: list[Alarm] = []
        for arrived in self._feed.read(list(lines)):
            if isinstance(arrived, str):
                rows.append([""] * (len(self.columns) - 1) + [guarded(" ".join(arrived.split()))])
            else:
                self._follow(arrived, rows, alarms)
        rows = self._outputs[PREDICTIONS].unwritten(rows)
        alarms = self._outputs[ALARMS].unwritten(alarms)
        text = self._outputs[PREDICTIONS].write(rows)
        self._outputs[ALARMS].write(map(_alarm_cells, alarms))
        self.received += sum(map(len, lines))
        self._journalled += len(lines)
        self.last_line = lines[-1] if lines else self.last_line
        return Written(text, alarms)

    def _follow(self, arrived: Arrived, lines: list[Sequence[Any]], alarms: list[Alarm]) -> None:
        """Add the rows' lines and alarms, in the order of arrival, whatever came together."""
        fitted, found, raised = self._fitted, dict[Any, list[Any]](), []
        dated = fitted.signature.time_kind == "dates"
        for group in dict.fromkeys(arrived.rows.groups):
            places = np.flatnonzero(arrived.rows.groups == group)
            if not (own := fitted.model_for(group)):
                blank = [""] * (len(self._numbers) + 1)
                for place in places:
                    labels = self._labels(arrived.rows.times[place], group)
                    found[place] = [*labels, *blank, guarded(f"{group} was not learned from")]
                continue
            memory = self._memories[group] = self._memories.get(group) or own.new_memory()
            times = arrived.rows.times[places]
            if fitted.signature.time_kind == "rows":
                times = max(memory.time, 0) + fitted.signature.step * np.arange(1, len(places) + 1)
            for run in filter(None, self._runs_in_order(group, times.tolist())):
                taken, memory = places[run], self._memories[group]
                rows = arrived.rows if len(run) == len(arrived.rows) else arrived.rows.take(taken)
                rows = replace(rows, times=times[run])
                columns, new, *_ = own.follow(
                    memory, rows, fitted.signature, fitted.simulator, True, True
                )
                found.update(zip(taken, self._cells(arrived, taken, rows, columns), strict=True))
                raised += [(taken[rows.times.searchsorted(a.time)], a.on_clock(dated)) for a in new]
        lines += [found[place] for place in sorted(found)]
        alarms += [alarm for _, alarm in sorted(raised, key=lambda pair: pair[0])]

    def _runs_in_order(self, group: str, times: list[float]) -> Iterator[list[int]]:
        """Yield the places of the rows that are not skipped. Follow each run before the next.

        A row that leaps ahead is forgotten if the next comes back, or a mistyped year would have
        all later rows skipped.
        """
        run: list[int] = []
        last, far = self._memories[group].time, _LEAP * self._fitted.signature.step
        for place, time in enumerate(times):
            if (before := self._before_leap.get(group)) and before.time < time < last - far:
                yield run
                self._forgotten.append([group, last])
                self._memories[group], last, run = self._before_leap.pop(group), before.time, []
            leaps = time - last > far
            if time <= last or (leaps and [group, time] in self._forgotten):
                self.skipped += 1
                continue
            self._before_leap.pop(group, None)
            if leaps:
                yield run
                self._before_leap[group], run = self._memories[group].copy(), []
            run.append(place)
            last = time
        yield run

    def _cells(
        self, arrived: Arrived, places: NDArray, rows: Observations, columns: dict[str, NDArray]
    ) -> Iterator[list[Any]]:
        """Yield the line of each of these rows, which arrived at those places."""
        numbers = [
            arrived.measured[places]
            if name == "measured"
            else columns[name] * arrived.scales[places]
            for name in self._numbers
        ]
        for row, own in enumerate(np.column_stack(numbers).tolist()):
            yield [
                *self._labels(rows.times[row], rows.groups[row]),
                *("" if number != number else number for number in own),
                "true" if columns["outside"][row] else "false",
                guarded(arrived.reasons[places[row]] or columns["note"][row]),
            ]

    def _labels(self, time: float, group: str) -> list[Any]:
        dated = self._fitted.signature.time_kind == "dates"
        shown = _EPOCH + timedelta(seconds=time) if dated else f"{time:.15g}"
        return [shown, guarded(group)] if self._has_groups else [shown]


class _Output:
    """A file to add lines to, which holds the `ahead` next ones already."""

    def __init__(self, file: io.BufferedWriter, ahead: int) -> None:
        self._file, self._ahead = file, ahead

    def unwritten(self, rows: list[Any]) -> list[Any]:
        ahead, self._ahead = self._ahead, max(self._ahead - len(rows), 0)
        return rows[ahead:]

    def write(self, rows: Iterable[Sequence[Any]]) -> str:
        if text := _as_csv(rows):
            self._file.write(text.encode())
            self._file.flush()
        return text


def _alarm_cells(alarm: Alarm) -> list[Any]:
    cells = alarm._replace(size="" if np.isnan(alarm.size) else round(alarm.size, 4))  # type: ignore[arg-type]
    return [guarded(cell) if isinstance(cell, str) else cell for cell in cells]


def _as_csv(rows: Iterable[Sequence[Any]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _whole_lines(path: Path, start: int) -> list[bytes]:
    """Return a file's lines from a byte on, having cut off one that a kill left unfinished."""
    with path.open("r+b") as file:
        file.seek(start)
        lines = file.readlines()
        if lines and not lines[-1].endswith(b"\n"):
            file.truncate(file.tell() - len(lines.pop()))
    return lines
