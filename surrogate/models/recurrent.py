"""The recurrent networks, LSTM and GRU, which differ only in their cell."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from surrogate.models.network import Network
from surrogate.models.space import Integer, Space

if TYPE_CHECKING:
    from torch import nn


@dataclass(repr=False, eq=False)
class Recurrent(Network):
    """Layers of `widths` that read a row's last `window` rows, or rows that are `stride` apart.

    `Network` explains the rest.
    """

    widths: tuple[int, ...] = (32,)
    window: int = 6
    stride: int = 1

    def space_with_window(self) -> Space:
        """Return the settings to search for a system with memory. Narrow layers pay for windows."""
        return {
            **self.search_space(),
            "widths": (Integer(8, 48, log=True),) * len(self.widths),
            "window": Integer(4, 24, log=True),
            "stride": Integer(1, 2 * self.stride + 1, log=True),
        }

    def _cell(self, inputs: int, width: int) -> Any:
        raise NotImplementedError

    def _layers(self, features: int) -> tuple[list[nn.Module], int]:
        from torch import nn

        from surrogate.models.training import LastState

        layers: list[nn.Module] = []
        for depth, shape in enumerate(pairwise([features, *map(int, self.widths)]), start=1):
            cell = self._cell(*shape)
            # With torch's small starting weights the cell is nearly linear, and learns late.
            nn.init.normal_(cell.weight_ih_l0, std=0.5 / shape[0] ** 0.5)
            nn.init.normal_(cell.bias_ih_l0)
            layers += [LastState(cell, depth == len(self.widths)), nn.Dropout(self.dropout)]
        return layers, self.widths[-1]


class LSTM(Recurrent):
    """Long short-term memory over each row's last `window` rows."""

    def _cell(self, inputs: int, width: int) -> Any:
        from torch import nn

        cell: Any = nn.LSTM(inputs, width, batch_first=True)
        cell.bias_hh_l0.data[width : 2 * width] -= 1.5  # forget the past until it proves useful
        return cell


class GRU(Recurrent):
    """Gated recurrent units over each row's last `window` rows."""

    def _cell(self, inputs: int, width: int) -> Any:
        from torch import nn

        return nn.GRU(inputs, width, batch_first=True)
