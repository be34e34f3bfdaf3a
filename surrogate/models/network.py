"""What the neural networks share: settings, early stopping, fine-tuning and prediction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simdyn.errors import SimdynError
from surrogate.data.segments import window_rows
from surrogate.models.base import Examples, Learner
from surrogate.models.space import Choice, Integer, Real, Space

if TYPE_CHECKING:
    from torch import Tensor, nn


class Watch(NamedTuple):
    """Rows that are scored after each epoch. `give_up` sees the losses so far."""

    rows: NDArray
    loss: Callable[[NDArray], float]
    give_up: Callable[[list[float]], bool] = lambda curve: False


@dataclass(repr=False, eq=False)
class Network(Learner):
    """A network that is trained by AdamW at `rate`, for `epochs` at most.

    Every fifth of twenty blocks of rows is held out. Training stops once their loss has not fallen
    for `patience` epochs, and the best epoch is kept. With `patience` None or 0, all rows train for
    all epochs. `batch_size` is by default an eighth of the rows, from 32 to 256. `averaging` keeps
    a running mean of the weights. `device` is where it trains; it always predicts on the CPU.
    With `epoch_rows`, an epoch draws no more than so many rows, which suits a finely sampled log.
    """

    widths: tuple[int, ...] = (64, 32)
    rate: float = 0.01
    epochs: int = 150
    batch_size: int | None = None
    patience: int | None = 12
    dropout: float = 0.0
    weight_decay: float = 0.01
    loss: str = "squared"
    averaging: bool = True
    linear: bool = True
    device: str = "cpu"
    random_state: int | None = 0
    epoch_rows: int | None = None

    def search_space(self) -> Space:
        """Return the settings that tuning searches by default. It also finds the best epoch."""
        return {
            "widths": (Integer(8, 100, log=True),) * len(self.widths),
            "rate": Real(1e-3, 5e-2, log=True),
            "batch_size": Choice([64, 128, 256]),
            "weight_decay": Real(1e-3, 1, log=True),
        }

    def fit_watched(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike, segments: Any, watch: Watch
    ) -> list[float]:
        """Fit, but stop early on the caller's rows, whose loss is of predictions in y's unit.

        Return the loss before training and after each epoch.
        """
        rows = self._begin(X, y, sample_weight, segments)
        line = self._outer(self._table(X)[watch.rows], 0)
        inner = watch._replace(loss=lambda part: watch.loss(line + self.target_scale_ * part))
        self.size_ = rows.size_of_y()
        return self._train(rows, inner, None)

    def _layers(self, features: int) -> tuple[list[nn.Module], int]:
        """Return the layers that map (rows, window, features) to (rows, width), and that width."""
        raise NotImplementedError

    def _initialise(self, network: nn.Sequential, x: Tensor) -> None:
        """Improve on random weights before training, from the inputs alone."""

    def _network(self) -> nn.Sequential:
        from torch import nn

        layers, width = self._layers(self.n_features_in_)
        head = nn.Linear(width, 1)
        if self.linear:  # so that epoch 0 is the line itself
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)
        network = nn.Sequential()
        network.add_module("body", nn.Sequential(*layers))
        network.add_module("head", head)
        return network

    def _windows(self, segments: NDArray) -> NDArray:
        return window_rows(len(segments), self.window, segments, self.stride)

    def _learn(self, rows: Examples) -> None:
        self.size_ = rows.size_of_y()
        self._train(*self._held_out(rows, bool(self.patience)), None)

    def _adapt(self, rows: Examples, known: NDArray) -> None:
        # Keep the output as it is, but at a scale at which the new errors can be learned.
        size = max(self.size_, rows._replace(y=rows.y - known).size_of_y())
        shrink = self.size_ / size
        start = {n: w * shrink if n.startswith("head") else w for n, w in self.weights_.items()}
        self.size_ = size
        self._train(*self._held_out(rows, True), start)

    def _held_out(self, rows: Examples, wanted: bool) -> tuple[Examples, Watch | None]:
        """Return the rows without some blocks, and a watch on those.

        The blocks are spread out, because the last rows of a pool are its few measured ones.
        """
        blocks = np.array_split(np.flatnonzero(rows.weight), 20)
        held = np.concatenate(blocks[2::5])
        if not wanted or np.count_nonzero(rows.weight) < 4:
            return rows, None
        weight, power = rows.weight.copy(), 1 if self.loss == "absolute" else 2
        weight[held] = 0
        y, share = rows.y[held], rows.weight[held] / rows.weight[held].sum()
        watch = Watch(held, lambda part: share @ np.abs(part - y) ** power)
        return rows._replace(weight=weight), watch

    def _train(
        self, rows: Examples, watch: Watch | None, start: dict[str, NDArray] | None
    ) -> list[float]:
        import torch

        from surrogate.models import training

        used = np.flatnonzero(rows.weight)
        batch_size = min(self.batch_size or int(np.clip(len(used) // 8, 32, 256)), len(used))
        small = batch_size * self.window * max(self.widths) < 500_000
        patience = self.patience or (self.epochs if start is None else 12)
        with training.session(self.device, self.random_state, small) as device:
            x, y, weight = (
                torch.tensor(part, dtype=torch.float32, device=device)
                for part in (rows.x, rows.y[used] / self.size_, rows.weight[used])
            )
            windows = torch.tensor(self._windows(rows.segments), device=device)
            network = self._network().to(device)
            if start is None:
                self._initialise(network, x[used])
            else:
                training.with_weights(network, start)
            results = training.epochs(
                network,
                x,
                (windows[used], y, weight / weight.mean()),
                batch_size=batch_size,
                rows=self.epoch_rows,
                rate=self.rate if start is None else self.rate / 5,
                weight_decay=self.weight_decay if start is None else 0,
                absolute=self.loss == "absolute",
                averaging=self.averaging,
            )
            curve: list[float] = []
            self.epoch_ = 0
            for epoch, result in enumerate(islice(results, self.epochs + 1)):
                if watch:
                    part = self.size_ * training.outputs(result, x, windows[watch.rows])
                    curve.append(watch.loss(part) if np.isfinite(part).all() else np.inf)
                if not watch or not epoch or curve[-1] < curve[self.epoch_]:
                    self.epoch_, self.weights_ = epoch, training.weights_of(result)
                if watch and (epoch - self.epoch_ >= patience or watch.give_up(curve)):
                    break
        if not all(np.isfinite(array).all() for array in self.weights_.values()):
            raise SimdynError(f"{type(self).__name__}: training diverged. Use a lower rate.")
        return curve

    def _infer(self, x: NDArray, segments: NDArray) -> NDArray:
        import torch

        from surrogate.models import training

        # In float64, so that a row's prediction does not depend on which rows come with it.
        with training.session("cpu", 0, small=len(x) < 10_000):
            network = training.with_weights(self._network(), self.weights_).double().eval()
            windows = torch.tensor(self._windows(segments))
            return self.size_ * training.outputs(network, torch.tensor(x), windows)
