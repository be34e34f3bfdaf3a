"""A surrogate as a soft sensor: a year ahead, corrected, its alarms, and the speed of `watch`.

    python benchmarks/live.py [SECTION ...] [--measured FOLDER] [--plant FILE ...] [--rows N]

The sections are year, corrected, alarms and watch. Test rows are scored and never chosen on.
"""

import argparse
import io
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from fusion import PLANTS, coverage, earlier_average, line, running_days, show
from outside import SHARED

import surrogate
from surrogate.metrics import wape

YEAR = 365


def interval_score(result: pd.DataFrame) -> float:
    """Return the 90% intervals' width plus 20 times the distance outside, in % of the readings."""
    measured, lower, upper = (result[name] for name in ("measured", "lower", "upper"))
    outside = (lower - measured).clip(0) + (measured - upper).clip(0)
    return 100 * (upper - lower + 20 * outside).sum() / measured.sum()


def year(options: argparse.Namespace) -> None:
    """Learn from the first 365, 545, 725, ... running days, and predict the next 365."""
    rows, halves = {}, []
    for name, (days, load, co2) in running_days(options.plant).items():
        scores = []
        for cut in range(YEAR, len(days) - YEAR + 1, 180):
            fitted, later = surrogate.fit(days[:cut], scenario="epa_daily"), days[cut : cut + YEAR]
            result, total = fitted.predict(later), fitted.total(later)
            measured, lowest = result["measured"], result["prediction"].rank(pct=True) <= 0.2
            halves.append(50 * (total["upper"] - total["lower"]) / measured.sum())
            straight = line(load[:cut], co2[:cut], load[cut : cut + 30])
            scores.append(
                {
                    "covered %": coverage(result),
                    "of the lowest fifth": coverage(result[lowest]),
                    "interval score": interval_score(result),
                    "WAPE, 30 days": wape(measured[:30], result["prediction"][:30]),
                    "a line's": wape(measured[:30], straight),
                    "WAPE, year": wape(measured, result["prediction"]),
                    "totals covered %": 100 * (total["lower"] <= measured.sum() <= total["upper"]),
                }
            )
        rows[name] = {"starts": len(scores), **pd.DataFrame(scores).mean()}
    show(rows, "A year ahead, with 90% intervals", mean=True)
    print(f"The totals' median half-width is {np.median(halves):.1f}%.\n")


def corrected(options: argparse.Namespace) -> None:
    """Learn from the first 80% of the running days; correct the rest, and count their alarms."""
    rows = {}
    for name, (days, load, co2) in running_days(options.plant).items():
        cut = int(0.8 * len(days))
        fitted = surrogate.fit(days[:cut], scenario="epa_daily")
        result, kinds = fitted.predict(days[cut:]), fitted.alarms(days[cut:])["kind"]
        straight = line(load[:cut], co2[:cut], load)
        averaged = straight * earlier_average(co2 / straight, 0.5)
        rows[name] = {
            "prediction": wape(co2[cut:], result["prediction"]),
            "covered %": coverage(result),
            "line, corrected": wape(co2[cut:], averaged[cut:]),
            "corrected": wape(co2[cut:], result["corrected"]),
            "corrected, covered %": coverage(result, "corrected_"),
            "drift alarms a year": (kinds == "drift").sum() * YEAR / len(result),
            "sensor alarms a year": (kinds != "drift").sum() * YEAR / len(result),
        }
    show(rows, "The last 20% of days: WAPE %, coverage, and alarms in 365 running days", mean=True)


def synthetic_unit(hours: int, seed: int) -> pd.DataFrame:
    """Return an hourly log whose CO2 is a line of its load, with 1% noise."""
    rng = np.random.default_rng(seed)
    load = 450 + 130 * np.sin(np.arange(hours) / 24 * 2 * np.pi) + rng.normal(0, 25, hours)
    co2 = (60 + 0.8 * load) * rng.normal(1, 0.01, hours)
    times = pd.date_range("2024-01-01", periods=hours, freq="h")
    return pd.DataFrame({"Time": times, "Load (MW)": load, "CO2 (t)": co2})


def alarms(options: argparse.Namespace) -> None:
    """On 30 synthetic units, learn from 400 rows, watch 5,000 calm ones, and then a 3% step."""
    false, steps, step = 0, [], 5400
    for seed in range(30):
        log = synthetic_unit(step + 60, 100 + seed)
        log.loc[step:, "CO2 (t)"] *= 1.03 if seed % 2 else 0.97
        raised = surrogate.fit(log[:400], "CO2", model="linear").alarms(log[400:])
        rows = (raised[["time", "began"]] - log["Time"][step]) / pd.Timedelta("1h")
        false += (rows["time"] < 0).sum()
        found = rows.assign(size=raised["size"].abs())[rows["time"] >= 0]
        steps.append(found.iloc[0] + [1, 0, 0] if len(found) else pd.Series({"time": np.inf}))
    names = {"time": "rows to the alarm", "began": "error of its start, rows", "size": "size %"}
    table = pd.DataFrame(steps).rename(columns=names).agg(["min", "median", "max"])
    show(table.T.to_dict("index"), "Synthetic units: a 3% step under 1% noise")
    print(f"{false} false alarms in {30 * 5000:,} calm rows.\n")


def watch(options: argparse.Namespace) -> None:
    """Feed `watch` a line at a time, after a thousand rows and after many."""
    from surrogate.operation import Watch

    log, rows = synthetic_unit(options.rows + 4400, 0), {}
    plant = {"model": "coal_plant", "output": "total CO2", "inputs": {"measured load": "Load"}}
    plant |= {"set": {"load is measured": 1}, "calibrate": ["rated heat rate"], "memory": False}
    kinds = {name: {"model": name} for name in ("linear", "delm", "xgboost")}
    kinds["coal_plant, and a line on its errors"] = {
        "model": "linear",
        "fusion": "residual",
        "simulator": plant,
    }
    header, *lines = io.BytesIO(log[400:].to_csv(index=False).encode())
    for name, keys in kinds.items():
        fitted = surrogate.fit(log[:400], "CO2", tuning={"evaluations": 0}, **keys)
        rows[name], done = {}, 0
        with TemporaryDirectory() as folder, Watch(fitted, folder) as watching:
            watching.feed([header])
            for history in [1000, options.rows] if name == "linear" else [1000]:
                for first in range(done, history, 5000):
                    watching.feed(lines[first : min(first + 5000, history)])
                started, done = time.process_time(), history + 2000
                for one in lines[history:done]:
                    watching.feed([one])
                rows[name][f"after {history:,}"] = 2000 / (time.process_time() - started)
    show(rows, "Rows a CPU second, one at a time, each written before the next")


SECTIONS = {"year": year, "corrected": corrected, "alarms": alarms, "watch": watch}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    default = SHARED / "measured"
    parser.add_argument("--measured", type=Path, default=default, help="the measured data")
    parser.add_argument("--plant", type=Path, nargs="+", help="other CAMPD daily downloads")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the long history, for watch")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    options.plant = options.plant or [options.measured / f"epa-daily/{n}.csv" for n in PLANTS]
    warnings.simplefilter("ignore", UserWarning)
    for section in options.sections or SECTIONS:
        SECTIONS[section](options)


if __name__ == "__main__":
    main()
