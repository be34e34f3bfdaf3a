"""Time each bundled study from the command line, and print its table; then time the emulator.

Run: python benchmarks/studies.py [NAME...], with names from the lists below, or "emulator".
The real data are read from the folder SIMDYN_SHARED, by default `shared` beside the checkout.
"""

import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from outside import SHARED

import surrogate

SYNTHETIC = ["carbon", "carbon_paper", "nox_fusion", "nox_sequence", "coal_rate", "regional"]
REAL = {
    "gilberton": ("epa_daily", "epa-daily/gilberton.csv"),
    "mt-carmel": ("epa_daily", "epa-daily/mt-carmel.csv"),
    "northampton": ("epa_daily", "epa-daily/northampton.csv"),
    "historian": ("coal_rate", "coal-unit-historian/data_small.csv"),
    "gas-turbine": ("nox_sequence", "gas-turbine"),
}


def study(scenario, data=None):
    command = [sys.executable, "-c", "from surrogate.cli import main; main()", "study", scenario]
    if data:
        command += ["--data", SHARED / "measured" / data]
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        subprocess.run([*command, "-o", folder], check=True)
        print(f"{scenario} on {data or 'synthetic data'}: {time.perf_counter() - started:.0f} s\n")


def emulator():
    inputs = {"rated heat rate": (9, 12), "mean demand": None, "carbon budget": None}
    print(surrogate.emulate("coal_plant", "cumulative CO2", inputs).verdict)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*SYNTHETIC, *REAL, "emulator"]:
        if name == "emulator":
            emulator()
        else:
            study(*REAL.get(name, [name]))
        sys.stdout.flush()
