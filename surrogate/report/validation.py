"""The validation section of a page."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from simdyn.files import StrPath
from simdyn.report.page import COLOURS, Page
from simdyn.results import ResultKind
from simdyn.tables import split_header, write_table
from surrogate.validation.physical import Validation

STYLES: dict[str, dict[str, Any]] = {
    "measured": {"color": "black", "marker": ".", "markersize": 3, "linestyle": ""},
    "simulated": {"color": COLOURS[1], "linestyle": "--"},
    "prediction": {"color": COLOURS[0]},
}
_SIDES = {"surrogate": STYLES["prediction"], "simulator": STYLES["simulated"]}
_MOST_POINTS = 500
_MOST_GROUPS = 4
_MOST_BARS = 12
_MOST_ALARMS = 30


def axis_label(name: str, unit: str | None) -> str:
    """Return a column's name with its unit."""
    return f"{split_header(name)[0]} ({unit})" if unit else name


def add_series(page: Page, rows: pd.DataFrame, target: str, unit: str | None) -> None:
    """Add measured, simulated and predicted values over time, and against each other."""
    rows, label = rows.dropna(subset="prediction"), axis_label(target, unit)
    groups = list(rows.groupby("group")) if "group" in rows else [("", rows)]
    for group, part in groups[:_MOST_GROUPS]:
        caption = (
            f'The course of "{group}" over time.' if len(groups) > 1 else "The course over time."
        )
        with page.figure(caption) as axes:
            size = draw_lines(axes, part, STYLES)
            axes.set_ylabel(label + f",\nmeans of {size} rows" * (size > 1))
            axes.legend(ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    truth = next(iter(rows.filter(["measured", "simulated"])), None)
    if truth:
        others = rows.filter(["prediction", "simulated"]).columns.drop(truth, errors="ignore")
        caption = "Each point is a row. On the diagonal, the two agree."
        shared = {"ncols": len(others), "sharex": True, "sharey": True, "squeeze": False}
        with page.figure(caption, **shared) as grid:
            for axes, name in zip(grid[0], others, strict=True):
                colour = STYLES[name]["color"]
                axes.scatter(rows[truth], rows[name], 6, colour, alpha=0.5, lw=0, rasterized=True)
                axes.axline((rows[truth].mean(),) * 2, slope=1, color="black", linewidth=0.7)
                axes.set(xlabel=f"{label}, {truth}", ylabel=f"{label}, {name}")


def draw_lines(axes: Axes, rows: pd.DataFrame, styles: dict[str, dict[str, Any]]) -> int:
    """Draw the styled columns and any interval over `time`; return how many rows make a point."""
    size = -(-len(rows) // _MOST_POINTS)
    means = rows.filter(["time", "lower", "upper", *styles]).groupby(np.arange(len(rows)) // size)
    points, steps = means.mean(), means["time"].first().diff()
    # A blank point breaks the lines at each gap.
    gaps = points.loc[steps > 3 * steps.median(), ["time"]].rename(lambda place: place - 0.5)
    points = pd.concat([points, gaps]).sort_index()
    if "lower" in points:
        band = points["time"], points["lower"], points["upper"]
        axes.fill_between(*band, color=COLOURS[0], alpha=0.15, linewidth=0, label="interval")
    for name, values in points.filter(styles).items():
        axes.plot(points["time"], values, label=name, linewidth=1, **styles[name])
    dated = points["time"].dtype.kind == "M"
    axes.set_xlabel("Date" if dated else "Time (as in the table, or the row's number)")
    return size


def add_validation(page: Page, validation: Validation, heading: str = "Validation") -> None:
    """Add the checks, the errors by operating range, and the responses to each input."""
    label = axis_label(validation.target, validation.unit)
    page.heading(heading)
    results = validation.checks["result"].replace("fail", "FAIL")
    page.table(
        validation.checks.assign(result=results), "Each check, and the reason for its result."
    )
    page.table(validation.by_range, f"{label} in each fifth of the operating range.")
    if len(alarms := validation.alarms):
        caption = "The alarms that these rows raise"
        caption += (
            f": the first {_MOST_ALARMS} of {len(alarms):,}." if len(alarms) > _MOST_ALARMS else "."
        )
        page.table(alarms[["kind", "what"]][:_MOST_ALARMS], caption)
    if validation.parts.size:
        _add_parts(page, validation, label)
    if len(effects := validation.effects[:_MOST_BARS]):
        panels = [(effects, f"Change of {label} for a standard deviation")]
        if len(validation.indices):
            panels.append((validation.indices[:_MOST_BARS], "Total Sobol index (0 to 1)"))
        caption = "What each input does, within its measured range."
        shared = {"ncols": len(panels), "sharey": True, "squeeze": False}
        with page.figure(caption, 1.1 + 0.33 * len(effects), **shared) as grid:
            for axes, (table, name) in zip(grid[0], panels, strict=True):
                _draw_pairs(axes, table)
                axes.set_xlabel(name)
            grid[0, 0].invert_yaxis()
            grid[0, 0].legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    if curves := list(validation.curves.items())[:3]:
        caption = "The mean response to the strongest inputs. The measured range is shaded."
        with page.figure(caption, 2.8, ncols=len(curves), sharey=True, squeeze=False) as grid:
            for axes, (name, curve) in zip(grid[0], curves, strict=True):
                axes.axvspan(*validation.ranges.loc[name, ["low", "high"]], color="#EEEEEE")
                for side, style in _SIDES.items():
                    axes.plot(curve[side], label=side, **style)
                axes.set_xlabel(name)
            grid[0, 0].set_ylabel(label)
            grid[0, 0].legend()


def _add_parts(page: Page, validation: Validation, label: str) -> None:
    """Add how far each input moves the predictions, and which way the strongest do."""
    parts = validation.parts
    sizes = parts.abs().mean().sort_values(ascending=False)
    table = pd.DataFrame({"mean effect": sizes, "lowest": parts.min(), "highest": parts.max()})
    page.table(
        table.loc[sizes.index].reset_index(names="input"),
        f"How far each input moves {label} from its typical value, in {len(parts):,} rows.",
    )
    strongest, caption = sizes.index[:3], "The strongest inputs' effects. Each point is a row."
    with page.figure(caption, 2.6, ncols=len(strongest), sharey=True, squeeze=False) as grid:
        for axes, name in zip(grid[0], strongest, strict=True):
            at = validation.inputs[name][parts.index]
            axes.scatter(at, parts[name], 6, COLOURS[0], alpha=0.6, lw=0, rasterized=True)
            axes.set_xlabel(name)
        grid[0, 0].set_ylabel(f"Effect on {label}")


def _draw_pairs(axes: Axes, table: pd.DataFrame) -> None:
    places = np.arange(len(table))
    for shift, (side, style) in zip((-0.2, 0.2), _SIDES.items(), strict=True):
        axes.barh(places + shift, table[side], 0.4, color=style["color"], label=side)
    axes.set_yticks(places, table["input"])
    axes.axvline(0, color="black", linewidth=0.7)


def write_validation(validation: Validation, output: StrPath, overwrite: bool = False) -> None:
    """Write report.html and checks.csv into `output`."""
    page = Page("Validation", validation.verdict, validation.synthetic)
    add_validation(page, validation, "Checks")
    page.heading("Measured, simulated and predicted")
    page.table(
        validation.errors,
        f"Errors in {validation.unit or 'the unit of the target'}, where not in %.",
    )
    add_series(page, validation.rows, validation.target, validation.unit)
    checks = (
        validation.checks.assign(data="synthetic") if validation.synthetic else validation.checks
    )
    with ResultKind("validation", ()).writing(output, overwrite) as results:
        page.write(results.folder / "report.html")
        write_table(checks, results.folder / "checks.csv")
        if len(validation.alarms):
            write_table(validation.alarms, results.folder / "alarms.csv")
