"""Our engines beside SDEverywhere's C, pysimlin and PySD. Every time is the best of several.

Usage: python benchmarks/engines.py [c] [python] [large], for some of the three parts.
"""

import json
import os
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from outside import SHARED
from peers import ask, python_of
from simulators import sdeverywhere

import simdyn
from simdyn.engines.machine.llvm import has_feature

HERE = Path(__file__).parent
WORLD3 = SHARED / "reference" / "world3" / "wrld3-03.mdl"
REPEATS = 5
CHAIN_INPUTS = (
    "first size, cohort length, birth rate, migration, base mortality, old age mortality, "
    "mortality shape, base hardship, hardship spread, hardship shape"
)
SWEEPS = {
    "World3": (
        WORLD3,
        "population",
        "initial nonrenewable resources, life expectancy normal, maximum total fertility normal, "
        "industrial capital output ratio 1, average life of industrial capital 1, "
        "land yield factor 1, inherent land fertility, persistent pollution generation factor 1, "
        "desired completed family size normal, service capital output ratio 1",
        4096,
    ),
    "coal_plant": (
        "coal_plant",
        "cumulative CO2",
        "rated load, rated heat rate, no load heat share, mean demand, seasonal swing, "
        "carbon budget, budget pressure, dispatch response time, delivered carbon content, "
        "delivered calorific value",
        32768,
    ),
    "linear chain": (HERE / "simulators" / "ageing_chain.mdl", "total", CHAIN_INPUTS, 2048),
    "non-linear chain": (HERE / "simulators" / "crowded_chain.mdl", "total", CHAIN_INPUTS, 2048),
}


def best(work, timer=time.perf_counter):
    work()
    return min(timeit.repeat(work, timer=timer, number=1, repeat=REPEATS))


def report(work, ours, peer, theirs, target):
    ratio = theirs / ours
    verdict = "met" if ratio >= target else "MISSED"
    times = f"{ours * 1e6:>11,.1f} µs   {peer:<15}{theirs * 1e6:>13,.1f} µs"
    print(f"{work:<36}{times}{ratio:>7.2f}×  target {target}×  {verdict}", flush=True)


def ask_peer(name, requirement, **job):
    with TemporaryDirectory() as folder:
        path = Path(folder, "job.json")
        path.write_text(json.dumps({"repeats": REPEATS, **job}))
        return ask(python_of(name, [requirement]), HERE / "simulators" / "peer.py", name, path)


def simlin_seconds(model, samples, output, expected):
    """Return pysimlin's time a run, having checked its answers."""
    job = {"inputs": list(samples), "samples": samples.to_numpy().tolist(), "output": output}
    answer = ask_peer("simlin", "pysimlin==0.8.5", file=model.definition.file, **job)
    np.testing.assert_allclose(answer["results"], expected, rtol=1e-6)
    return answer["seconds"] / len(samples)


def sampled(model, inputs, runs):
    defaults = model.variables.loc[[model.names(name)[0] for name in inputs], "value"].to_numpy()
    factors = np.random.default_rng(0).uniform(0.8, 1.2, (runs, len(inputs)))
    return defaults, pd.DataFrame(np.ascontiguousarray(defaults * factors), columns=inputs)


def sweeping(model, output, samples, engine="numba", workers=1):
    return model.sweep(samples, output, engine=engine, workers=workers)[output].to_numpy()


def beside_c(name, file, output, inputs, runs):
    model, inputs = simdyn.load(file), inputs.split(", ")
    defaults, samples = sampled(model, inputs, runs)
    sweep = partial(sweeping, model, output)
    moved = sweep(pd.DataFrame(defaults * (1 + np.eye(10) / 10), columns=inputs))
    base = model.run(outputs=output)[output].to_numpy()
    assert (moved != base).any(axis=1).all(), "the output must depend on all ten constants"

    results = sweep(samples)
    program = sdeverywhere.build(name.replace(" ", "_"), model.definition.source, inputs, output)
    in_c = partial(sdeverywhere.sweep, program, samples, results.shape[1])
    np.testing.assert_allclose(in_c()[1], results, rtol=1e-9)
    np.testing.assert_allclose(sweep(samples[:256], "numpy"), results[:256], rtol=1e-9)
    # In turns, so that a slow spell of the machine falls on all. The C counts CPU time.
    turns = [
        [
            in_c()[0],
            timeit.timeit(partial(sweep, samples), timer=time.process_time, number=1),
            *(timeit.timeit(partial(sweep, samples, workers=n), number=1) for n in (1, 2)),
        ]
        for _ in range(REPEATS)
    ]
    theirs, ours, one_core, two_cores = np.min(turns, axis=0) / runs
    target = 3 if name != "World3" else 7.5 if has_feature("avx512f") else 4
    report(f"{name}: sweep", ours, "SDEverywhere", theirs, target)
    report(f"{name}: two cores", two_cores, "one core", one_core, 1.8)
    if name == "World3":
        function, rows = model.function(inputs, output, workers=1), samples.to_numpy()[:256]
        np.testing.assert_array_equal([function(x)[:, 0] for x in rows], results[:256])
        one_by_one = best(lambda: [function(x) for x in rows], time.process_time) / len(rows)
        report("World3: one run of a function", one_by_one, "SDEverywhere", theirs, 1)


def beside_simlin(name, file, output, inputs, runs):
    model, inputs = simdyn.load(file), inputs.split(", ")
    _, samples = sampled(model, inputs, runs)
    sweep = partial(sweeping, model, output, samples)
    in_simlin = simlin_seconds(model, samples[:32], output, sweep()[:32])
    report(f"{name}: numpy engine", best(partial(sweep, "numpy")) / runs, "pysimlin", in_simlin, 10)
    if name == "World3":
        overrides = samples.iloc[0].to_dict()
        many = best(lambda: [model.run(overrides, output) for _ in range(100)])
        report("World3: one model.run", many / 100, "pysimlin", in_simlin, 2)


def c():
    for name, case in SWEEPS.items():
        beside_c(name, *case)


def python():
    for name in "World3", "coal_plant", "linear chain":
        beside_simlin(name, *SWEEPS[name])
    in_pysd = ask_peer("pysd", "pysd==3.14.3", file=str(WORLD3))["seconds"]
    report("World3: loading", best(lambda: simdyn.load(WORLD3)), "PySD", in_pysd, 10)


def large():
    """The non-linear chain in 2,000 regions, each time in a new process."""
    text = SWEEPS["non-linear chain"][0].read_text(encoding="utf-8").replace("r10)", "r2000)")
    with TemporaryDirectory() as folder:
        file = Path(folder, "large.mdl")
        file.write_text(text.replace("shape = 1.2", "shape = 0.2"), encoding="utf-8")
        running = f"import simdyn; simdyn.load({str(file)!r}).run"
        for work, arguments in {
            "simdyn run": ["-c", "from simdyn.cli import main; main()", "run", str(file)],
            "every stock kept": ["-c", f"{running}(outputs='people')"],
            "every variable kept": ["-c", f"{running}()"],
        }.items():
            start = time.perf_counter()
            process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - start, status
            assert status == 0
            megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
            verdict = "met" if seconds <= 10 and megabytes <= 1000 else "MISSED"
            times = f"{seconds:>5.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"
            memory = f"{megabytes:>7,.0f} MB  target 10 s and 1 GB"
            print(f"200,000 stocks: {work:<20}{times}{memory}  {verdict}", flush=True)


if __name__ == "__main__":
    for part in large, c, python:  # a child counts the memory that its parent had
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
