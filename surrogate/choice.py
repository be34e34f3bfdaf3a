"""The one rule that picks or blends candidates, by their errors on rows that were held out."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Metric = Literal["mae", "rmse", "mape"]
Key = TypeVar("Key", bound=Hashable)

_BLOCKS = 12
_LEAST_GAIN = 0.02
_LEAST_WEIGHT = 0.1  # of the best one's, in a blend


class Contender(NamedTuple):
    """A candidate's loss on each held-out row, and a `complexity` that sorts the simpler first."""

    complexity: Any
    losses: NDArray
    is_tuned: bool = False
    is_blend: bool = False


def losses(measured: NDArray, predicted: NDArray, metric: Metric) -> NDArray:
    """Return each row's part in the metric, which is their mean or its root."""
    error = np.abs(predicted - measured)
    if metric == "mape":
        return 100 * error / np.where(measured == 0, np.inf, np.abs(measured))
    return error**2 if metric == "rmse" else error


def choose(contenders: Mapping[Key, Contender], searched: NDArray | None = None) -> Key:
    """Return the simplest candidate that the rows cannot tell from the best.

    The `searched` rows tuned some candidates. A blend adds no freedom to its parts, so it also
    wins if it beats that pick by more than chance.
    """
    pick = _in_two_rounds(_simplest_good, contenders, searched)
    for key, blend in contenders.items():
        rows = _fair_rows([blend, contenders[pick]], searched)
        own = blend.losses[rows]
        needed = own.mean() * (1 + _chance_gain(len(own)))
        if blend.is_blend and needed < contenders[pick].losses[rows].mean():
            pick = key
    return pick


def leader(contenders: Mapping[Key, Contender], searched: NDArray | None = None) -> Key:
    """Return the candidate with the least loss."""
    return _in_two_rounds(_least_loss, contenders, searched)


def shares(squares: Mapping[Key, float]) -> dict[Key, float]:
    """Return each candidate's share of a blend, the largest first, without the slight ones.

    A share goes inversely with the candidate's squared error (Bates and Granger 1969). Fitting the
    shares together would follow the luck of the held-out rows, and flatter the blend on them.
    """
    ranked = sorted(squares, key=squares.__getitem__)
    weights = {key: squares[ranked[0]] / squares[key] if squares[key] else 1.0 for key in ranked}
    kept = {key: weight for key, weight in weights.items() if weight >= _LEAST_WEIGHT}
    return {key: float(weight / sum(kept.values())) for key, weight in kept.items()}


def _fair_rows(contenders: Iterable[Contender], searched: NDArray | None) -> NDArray | slice:
    """Return the rows that flatter none of these."""
    is_flattered = searched is not None and any(each.is_tuned for each in contenders)
    return ~searched if is_flattered else slice(None)  # type: ignore[operator]


def _in_two_rounds(
    rule: Callable[[Mapping[Key, Contender], NDArray | slice], Key],
    contenders: Mapping[Key, Contender],
    searched: NDArray | None,
) -> Key:
    """Compare the untuned on all rows, then their winner with the tuned on fair rows."""
    untuned = {key: each for key, each in contenders.items() if not each.is_tuned}
    finalists = [rule(untuned, slice(None))] if untuned else []
    finalists += [key for key in contenders if key not in untuned]
    return rule(
        {key: contenders[key] for key in finalists}, _fair_rows(contenders.values(), searched)
    )


def _least_loss(contenders: Mapping[Key, Contender], rows: NDArray | slice) -> Key:
    return min(contenders, key=lambda key: contenders[key].losses[rows].mean())


def _chance_gain(rows: int) -> float:
    """Return the share of a loss that a candidate may gain by chance on so many rows.

    A few neighbouring days lie on some line by chance, so 4 rows ask for an error 12 times smaller.
    """
    return 5 / rows + 150 / rows**2


def _simplest_good(contenders: Mapping[Key, Contender], rows: NDArray | slice) -> Key:
    """Return the simplest that is within one standard error, or a small margin, of the best.

    The standard error is taken over blocks of rows, because neighbours err alike.
    """
    judged = {key: each.losses[rows] for key, each in contenders.items()}
    best = min(judged.values(), key=np.mean)
    margin = best.mean() * max(_LEAST_GAIN, _chance_gain(len(best)))

    def is_good(own: NDArray) -> bool:
        blocks = np.array_split(own - best, min(_BLOCKS, len(best)))
        error = np.std([block.mean() for block in blocks]) / np.sqrt(max(len(blocks) - 1, 1))
        return bool(own.mean() - best.mean() <= max(error, margin))

    limit = max(own.mean() for own in judged.values() if is_good(own))
    good = (key for key, own in judged.items() if own.mean() <= limit)
    return min(good, key=lambda key: (contenders[key].complexity, judged[key].mean()))
