"""The candidates for a surrogate, and which of them a scenario calls for."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from simdyn.errors import ScenarioError
from surrogate.fusion import FUSIONS, Blend
from surrogate.models import LEARNERS
from surrogate.models.network import Network
from surrogate.simulators import ModelSimulator, Simulator

MEAN = "mean"
"""The learner that ignores its inputs."""

LINE_AND_TREES = "line+xgboost"
"""A line with trees on its errors: trees alone cannot follow a plant beyond their range."""

BLEND = Blend.name
NETWORKS = {name for name, kind in LEARNERS.items() if issubclass(kind, Network)}

_NAMES = {MEAN: "Mean", LINE_AND_TREES: "Line and XGBoost"}
_NAMES |= {name: kind.__name__ for name, kind in LEARNERS.items()}
_WITHOUT_LEARNER = {"simulator": "Simulator", "inside": "Networks inside the model"}


class Candidate(NamedTuple):
    """A learner by name ("" for none), a fusion and its variant, and the search that tuned it.

    The learner may see the inputs' `history` over these spans. A blend has `parts`, and their
    shares as its variant.
    """

    model: str
    fusion: str
    variant: tuple[float, ...] = ()
    tuned_by: str = ""
    history: tuple[int, ...] = ()
    parts: tuple["Candidate", ...] = ()

    @classmethod
    def blend(cls, shares: Mapping["Candidate", float]) -> "Candidate":
        """Return some candidates with their shares. It counts as tuned if any of them is."""
        model = next((part.model for part in shares if part.model), "")
        tuned_by = max(part.tuned_by for part in shares)
        return cls(model, BLEND, tuple(shares.values()), tuned_by, parts=tuple(shares))

    @property
    def label(self) -> str:
        """A name for tables, such as "SSA-LSTM, residual"."""
        if self.parts:
            pairs = zip(self.variant, self.parts, strict=True)
            return "Blend of " + " + ".join(f"{share:.0%} {part.label}" for share, part in pairs)
        if not self.model:
            return _WITHOUT_LEARNER[self.fusion]
        label = _NAMES.get(self.model, self.model)
        if self.tuned_by:
            label = f"{self.tuned_by.upper()}-{label}"
        if self.history:
            label += " with history"
        if self.fusion != "none":
            label += f", {self.fusion}"
        return f"{label} as {self.variant[0]:g} rows" if self.variant else label

    @property
    def kind(self) -> str:
        """What candidates share if they tend to err alike."""
        return "network" if self.model in NETWORKS else self.model or self.fusion

    @property
    def complexity(self) -> tuple[int, int, int]:
        """A key that sorts the simpler first. A blend is steadier than a single curve."""
        line = 3 if self.history else 1
        rank = {"": 0, MEAN: 0, "linear": line}.get(self.model, 5 if self.tuned_by else 4)
        rank = {BLEND: 2, "inside": 4}.get(self.fusion, rank)
        return rank, len(self.history), [*FUSIONS, BLEND].index(self.fusion)


def candidates(
    names: Iterable[str], fusions: list[str], history: tuple[int, ...] = ()
) -> list[Candidate]:
    """Return each learner in each form of each fusion that has one.

    Simulated rows come in short stretches, so their fusions go without `history`.
    """
    return [
        Candidate(name, fusion, variant, history=() if kind.needs_simulated_rows else history)
        for name in dict.fromkeys(names)
        for fusion in fusions
        if (kind := FUSIONS[fusion]).has_learner
        for variant in kind.variants
    ]


def fusions_to_try(asked: Iterable[str], simulator: Simulator | None) -> list[str]:
    """Return the fusions that were asked for; for "auto", all that the simulator allows."""
    possible = [
        name
        for name, kind in FUSIONS.items()
        if not kind.needs_simulator
        or (simulator and (simulator.makes_rows or not kind.needs_simulated_rows))
    ]
    if "inside" in possible and not isinstance(simulator, ModelSimulator):
        possible.remove("inside")
    if impossible := set(asked) - {"auto", *possible}:
        name = min(impossible)
        needs = "model" if name == "inside" else "model or table"
        raise ScenarioError(
            f'The fusion "{name}" needs a simulator\'s {needs}. Name one under [simulator] in the '
            'scenario, or use fusion "none".'
        )
    return possible if "auto" in asked else [name for name in possible if name in asked]


def plainest(fusions: list[str]) -> list[str]:
    """Return the fusions that are tried first, and alone where rows are few."""
    return [fusion for fusion in fusions if fusion in ("none", "residual")] or fusions


def spelled(name: str) -> str:
    """Return one of our learners' names in lower case, and any other as it is."""
    return name.lower() if name.lower() in ("auto", *_NAMES) else name
