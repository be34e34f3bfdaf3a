"""The one codec for saved objects: a safetensors file, from which loading runs no code.

The file's header holds a JSON tree and its arrays lie beside it. Our own objects are stored as a
tag and plain values, which neither a renaming nor a release of scikit-learn or PyTorch can outdate.
Only other libraries' objects go through skops, and those depend on the library's version.
"""

import hashlib
import json
from dataclasses import fields, is_dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from simdyn import Model
from simdyn.errors import SimdynError
from simdyn.files import StrPath, note_input, output_file
from simdyn.schema import Section

FORMAT = 2
LIMIT_MB = 2000
UNSTORED = {"stored": False}
"""The metadata of a dataclass's field that is left out of files."""

# A file can build only these. A tag never changes; the class beside it may move or be renamed.
_CLASSES = {
    "sklearn.pipeline": {"pipeline": "Pipeline"},
    "pandas": {"data frame": "DataFrame"},
    "simdyn": {"model": "Model"},
    "simdyn.model.state": {"model state": "State", "conditions": "Conditions"},
    "simdyn.binding": {"binding": "Binding", "table clock": "TableClock", "link": "ColumnLink"},
    "simdyn.equations": {
        "equation number": "Number",
        "equation text": "Text",
        "equation name": "Name",
        "equation call": "Call",
        "equation macro output": "MacroOutput",
        "equation points": "Points",
        "equation list": "Listed",
        "equation": "Equation",
        "dimension": "Dimension",
        "macro": "Macro",
        "definition": "Definition",
    },
    "surrogate.models": {
        name.lower(): name
        for name in ("Linear", "ELM", "DELM", "DBN", "SVR", "XGBoost", "BP", "LSTM", "GRU", "CNN")
    }
    | {"stand in": "StandIn"},
    "surrogate.prepare": {
        "outlier mask": "OutlierMask",
        "projection imputer": "ProjectionImputer",
        "fourier denoiser": "FourierDenoiser",
        "steady state": "SteadyState",
    },
    "surrogate.prepare.windows": {"windows": "Windows"},
    "surrogate.select": {
        "correlation selector": "CorrelationSelector",
        "granger selector": "GrangerSelector",
        "mrmr selector": "MRMRSelector",
        "xgboost selector": "XGBoostSelector",
    },
    "surrogate.data.observations": {"observations": "Observations"},
    "surrogate.simulators": {
        "simulator section": "SimulatorSection",
        "column simulator": "ColumnSimulator",
        "table simulator": "TableSimulator",
        "model simulator": "ModelSimulator",
        "adjustment": "Adjustment",
    },
    "surrogate.fusion.base": {"no fusion": "MeasuredOnly", "simulator alone": "SimulatorAlone"},
    "surrogate.fusion.stacked": {"feature fusion": "Feature", "residual fusion": "Residual"},
    "surrogate.simulators.inside": {"corrected model": "Corrected"},
    "surrogate.fusion.inside": {"inside fusion": "Inside", "blend": "Blend"},
    "surrogate.fusion.pooled": {
        "pool": "Pool",
        "weighted pool": "Weighted",
        "pretrain": "Pretrain",
    },
    "surrogate.uncertainty.intervals": {"interval": "Interval"},
    "surrogate.uncertainty.drift": {"drift": "Drift", "level": "Level"},
    "surrogate.uncertainty.changes": {"change detector": "ChangeDetector"},
    "surrogate.uncertainty.correction": {
        "corrector": "Corrector",
        "error terms": "Terms",
        "error forecast": "Forecast",
    },
    "surrogate.uncertainty.tracking": {
        "error model": "ErrorModel",
        "track": "Track",
        "waiting reading": "Reading",
    },
    "surrogate.uncertainty.stocks": {"stock noise": "StockNoise", "filtered stocks": "Filtered"},
    "surrogate.uncertainty.forgetting": {"forgetting": "Forgetting", "doubt": "Doubt"},
    "surrogate.uncertainty.region": {"region": "Region"},
    "surrogate.fitted.memory": {"unit memory": "Memory"},
    "surrogate.scenario": {"scenario": "FitScenario"},
    "surrogate.fitted.signature": {"signature": "Signature"},
    "surrogate.fitted.pipeline": {"fitted pipeline": "Pipeline"},
    "surrogate.fitted.group_model": {"group model": "GroupModel"},
    "surrogate.fitted": {"surrogate": "Surrogate"},
    "surrogate.forecast": {
        "growth forecast": "GrowthForecast",
        "svr forecast": "SVRForecast",
        "trend forecast": "TrendForecast",
    },
    "surrogate.emulator": {"emulator": "Emulator", "series learner": "SeriesLearner"},
}
_PLACES = {tag: f"{at}:{name}" for at, tags in _CLASSES.items() for tag, name in tags.items()}

