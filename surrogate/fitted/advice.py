"""Advice: for each row of conditions, the set-points at which the target is best."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simdyn.errors import SimdynError, did_you_mean
from simdyn.progress import Progress
from simdyn.tables import Table, compatible, convert
from simdyn.tables.columns import unit_asked
from surrogate.fitted.moves import Question, Response
from surrogate.tuning.sparrow import sparrows

if TYPE_CHECKING:
    from surrogate.fitted.surrogate import Surrogate

Ends = tuple[float | None, float | None]
"""A low and a high, either of which may be None."""

UNTRIED = "A gain learned from logs is an association until it has been tried on the plant."
_FLOCK, _ROUNDS, _ROUNDS_AN_INPUT = 24, 8, 5
_ROWS_AT_ONCE = 500


def advised(
    fitted: "Surrogate",
    data: Any,
    free: str | Sequence[str] | Mapping[str, Ends | None],
    moves: Mapping[str, float],
    limits: Mapping["Surrogate", Ends],
    maximise: bool,
    trust_simulator: bool,
    progress: Progress,
) -> pd.DataFrame:
    """Return the table of `Surrogate.advise`, by place in the input."""
    table = fitted.read(data).table
    given = free if isinstance(free, Mapping) else dict.fromkeys(np.atleast_1d(free).tolist())
    ends = {_input(fitted, table, name): _ends(name, own) for name, own in given.items()}
    headers = {_input(fitted, table, name): _header(fitted, table, name) for name in given}
    columns = [table.column(name) for name in ends]
    target = Response(fitted, data, columns, trust_simulator)
    if trust_simulator and target.unsimulated:
        raise SimdynError(
            f'This surrogate has no simulator that reads "{target.unsimulated[0]}", so there is '
            "none to trust beyond what the plant has run."
        )
    others = [
        (
            _limited(target, Response(other, data, columns, trust_simulator)),
            _ends(other.target, own),
        )
        for other, own in limits.items()
    ]
    question, present = Question(target, others, -1 if maximise else 1), target.inputs[list(ends)]
    low, high = _bounds(fitted, table, present, ends, moves, trust_simulator)
    for place, levels in target.levels.items():
        low[:, place] = np.r_[levels, np.inf][levels.searchsorted(low[:, place])]
        high[:, place] = np.r_[-np.inf, levels][levels.searchsorted(high[:, place], "right")]
    notes = _why_not(question, (low - high).max(axis=1) > 0)
    result = present.copy()
    result[["gain", "lower", "upper"]] = 0.0
    result["prediction"] = target.now["prediction"]
    names = [other.fitted.target for other, _ in others]
    result[names] = np.transpose([other.now["prediction"] for other, _ in others]) if names else 0
    result["move"], result["outside"] = False, target.now["outside"]
    batches, done = _batches(question, np.flatnonzero(notes == "")), 0
    for rows in batches:
        progress("Advising", done, sum(map(len, batches)))
        target.find_jumps(rows, question.present[rows], low[rows], high[rows])
        best = _search(question, rows, low[rows], high[rows])
        found = question.judge(rows, best)
        feasible, clear = (
            found["misses"].to_numpy() == 0,
            (found["gain"] > found["half"]).to_numpy(),
        )
        notes[rows] = np.select(
            [~feasible, ~clear],
            ["no set-points are surely within the limits", "no gain is clear of zero"],
            "untried: an association, not yet a result",
        )
        moving, found = result.index[rows[feasible & clear]], found[feasible & clear]
        gain, half = found["gain"], found["half"]
        numbers = [
            gain,
            gain - half,
            gain + half,
            found["value"],
            *map(found.get, range(len(names))),
        ]
        result.loc[moving, list(ends)] = best[feasible & clear]
        result.loc[moving, ["gain", "lower", "upper", "prediction", *names]] = np.transpose(numbers)
        result.loc[moving, "move"], result.loc[moving, "outside"] = True, found["outside"].values
        progress("Advising", done := done + len(rows), sum(map(len, batches)))
    for other, (least, most) in others:
        expected = other.now["prediction"].to_numpy()
        past = ((expected < least) | (expected > most)) & ~result["move"].to_numpy()
        notes[past] += f"; {other.fitted.target} is past its limit as it is"
    result["note"] = notes.astype(str)
    result = result.rename(columns=headers)
    result.attrs.update(synthetic=fitted.scenario.synthetic, caution=UNTRIED)
    return result


def describe_advice(advice: pd.DataFrame, target: str, unit: str | None, maximise: bool) -> str:
    """Return advice in plain words."""
    moved = advice[advice["move"]]
    lines = [f"A move is advised on {len(moved):,} of {len(advice):,} rows."]
    if len(moved):
        gain, lower, upper = moved[["gain", "lower", "upper"]].mean()
        amount = f"{gain:.3g} {unit or ''}".rstrip()
        lines[0] += (
            f" On those, {target} is expected to {'rise' if maximise else 'fall'} by {amount} on "
            f"average ({lower:.3g} to {upper:.3g})."
        )
    if beyond := moved["outside"].sum():
        lines.append(f"{beyond:,} moves rest on the simulator alone: the plant has not run there.")
    reasons = advice["note"][~advice["move"]].value_counts()[:3]
    lines += [f"No move on {count:,}: {reason}." for reason, count in reasons.items()]
    return "\n".join([*lines, UNTRIED] if len(moved) else lines)


def _input(fitted: "Surrogate", table: Table, name: str) -> str:
    """Return the surrogate's own name for an input, if that has a say in its predictions."""
    column = table.find(name)
    own = next((own for own in fitted.inputs if column and table.find(own) == column), None)
    if own is None:
        hint = did_you_mean(name, fitted.inputs) or f" They are: {', '.join(fitted.inputs)}."
        raise SimdynError(f'"{name}" is not one of the surrogate\'s inputs.{hint}')
    return own


