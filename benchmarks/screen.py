"""What the screen drops from each real file, what it finds of planted faults, and its speed.

python benchmarks/screen.py [--plots FOLDER]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from outside import SHARED

from simdyn.tables.screen import Fault, Screen, screen, sensors_named

MEASURED = SHARED / "measured"
UNITS = ["Unit ID", "Plant Code", "country", "run"]
LABELS = ["Facility ID", "Year", "year", "Time", *UNITS]


def real_files() -> Iterator[tuple[str, pd.DataFrame, pd.Series | None]]:
    """Yield each file's name, its readings in time order, and its units."""
    for path in sorted(MEASURED.glob("*/*.csv")):
        if path.name != "meta_data.csv":
            frame = pd.read_csv(path)
            if "Unnamed: 0" in frame:
                frame = frame.sort_values("Unnamed: 0", key=pd.to_datetime, ignore_index=True)
            units = next((frame[name] for name in UNITS if name in frame), None)
            readings = frame.select_dtypes("number").drop(columns=LABELS, errors="ignore")
            yield f"{path.parent.name}/{path.name}", readings.dropna(axis=1, how="all"), units


def plot(path: Path, readings: pd.DataFrame, faults: np.ndarray) -> None:
    """Draw each column that lost a reading, with those readings in red."""
    from matplotlib.figure import Figure

    columns = np.flatnonzero(faults.any(axis=0))
    figure = Figure(figsize=(14, 1.6 * len(columns)), layout="constrained")
    for axes, column in zip(
        figure.subplots(len(columns), squeeze=False)[:, 0], columns, strict=True
    ):
        values = readings.iloc[:, column]
        axes.plot(values, ".-", ms=1.5, lw=0.3)
        axes.plot(values[faults[:, column] > 0], "rx")
        axes.set_title(f"{path.stem}: {values.name}", fontsize=9)
    figure.savefig(path, dpi=80)


def dropped(plots: Path | None) -> None:
    """Print the readings that each real file loses."""
    print("| File | Readings | Dropped | Why |\n|---|---|---|---|")
    for name, readings, units in real_files():
        faults = screen(readings, sensors_named(list(readings)), units)
        why = Counter(Fault(code).reason for code in faults[faults > 0])
        reasons = "; ".join(f"{count} {reason}" for reason, count in why.items())
        print(f"| {name} | {readings.count().sum():,} | {why.total()} | {reasons} |")
        if plots and why:
            plot(plots / f"{Path(name).stem}.png", readings, faults)


def planted() -> None:
    """Print the share found of faults planted one at a time in three plants' daily CO2."""
    faults = {
        "-9999": (1, lambda x: -9999),
        "ten times": (1, lambda x: 10 * x),
        "twice": (1, lambda x: 2 * x),
        "a tenth": (1, lambda x: x / 10),
        "zero": (1, lambda x: 0),
        "frozen for 10 days": (10, lambda x: x[0]),
    }
    random, found = np.random.default_rng(0), {name: [] for name in faults}
    for plant in "gilberton", "mt-carmel", "northampton":
        frame = pd.read_csv(MEASURED / f"epa-daily/{plant}.csv").filter(regex="Load|CO2")
        frame = frame.dropna(axis=1, how="all").dropna()
        sensors, running = sensors_named(list(frame)), frame[(frame > 0).all(axis=1)].to_numpy()
        for name, (length, spoil) in faults.items():
            for row in random.integers(0, len(running) - length, 100):
                values = running.copy()
                values[row : row + length, 1] = spoil(values[row : row + length, 1])
                found[name].append(screen(values, sensors)[row + length - 1, 1] > 0)
    print("\nFound:", ", ".join(f"{name} {np.mean(hits):.0%}" for name, hits in found.items()))


def speed() -> None:
    """Print the processor time of a year of minutes, and of single rows as they arrive."""
    random = np.random.default_rng(0)
    load = 450 + 130 * np.sin(np.arange(525_600) / 229)
    values = load[:, None] * random.normal(1, 0.01, (len(load), 10))
    sensors = sensors_named(["Load (MW)", "CO2 (t/h)", "Coal (t/h)", *"abcdefg"])
    start = time.process_time()
    screen(values, sensors)
    print(f"\nA year of minutes of 10 sensors: {time.process_time() - start:.1f} s")
    learned, memory, start = Screen.learn(values[:5000], sensors), None, time.process_time()
    for row in values[:2000]:
        _, memory = learned.watch(row, memory)
    print(f"One row at a time: {2000 / (time.process_time() - start):,.0f} rows a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plots", type=Path, help="a folder for plots of what was dropped")
    dropped(parser.parse_args().plots)
    planted()
    speed()