# Beyond what skops trusts itself: the passive parts of scikit-learn's and XGBoost's regressors.
_TRUSTED_PARTS = {
    "collections": "OrderedDict",
    "numpy": "dtype",
    "scipy.interpolate._bsplines": "BSpline",
    "scipy.interpolate._interpolate": "interp1d",
    "sklearn._loss._loss": "CyHalfGammaLoss CyHalfPoissonLoss CyHalfTweedieLoss "
    "CyHalfTweedieLossIdentity",
    "sklearn._loss.loss": "HalfTweedieLoss HalfTweedieLossIdentity",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.gaussian_process.kernels": "ConstantKernel DotProduct ExpSineSquared Exponentiation "
    "Matern Product RBF RationalQuadratic Sum WhiteKernel",
    "sklearn.metrics._dist_metrics": "ChebyshevDistance64 EuclideanDistance64 ManhattanDistance64 "
    "MinkowskiDistance64",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGBRFRegressor XGBRegressor",
}
_TRUSTED = {f"{at}.{name}" for at, names in _TRUSTED_PARTS.items() for name in names.split()}

Arrays = dict[str, NDArray]


def save_object(value: Any, path: StrPath, overwrite: bool = False) -> None:
    """Write one of our objects, any estimator, or a list or dict of them, to one file."""
    arrays: Arrays = {}
    tree = json.dumps(_encode(value, arrays))
    header = {
        "format": str(FORMAT),
        "scikit-learn": version("scikit-learn"),
        "tree": tree,
        "sha256": _checksum(tree, arrays),
    }
    with output_file(path, overwrite) as file:
        file.write_bytes(safetensors.numpy.save(arrays, header))