def _header(fitted: "Surrogate", table: Table, name: str) -> str:
    """Return the column of a free input's advice, which must not pass for one in another unit."""
    own = _input(fitted, table, name)
    trained, named = fitted.inputs[own], unit_asked(name)
    if named and name != own and _differ(named, trained):
        raise SimdynError(
            f'"{name}" was learned in {trained}, and its bounds, moves and advice are in that. '
            "Name it without the unit."
        )
    return f"{name} ({trained})" if not named and _differ(table.unit(own), trained) else name


def _differ(unit: str | None, other: str | None) -> bool:
    if not unit or not other or unit == other:
        return False
    some = np.arange(2.0)
    return not (compatible(unit, other) and np.allclose(convert(some, unit, other), some))


def _ends(name: str, given: Ends | None) -> tuple[float, float]:
    try:
        low, high = (None, None) if given is None else given
        low, high = float("-inf" if low is None else low), float("inf" if high is None else high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low <= high:
        raise SimdynError(f'"{name}" needs (low, high), where either may be None, not {given}.')
    return low, high


def _limited(target: Response, other: Response) -> Response:
    """Return the response of a surrogate that sets a limit, if it can follow the free inputs."""
    name = other.fitted.target
    if not other.free:
        raise SimdynError(f'"{name}" reads none of the free inputs, so it cannot limit them.')
    if name in ("gain", "lower", "upper", "prediction", "move", "outside", "note"):
        raise SimdynError(f'"{name}" is a column of the advice. Give that target another name.')
    for place, own in other.free.items():
        ours, theirs = target.fitted.inputs[target.free[place]], other.fitted.inputs[own]
        if ours != theirs:
            raise SimdynError(
                f'"{name}" takes "{own}" in {theirs}, and "{target.fitted.target}" in {ours}. Fit '
                "both with the same unit."
            )
    return other


def _bounds(
    fitted: "Surrogate",
    table: Table,
    present: pd.DataFrame,
    ends: dict[str, tuple[float, float]],
    moves: Mapping[str, float],
    trusts: bool,
) -> tuple[NDArray, NDArray]:
    """Return the least and the most of each free input on each row."""
    if not ends:
        raise SimdynError("Name the free inputs: those that an operator can set.")
    sizes = dict.fromkeys(ends, np.inf)
    for name, size in moves.items():
        if (own := _input(fitted, table, name)) not in ends or not (
            isinstance(size, Real) and float(size) > 0
        ):
            raise SimdynError(f'"{name}" needs to be free, and its largest move above 0.')
        sizes[own] = size
    (low, high), most = np.transpose(list(ends.values())), np.array(list(sizes.values()))
    run_low, run_high = fitted.ranges.loc[list(ends), ["low", "high"]].to_numpy().T
    low = np.where(trusts & np.isfinite(low), low, np.maximum(low, run_low))
    high = np.where(trusts & np.isfinite(high), high, np.minimum(high, run_high))
    return np.maximum(low, present.to_numpy() - most), np.minimum(high, present.to_numpy() + most)


def _why_not(question: Question, out_of_reach: NDArray) -> NDArray:
    """Return for each row why it can have no advice, or ""."""
    notes = np.where(out_of_reach, "the bounds are out of reach of a move", "").astype(object)
    for response in *(other for other, _ in question.limits), question.target:
        fitted, now = response.fitted, response.now
        if fitted.signature.amounts:
            notes[response.scales != 1] = "the row is not as long as those of training"
        unknown = ~np.isin(response.groups, fitted.groups) & bool(fitted.groups)
        blind = now["prediction"].isna() | unknown | (now["outside"] & (not response.trusts))
        notes[blind] = now["note"][blind].replace("", f"{fitted.target} has no prediction")
    for name in question.target.free.values():
        notes[question.target.inputs[name].isna().to_numpy()] = f"{name} is missing"
    return notes


def _batches(question: Question, rows: NDArray) -> list[NDArray]:
    """Return the rows in batches, each of one group in the eyes of every surrogate."""
    responses = [question.target, *(other for other, _ in question.limits)]
    groups = pd.Series(rows).groupby([response.groups[rows] for response in responses])
    return [
        batch
        for _, own in groups
        for batch in np.array_split(own.to_numpy(), -(-len(own) // _ROWS_AT_ONCE))
    ]


def _search(question: Question, rows: NDArray, low: NDArray, high: NDArray) -> NDArray:
    """Return each row's best set-points. The rows' flocks fly in step, to share each call."""
    unit = np.tile([0.0, 1.0], (low.shape[1], 1))
    rounds = _ROUNDS + _ROUNDS_AN_INPUT * low.shape[1]
    flocks = [sparrows(unit, _FLOCK * rounds, 0, flock=_FLOCK) for _ in rows]
    shares = np.array([next(flock) for flock in flocks])
    loss, on_levels = question.loss, question.target.on_levels
    best, everyone = on_levels(question.present[rows].clip(low, high)), np.arange(len(rows))
    least = loss(rows, best)
    for _ in range(3 * rounds):  # producers, scroungers and scouts move in turn
        tried = on_levels(low[:, None] + shares * (high - low)[:, None])
        losses = loss(rows.repeat(tried.shape[1]), np.vstack(list(tried))).reshape(len(rows), -1)
        firsts = losses.argmin(axis=1)
        better = losses[everyone, firsts] < least
        best[better], least[better] = tried[everyone, firsts][better], losses.min(axis=1)[better]
        shares = np.array([flock.send(own) for flock, own in zip(flocks, losses, strict=True)])
    return best
