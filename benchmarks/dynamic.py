"""Three real systems with memory: the simulator alone, an LSTM alone and `auto`, over five seeds.

    python benchmarks/dynamic.py [SYSTEM ...] [--seeds 5] [--methods ours ...]
    python benchmarks/dynamic.py jax

The first scores test rows, by the protocol that lies beside the data; it takes about half an hour
in full. The second times training inside the equations beside JAX, on training rows alone.
"""

import argparse
import json
import os
import runpy
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from outside import SHARED
from peers import ask, python_of

import simdyn
import surrogate
from surrogate.fitted import Trainer
from surrogate.simulators.descent import Trajectory
from surrogate.simulators.inside import InsideTrainer

HERE = Path(__file__).parent
DATA = SHARED / "measured/dynamic"
SYSTEMS = ["tanks", "turbine", "river", "river_3_years"]
METHODS = {
    "simulator": {"fusion": "simulator"},
    "lstm": {"model": "lstm", "fusion": "none"},
    "ours": {},
}


def scored(system, keys, seed):
    """Return a system's score, and the CPU seconds and the label of its slowest fit."""
    fit, fits = surrogate.fit, []

    def seeded(*arguments, **given):  # the protocol fixes its own seed
        started = time.process_time()
        fitted = fit(*arguments, **given | keys | {"seed": seed})
        fits.append((time.process_time() - started, fitted.label))
        return fitted

    with patch.object(surrogate, "fit", seeded):
        return runpy.run_path(DATA / "score.py")[system](), *max(fits)


def table(systems, methods, seeds):
    for system in systems:
        for method in methods:
            # Calibration draws nothing at random.
            tried = seeds[:1] if method == "simulator" else seeds
            scores = []
            for seed in tried:
                score, seconds, label = scored(system, METHODS[method], seed)
                print(f"  seed {seed}: {score:.4g} in {seconds:.0f} s, {label}", flush=True)
                scores.append(score)
            spread = f"{min(scores):.4g} to {max(scores):.4g}"
            print(f"{system}, {method}: {np.mean(scores):.4g} ({spread})", flush=True)


def beside_jax():
    """Train one model, then have JAX give the same values and slopes at the same points.

    So both take the same steps to the same loss. The optimiser's own time counts for both.
    """
    days = pd.read_csv(DATA / "river.csv", parse_dates=["Date"]).query("Date < '1999-10-01'")
    drivers, path = ["rain", "temperature", "daylight"], DATA / "river.mdl"
    constants = [n for n in simdyn.load(path).inputs.index if n not in drivers]
    simulator = {"model": str(path), "inputs": {n: n for n in drivers}, "calibrate": constants}
    keys = {"target": "flow", "simulator": simulator, "metric": "rmse", "screen": False}
    trainer = Trainer(days, keys)
    bench = trainer.bench(trainer.scenario)
    wirings, start = bench.wirings, bench.training(bench.cohorts[0]).adjustment
    wiring = wirings.plain[-1]  # JAX is at its best with one dense layer
    inside, calls = InsideTrainer(wirings, bench.rows, start, "rmse", 0), []

    def recorded(name):
        def method(run, x, own=getattr(Trajectory, name)):  # noqa: B008
            started = time.process_time()
            result = own(run, x)
            calls.append((name, x.tolist(), time.process_time() - started, (result**2).sum()))
            return result

        return patch.object(Trajectory, name, method)

    seconds = []
    for _ in "cold", "warm":
        calls.clear()
        with recorded("values"), recorded("slopes"):
            started = time.process_time()
            inside.trained(wiring, 0)
            seconds.append(time.process_time() - started)
    (layer,) = wiring.networks.layers
    job = {"calls": [call[:2] for call in calls], "constants": constants, **layer._asdict()}
    job["rows"] = days[drivers].to_dict("list")
    with TemporaryDirectory() as folder:
        (file := Path(folder, "job.json")).write_text(json.dumps(job))
        jax = ask(python_of("jax", ["jax==0.10.2"]), HERE / "simulators/jax_river.py", file)
    np.testing.assert_allclose(jax["sizes"], [call[3] for call in calls], rtol=1e-4)
    optimiser = seconds[1] - sum(call[2] for call in calls)
    for name, ours in zip(["with compiling", "once compiled"], seconds, strict=True):
        theirs = jax[name] + optimiser
        print(f"River, {name}: ours {ours:.2f} s, JAX {theirs:.2f} s: {theirs / ours:.1f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("systems", nargs="*", default=SYSTEMS, metavar="SYSTEM")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if options.systems != ["jax"]:
        table(options.systems, options.methods, range(options.first_seed, options.seeds))
        return
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting for one thread
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    beside_jax()


if __name__ == "__main__":
    main()