def load_object(path: StrPath) -> Any:
    """Return what `save_object` wrote."""
    path = Path(path)
    if not path.is_file():
        raise SimdynError(f"{path}: there is no such file.")
    if path.stat().st_size > LIMIT_MB * 1_000_000:
        raise SimdynError(f"{path}: the file is larger than the limit of {LIMIT_MB:,} MB.")
    note_input(path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header, arrays = file.metadata(), file.get_tensors()
        if int(header["format"]) > FORMAT:
            raise SimdynError("a later release saved it. Upgrade simdyn-surrogate.")
        if _checksum(header["tree"], arrays) != header["sha256"]:
            raise ValueError("its checksum differs")
    except SimdynError as error:
        raise SimdynError(f"{path}: {error}") from None
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
        raise SimdynError(
            f"{path}: this is damaged, or is not a saved model ({error}). Copy it again, or fit "
            "the model again."
        ) from error
    try:
        return _decode(json.loads(header["tree"]), arrays)
    except Exception as error:  # other libraries' classes fail in ways of their own
        raise SimdynError(
            f"{path}: the model cannot be rebuilt: {str(error).rstrip('.')}. It was saved with "
            f"scikit-learn {header.get('scikit-learn')}. Install that, or fit the model again."
        ) from error


def _checksum(tree: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: Arrays) -> Any:
    """Return JSON in which each object is {kind: content}, and put arrays into `arrays`."""

    def each(values: Any) -> list:
        return [_encode(part, arrays) for part in values]

    def stored(array: NDArray) -> str:
        arrays[name := str(len(arrays))] = np.array(array, order="C")
        return name

    kind: Any = type(value)
    if isinstance(value, np.number | np.bool_ | np.str_):
        return value.item()
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return each(value)
    if kind is tuple:
        return {"tuple": each(value)}
    if kind in (dict, MappingProxyType):
        return {"dict": [each(pair) for pair in value.items()]}
    if kind is np.ndarray and value.dtype.kind in "biuf":
        return {"array": stored(value)}
    if kind is np.ndarray and value.dtype.kind in "OU" and value.ndim == 1:
        return {"labels": each(value)}
    if (tag := _tag_of(kind)) and isinstance(value, BaseEstimator):
        settings = value.get_params(deep=False)
        state = {name: part for name, part in vars(value).items() if name not in settings}
        return {"estimator": [tag, *each([settings, state])]}
    if tag:
        return {"record": [tag, _encode(_arguments(value), arrays)]}
    import skops.io

    try:
        content = skops.io.dumps(value)
    except (TypeError, RecursionError) as error:
        raise SimdynError(f"{kind.__name__} cannot be saved: {error}.") from error
    _trusted_types(content)  # refuse now what could not be loaded later
    return {"skops": stored(np.frombuffer(content, dtype=np.uint8))}


def _decode(node: Any, arrays: Arrays) -> Any:
    if isinstance(node, list):
        return [_decode(part, arrays) for part in node]
    if not isinstance(node, dict):
        return node
    [(kind, content)] = node.items()
    if kind == "array":
        return arrays[content]
    if kind == "skops":
        import skops.io

        packed = arrays[content].tobytes()
        return skops.io.loads(packed, trusted=_trusted_types(packed))
    parts = _decode(content, arrays)
    if kind in ("estimator", "record"):
        tag, arguments, *state = parts
        # Through the constructor, so that a setting added by a later release gets its default.
        built = tagged_class(tag)(**arguments)
        if state:
            vars(built).update(*state)
        return built
    if kind == "labels":
        return np.fromiter(parts, dtype=object)
    return {"tuple": tuple, "dict": dict}[kind](parts)


def _arguments(value: Any) -> dict[str, Any]:
    """Return what a record's constructor needs to build it again. Users' paths stay at home."""
    if isinstance(value, Section):
        return value.portable_keys()  # type: ignore[attr-defined]
    if isinstance(value, Model):
        definition = replace(value.definition, file=Path(value.definition.file).name)
        return {"definition": definition, "datasets": [value.data] if value.data else []}
    if isinstance(value, pd.DataFrame):
        columns = {n: c.to_numpy() if c.dtype.kind in "biuf" else list(c) for n, c in value.items()}
        return {"data": columns}
    if is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in fields(value) if f.metadata != UNSTORED}
    return dict(value._asdict())


def tagged_class(tag: str) -> Any:
    """Return the class that a tag stands for."""
    if tag.startswith("surrogate.") or tag == "Pipeline":  # format 1 named estimators' classes
        short = tag.rpartition(".")[2].lower()
        tag = next((own for own in _PLACES if own.replace(" ", "") == short), tag)
    if tag not in _PLACES:
        raise SimdynError(f'"{tag}" is nothing that this release saves')
    return resolve_name(_PLACES[tag])


@cache
def _tag_of(kind: type) -> str | None:
    """Return a class's tag. A scenario with more keys is stored as the one that it builds on."""
    for base in kind.__mro__ if issubclass(kind, Section) else [kind]:
        for tag, place in _PLACES.items():
            if place.endswith(f":{base.__name__}") and resolve_name(place) is base:
                return tag
    return None


def _trusted_types(content: bytes) -> list[str]:
    """Return the types that skops asks about, if all of them are trusted."""
    import skops.io

    names = skops.io.get_untrusted_types(data=content)
    for name in set(names) - _TRUSTED:
        if not name.startswith("surrogate."):
            raise SimdynError(
                f"{name} cannot be part of a saved model, because loading it could run code. Use "
                "only this package's, scikit-learn's or XGBoost's estimators, with no functions "
                "of your own."
            )
        ours = tagged_class(name)
        if not issubclass(ours, BaseEstimator) or f"{ours.__module__}.{ours.__name__}" != name:
            raise SimdynError(f'"{name}" is nothing that this release saves')
    return names
