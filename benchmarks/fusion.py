"""Fused surrogates on measured data, beside simple baselines that are recomputed here.

    python benchmarks/fusion.py [SECTION ...] [--measured FOLDER] [--plant FILE ...]

The sections are few, daily, fleet, turbine and coal-rate. Ours go through the public interface,
with the same settings for every plant. Test rows are scored and never chosen on.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from outside import SHARED
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import surrogate
from simdyn.cli.terminal import print_table
from surrogate.fitted import Trainer
from surrogate.metrics import mae, mape, wape

PLANTS = ("gilberton", "mt-carmel", "northampton")
CO2 = "CO2 Mass (short tons)"


def running_days(plants: list[Path]) -> dict[str, tuple[pd.DataFrame, np.ndarray, np.ndarray]]:
    """Return each unit's days with load and CO2, in order: as downloaded, the load, and the CO2."""
    units = {}
    for path in plants:
        days = pd.read_csv(path).sort_values(
            "Date", key=lambda dates: pd.to_datetime(dates, format="mixed"), kind="stable"
        )
        load = days["Gross Load (MWh)"].fillna(days["Steam Load (1000 lb)"])
        days = days[(load > 0) & (days[CO2] > 0)]
        for unit, own in days.groupby("Unit ID") if "Unit ID" in days else [("", days)]:
            units[f"{path.stem} {unit}".strip()] = own, load[own.index].values, own[CO2].values
    return units


