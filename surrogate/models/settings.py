"""What each learner's setting may be. A name means the same in every learner that has it."""

import math
import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from simdyn.errors import SimdynError, did_you_mean

Rule = tuple[Callable[[Any], bool], str]


def _whole(low: int, high: int) -> Rule:
    return (
        lambda v: isinstance(v, Integral) and not isinstance(v, bool) and low <= int(v) <= high,
        f"a whole number from {low} to {high:,}",
    )


def _number(holds: Callable[[float], bool], words: str) -> Rule:
    return lambda v: isinstance(v, Real) and math.isfinite(v) and holds(float(v)), words


def _one_of(*choices: Any) -> Rule:
    return lambda v: np.isscalar(v) and v in choices, " or ".join(map(repr, choices))


def _optional(rule: Rule) -> Rule:
    return lambda v: v is None or rule[0](v), f"{rule[1]}, or left out"


_POSITIVE = _number(lambda v: v > 0, "a number above 0")
_NOT_NEGATIVE = _number(lambda v: v >= 0, "a number from 0 up")
_WIDTH = _whole(1, 4096)
_RULES: dict[str, Rule] = {
    "averaging": _one_of(True, False),
    "batch_size": _optional(_whole(1, 10**7)),
    "c": _optional(_POSITIVE),
    "depth": _whole(1, 30),
    "device": (lambda v: bool(re.fullmatch(r"cpu|cuda(:\d+)?", str(v))), "'cpu' or 'cuda'"),
    "dropout": _number(lambda v: 0 <= v < 1, "a number from 0 to under 1"),
    "epoch_rows": _optional(_whole(1, 10**9)),
    "epochs": _whole(0, 10**6),
    "epsilon": _NOT_NEGATIVE,
    "gamma": _optional(_POSITIVE),
    "kernel": _one_of("rbf", "linear"),
    "kernel_size": _whole(1, 100),
    "linear": _one_of(True, False),
    "loss": _one_of("squared", "absolute"),
    "min_leaf": _NOT_NEGATIVE,
    "patience": _optional(_whole(0, 10**6)),
    "random_state": _optional(_whole(0, 2**32 - 1)),
    "rate": _POSITIVE,
    "spread": _POSITIVE,
    "stride": _whole(1, 1000),
    "subsample": _number(lambda v: 0 < v <= 1, "a number above 0, up to 1"),
    "trees": _whole(1, 10**5),
    "variant": _one_of("default", "paper"),
    "weight_decay": _NOT_NEGATIVE,
    "width": _WIDTH,
    "widths": (
        lambda v: isinstance(v, list | tuple) and 0 < len(v) <= 16 and all(map(_WIDTH[0], v)),
        f"a list of 1 to 16 layers' widths, each {_WIDTH[1]}",
    ),
    "window": _whole(1, 1000),
}


def check_settings(learner: BaseEstimator) -> None:
    """Refuse a setting that the learner cannot use."""
    for name, (holds, words) in _RULES.items():
        if name in vars(learner) and not holds(value := getattr(learner, name)):
            raise SimdynError(f"{type(learner).__name__}: {name} must be {words}, not {value!r}.")


def check_names(estimator: BaseEstimator, names: Any) -> None:
    """Refuse names that are not among an estimator's settings."""
    known = estimator.get_params()
    known = [*known, *(name.removeprefix("estimator__") for name in known)]
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" It has: {', '.join(sorted(set(known)))}."
            raise SimdynError(f'{type(estimator).__name__} has no setting "{name}".{hint}')
