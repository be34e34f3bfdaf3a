"""The fusion that corrects the model itself, and the blend of several fusions."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from surrogate.fusion.base import Fusion, Inputs, SimulatorAlone


@dataclass
class Inside(SimulatorAlone):
    """The model with networks inside its equations is the prediction."""

    name = "inside"

    @property
    def corrects_model(self) -> bool:
        """It does."""
        return True

    def predict(self, inputs: Inputs) -> NDArray:
        """Return the corrected model's value."""
        assert inputs.inside is not None
        return inputs.inside


@dataclass
class Blend(Fusion):
    """Some fitted `parts`, each with its share. Its `learner` is the first that any of them has."""

    parts: list[Fusion] = field(default_factory=list)
    shares: tuple[float, ...] = ()
    name = "blend"

    @property
    def corrects_model(self) -> bool:
        """Whether a part does."""
        return any(part.corrects_model for part in self.parts)

    @property
    def window(self) -> int:
        """The longest of the parts'."""
        return max(part.window for part in self.parts)

    def predict(self, inputs: Inputs) -> NDArray:
        """Return the weighted mean of the parts' predictions."""
        return np.average([part.predict(inputs) for part in self.parts], 0, self.shares)