def line(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.polyval(np.polyfit(x, y, 1), at)


def trees(x: np.ndarray, y: np.ndarray, at: np.ndarray, loss: str = "squared") -> np.ndarray:
    settings = {"n_estimators": 300, "max_depth": 4, "learning_rate": 0.05, "n_jobs": 1}
    regressor = XGBRegressor(objective=f"reg:{loss}error", **settings)
    return regressor.fit(np.c_[x], y).predict(np.c_[at])


def ridge(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    return make_pipeline(StandardScaler(), Ridge()).fit(x, y).predict(at)


def earlier_average(values: np.ndarray, rate: float, delay: int = 1) -> np.ndarray:
    return pd.Series(values).ewm(alpha=rate, adjust=False).mean().shift(delay).to_numpy()


def coverage(result: pd.DataFrame, prefix: str = "") -> float:
    return (
        100 * result["measured"].between(result[f"{prefix}lower"], result[f"{prefix}upper"]).mean()
    )


def show(rows: dict[str, dict], title: str, mean: bool = False) -> None:
    table = pd.DataFrame(rows).T.infer_objects()
    if mean:
        table.loc["mean"] = table.mean(numeric_only=True)
    print_table(table.round(3).reset_index(names=""), title)
    print(flush=True)


def few(options: argparse.Namespace) -> None:
    """Learn from n days and test on the next 180, with a start every 120 days."""
    for count in options.days:
        rows = {}
        for name, (days, load, co2) in running_days(options.plant).items():
            # This baseline knows the plant's capacity, which ours must guess from the n days.
            curve = load * (1 + 0.3 * (1 - load / np.quantile(load, 0.99)) ** 2)
            errors = []
            for start in range(0, len(days) - count - 180 + 1, 120):
                known, test = slice(start, start + count), slice(start + count, start + count + 180)
                predicted = {
                    "line": line(load[known], co2[known], load[test]),
                    "XGBoost": trees(load[known], co2[known], load[test]),
                    "scaled curve": curve[test] * co2[known].sum() / curve[known].sum(),
                }
                trainer, ours = Trainer(days[known], "epa_daily"), {"auto": {}}
                for model in ("lstm", "delm") if count == 14 else ():
                    ours[f"{model.upper()} alone"] = {"model": model, "fusion": "none"}
                    ours[f"{model.upper()} fused"] = {"model": model}
                for label, keys in ours.items():
                    predicted[label] = trainer.fit(**keys).predict(days[test])["prediction"]
                errors.append({label: wape(co2[test], p) for label, p in predicted.items()})
            rows[name] = {"starts": len(errors), **pd.DataFrame(errors).mean()}
        show(rows, f"{count} measured days: mean WAPE %", mean=True)


def daily(options: argparse.Namespace) -> None:
    """Learn from the first 80% of the running days, and test on the rest."""
    rows = {}
    for name, (days, load, co2) in running_days(options.plant).items():
        cut = int(0.8 * len(days))
        straight = line(load[:cut], co2[:cut], load)
        fitted = surrogate.fit(days[:cut], scenario="epa_daily")
        result = fitted.predict(days[cut:])
        predicted = {
            "line": straight[cut:],
            "XGBoost": trees(load[:cut], co2[:cut], load[cut:]),
            "yesterday": co2[cut - 1 : -1],
            "ours": result["prediction"],
            "line, corrected": (straight * earlier_average(co2 / straight, 0.5))[cut:],
            "ours, corrected": result["corrected"],
        }
        rows[name] = {label: wape(co2[cut:], p) for label, p in predicted.items()}
        rows[name] |= {"covered %": coverage(result)}
        rows[name] |= {"corrected, covered %": coverage(result, "corrected_")}
        rows[name] |= {"chosen": fitted.label}
    show(rows, "The last 20% of days: WAPE %, and coverage of the 90% intervals", mean=True)


def validation_error(fitted: surrogate.Surrogate) -> float:
    return float(fitted.candidates.query("chosen")["error"].iloc[0])


def fleet(options: argparse.Namespace) -> None:
    """Learn from 2016, and test on 2017 at the plants that have both years."""
    plants = pd.read_csv(options.measured / "epa-eia-annual/plants.csv")
    coal, stack = plants["EIA Calculated Coal CO2 (short tons)"], plants["Stack CO2 (short tons)"]
    heat, other = plants["Coal Heat, gross (mmBtu)"], plants["Other Fuel Heat, gross (mmBtu)"]
    codes, known = plants["Plant Code"], plants["Year"] == 2016
    test = ~known & codes.isin(codes[known])

    def in_2016(values: pd.Series) -> pd.Series:
        return codes.map(values[known].set_axis(codes[known]))

    ratio, heat_rate = stack / coal, heat / plants["Coal Generation (MWh)"]
    shrunk = 0.8 * in_2016(ratio) + 0.2 * ratio[known].median()
    predicted = {"fuel formula": coal, "formula × 2016 ratio": coal * shrunk}
    fuels = coal + 0.07 * other  # short tons an mmBtu, between gas and oil
    formulas = {
        "coal": coal,
        "all fuels": fuels,
        "all fuels and generation": fuels * (in_2016(heat_rate) / heat_rate) ** 0.5,
    }
    features = {rank: 1 * (plants["Main Coal Rank"] == rank) for rank in ("WC", "LIG")}
    features["other fuel share"] = other / heat
    keys = {"data": {"time": "Year", "group": "Plant Code"}, "simulator": {"column": "formula"}}
    validation = {}
    for name, formula in formulas.items():
        table = plants.assign(formula=formula, **features)
        fitted = surrogate.fit(table[known], stack.name, list(features), metric="mape", **keys)
        label = f"ours from {name}: {fitted.label}"
        predicted[label] = fitted.predict(table[test].drop(columns=stack.name))["prediction"]
        validation[label] = validation_error(fitted)
    errors = {label: 100 * (p / stack - 1).abs()[test] for label, p in predicted.items()}
    rows = {
        label: {"median": e.median(), "mean": e.mean(), "validation": validation.get(label, np.nan)}
        for label, e in errors.items()
    }
    show(rows, f"{test.sum()} plants in 2017: absolute error %")


def pruned(trainer: Trainer, features: list[str], **keys: object) -> list[str]:
    """Drop one feature at a time, for as long as that lowers the validation error."""

    def error(names: list[str]) -> float:
        return validation_error(trainer.fit(features=names, tuning={"evaluations": 0}, **keys))

    while len(features) > 1:
        best = min(([name for name in features if name != out] for out in features), key=error)
        if error(best) >= error(features):
            break
        features = best
    return features


def turbine(options: argparse.Namespace) -> None:
    """Learn from 2011 to 2013, choosing by leaving one year out; test on 2014 and 2015."""
    files = {year: options.measured / f"gas-turbine/gt_{year}.csv" for year in range(2011, 2016)}
    years = [pd.read_csv(path).assign(period=year) for year, path in files.items()]
    hours = pd.concat(years, ignore_index=True)
    cut, sensors = int((hours["period"] < 2014).sum()), list(hours.columns[:9])
    for target in options.gas:
        x, y = hours[sensors].to_numpy(), hours[target].to_numpy()
        boosted = trees(x[:cut], y[:cut], x, "absolute")
        corrected = boosted + earlier_average(y - boosted, 0.05, 24)
        rows = {
            "ridge": {"test": mae(y[cut:], ridge(x[:cut], y[:cut], x[cut:]))},
            "XGBoost, absolute loss": {
                "test": mae(y[cut:], boosted[cut:]),
                "corrected": mae(y[cut:], corrected[cut:]),
            },
        }
        scenario = {
            "target": target,
            "features": sensors,
            "minimum": 0,
            "data": {"time": False},
            "split": {"leave_out": "period"},
            "intervals": {"delay": 24},
        }
        trainer = Trainer(hours[:cut], scenario)
        kept = pruned(trainer, sensors, model="linear")
        fits = [
            trainer.fit(),
            trainer.fit(features=kept),
            trainer.fit(features=kept, model="linear"),
        ]
        for fitted in fits:
            result = fitted.predict(hours)[cut:]
            rows[f"ours: {fitted.label}, {' '.join(fitted.features)}"] = {
                "test": mae(y[cut:], result["prediction"]),
                "corrected": mae(y[cut:], result["corrected"]),
                "corrected, covered %": coverage(result, "corrected_"),
                "validation": validation_error(fitted),
                "chosen": "yes" * (fitted is min(fits, key=validation_error)),
            }
        show(rows, f"Gas turbine {target}: MAE in mg/m³; corrected by readings 24 hours old")


def coal_rate(options: argparse.Namespace) -> None:
    """Learn from the first 80% of the historian's rows, and test on all the rest."""
    path = options.measured / "coal-unit-historian/data_small.csv"
    tags = pd.read_csv(path, index_col=0, parse_dates=True, date_format="%m/%d/%Y %H:%M")
    tags = tags.sort_index()
    cut, y = int(0.8 * len(tags)), (tags["DGS3"] / tags["1LDC-GROSS-MW"]).to_numpy()
    inputs = tags.drop(columns="DGS3")
    x = inputs.to_numpy()
    baselines = {
        "training mean": np.full(len(y) - cut, y[:cut].mean()),
        "XGBoost": trees(x[:cut], y[:cut], x[cut:]),
        "ridge": ridge(x[:cut], y[:cut], x[cut:]),
    }
    rows = {label: {"test": mape(y[cut:], p)} for label, p in baselines.items()}
    rows["last reading"] = {"corrected": mape(y[cut:], y[cut - 1 : -1])}
    table = inputs.assign(rate=y)
    trainer = Trainer(table[:cut], {"target": "rate", "metric": "mape"})
    for model in "auto", "lstm":
        fitted = trainer.fit(model=model)
        result = fitted.predict(table[cut:])
        rows[f"ours, {model}: {fitted.label}"] = {
            "test": mape(y[cut:], result["prediction"]),
            "corrected": mape(y[cut:], result["corrected"]),
            "corrected, covered %": coverage(result, "corrected_"),
            "validation": validation_error(fitted),
        }
    show(rows, f"Coal rate, {len(y) - cut} test rows: MAPE %")


SECTIONS = {"few": few, "daily": daily, "fleet": fleet, "turbine": turbine, "coal-rate": coal_rate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    default = SHARED / "measured"
    parser.add_argument("--measured", type=Path, default=default, help="the measured data")
    parser.add_argument("--plant", type=Path, nargs="+", help="other CAMPD daily downloads")
    parser.add_argument("--days", type=int, nargs="+", default=[7, 14, 90], help="n, for few")
    parser.add_argument("--gas", nargs="+", default=["NOX", "CO"], help="targets, for turbine")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    options.plant = options.plant or [options.measured / f"epa-daily/{n}.csv" for n in PLANTS]
    warnings.simplefilter("ignore", np.exceptions.RankWarning)
    for section in options.sections or SECTIONS:
        SECTIONS[section](options)


if __name__ == "__main__":
    main()
