"""Which candidates a fit tries. Slow ones wait until quick ones show that they are worth it."""

from dataclasses import dataclass, replace
from functools import cached_property

from surrogate.choice import shares
from surrogate.data.histories import spans_for
from surrogate.fitted.candidates import (
    LINE_AND_TREES,
    MEAN,
    Candidate,
    candidates,
    fusions_to_try,
    plainest,
    spelled,
)
from surrogate.fitted.scoreboard import Scoreboard

_AUTO_LEARNERS = ("delm", "xgboost")
_ROWS_FOR_CURVES = 30
_ROWS_FOR_HISTORY = 200  # with fewer, its many like columns are safe only within a blend
# A corrected model keeps its balances where no held-out row went, so it counts for more in a blend.
_STANDING_OF_INSIDE = 3
_SIMULATOR, _INSIDE = Candidate("", "simulator"), Candidate("", "inside")


@dataclass
class Contest:
    """One choice among candidates, whose scores go on the `board`."""

    board: Scoreboard

    def winner(self) -> Candidate:
        """Return the winner. A single named learner always wins, in its best fusion."""
        (winner,) = self.board.contenders([self.board.best(self._finalists())])
        return winner

    def _finalists(self) -> list[Candidate]:
        board, scenario = self.board, self.board.scenario
        names = [spelled(name) for name in scenario.model]
        for name in {*names, *scenario.settings, *scenario.tuning.space} - {"auto"}:
            board.fusion(Candidate(spelled(name), "none"))  # refuse a mistake before the work
        fusions = fusions_to_try(scenario.fusion, board.bench.simulator)
        is_free = "auto" in scenario.fusion
        entries = [_SIMULATOR] if "simulator" in fusions else []
        if "inside" in scenario.fusion or (
            "inside" in fusions and "auto" in names and self._has_stocks
        ):
            entries.append(_INSIDE)
        if not candidates(names, fusions):
            return entries
        if "auto" in names:
            return self._any_learner([n for n in names if n != "auto"], fusions, entries)
        tried = plainest(fusions) if is_free and self._rows < _ROWS_FOR_CURVES else fusions
        named = [board.tuned(board.best(candidates([n], tried, self._history))) for n in names]
        if is_free:
            entries += candidates(["linear"], ["none"])
            board.score(entries)  # the baselines are shown beside a single learner too
        return named if is_free and len(names) == 1 else named + entries

    def _any_learner(
        self, names: list[str], fusions: list[str], baselines: list[Candidate]
    ) -> list[Candidate]:
        """Try each learner in the plain fusions; if one shows promise, in the others, and tuned."""
        board, baselines = self.board, baselines + candidates(["linear"], plainest(fusions))
        if self._rows >= _ROWS_FOR_CURVES:
            if self._history or (self._has_stocks and board.scenario.history is None):
                return self._with_memory(names, fusions, baselines)
            names = [*names, *_AUTO_LEARNERS]
            if "none" in fusions and not board.bench.simulator:
                baselines.append(Candidate(MEAN, "none"))
                names.append(LINE_AND_TREES)
        curves = candidates(names, plainest(fusions))
        if (leader := board.leader(baselines + curves)) in curves:
            curves += candidates([leader.model], fusions)
            if leader.model != LINE_AND_TREES:  # whose search is slow, and seldom pays
                curves.append(board.tuned(board.leader(curves)))
        return baselines + curves

    def _with_memory(
        self, names: list[str], fusions: list[str], baselines: list[Candidate]
    ) -> list[Candidate]:
        """Try learners that see the history, a tuned LSTM among them, and a blend of the best."""
        board = self.board
        stacked = [name for name in fusions if name in ("residual", "feature")] or plainest(fusions)
        plain = candidates(_AUTO_LEARNERS, plainest(fusions))
        plain += candidates(["linear", "xgboost"], plainest(fusions), self._history)
        if not (self._has_stocks or names) and board.leader(baselines + plain).model == "linear":
            return baselines + plain  # no curve shows promise, so the slow networks are spared
        spans = self._history or spans_for(self._rows)
        curves = candidates(["xgboost", "bp", "lstm", *names], stacked, spans)
        curves.append(board.tuned(board.leader([each for each in curves if each.model == "lstm"])))
        curves = self._blend([each for each in baselines if each == _INSIDE] + curves)
        return list(dict.fromkeys(baselines + plain + curves))

    def _blend(self, entries: list[Candidate]) -> list[Candidate]:
        """Return a blend of the best of each kind of method, and its largest part.

        A kind's share goes by its best untuned form, which all the held-out rows can judge. If a
        smaller part beats the blend, that is mostly luck, so it does not stand by itself.
        """
        board, squares = self.board, {}
        contenders = board.contenders(entries)
        power = 1 if board.scenario.metric == "rmse" else 2
        for kind in dict.fromkeys(each.kind for each in contenders):
            forms = [each for each in contenders if each.kind == kind]
            plain = board.leader([each for each in forms if not each.tuned_by])
            standing = _STANDING_OF_INSIDE if plain == _INSIDE else 1
            squares[board.leader(forms)] = contenders[plain].losses.mean() ** power / standing
        largest, *others = parts = shares(squares)
        return [largest, Candidate.blend(parts)] if others else [largest]

    @cached_property
    def _rows(self) -> int:
        """The measured rows of the largest cohort."""
        return max(cohort.rows.measured.sum() for cohort in self.board.bench.cohorts)

    @property
    def _has_stocks(self) -> bool:
        """Whether the simulator remembers, and there are rows enough to learn how it errs."""
        simulator = self.board.bench.simulator
        return bool(simulator and simulator.has_memory and self._rows >= _ROWS_FOR_CURVES)

    @cached_property
    def _history(self) -> tuple[int, ...]:
        """The spans of the past that learners see: all with stocks, else as many as help a line.

        Slow inputs make a long span a mere clock, which a learner would take for a cause.
        """
        asked, bench, spans = self.board.scenario.history, self.board.bench, spans_for(self._rows)
        if asked is False or (not asked and self._rows < _ROWS_FOR_HISTORY):
            return ()
        if self._has_stocks:
            return spans
        is_timed = bench.signature.time_kind != "rows"
        if not (asked or (bench.simulator and is_timed)):
            return ()
        fusion = "residual" if bench.simulator else "none"
        lines = [Candidate("linear", fusion, history=spans[:n]) for n in range(len(spans) + 1)]
        unshown = replace(self.board, scores={})
        return unshown.best(lines[1:] if asked else [_SIMULATOR, *lines]).history
