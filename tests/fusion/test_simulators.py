import numpy as np
import pandas as pd
import pytest

import surrogate
from simdyn import SimdynError
from surrogate.fitted import Trainer
from surrogate.metrics import wape
from surrogate.scenario import scenario_with


def test_a_stock_runs_through_time_and_on_into_later_rows(tank):
    log, scenario = tank
    fitted = surrogate.fit(log[:60], scenario=scenario)
    assert fitted.constants() == pytest.approx({"residence": 7}, rel=1e-4)
    later = log[60:].drop(columns="Out (t)").sample(frac=1, random_state=0)
    expected = log["Out (t)"][later.index].to_numpy()
    assert fitted.predict(later)["prediction"].to_numpy() == pytest.approx(expected, rel=1e-4)
    assert fitted.simulate(later, "level")["level"].to_numpy() == pytest.approx(7 * expected, 1e-3)
    with pytest.raises(SimdynError, match="rows need times"):
        fitted.predict(later.drop(columns="Date"))


def test_a_stock_drains_through_an_outage(tank):
    log, scenario = tank
    blanked = log.replace({"In (t)": {0: np.nan}})
    fitted = surrogate.fit(blanked, scenario=scenario, data={"blanks": "outage"})
    assert not fitted.notes  # an outage is no gap: its inputs are known
    result = fitted.predict(blanked)
    assert result["note"][30:34].tolist() == ["outage"] * 4
    assert result["simulated"][34:].tolist() == pytest.approx(log["Out (t)"][34:].tolist(), 1e-4)


def test_a_stock_on_the_models_own_time_makes_simulated_rows(tank):
    log, scenario = tank
    log = log.drop(columns="Date").assign(Time=np.arange(90.0))
    trainer = Trainer(log, scenario)
    assert wape(log["Out (t)"], trainer.fit().predict(log)["prediction"]) < 0.01
    fitted = trainer.fit(model="linear", fusion="pool")
    assert fitted.evaluate(log[:3])["simulated"].tolist() == [0, 0, 0]


def test_a_stock_needs_times_with_a_unit(tank, models, tmp_path):
    log, scenario = tank
    with pytest.raises(SimdynError, match="changes over time, but the table has no times"):
        surrogate.fit(log.drop(columns="Date"), scenario=scenario)
    (path := tmp_path / "bare.mdl").write_text(
        (models / "tank.mdl").read_text().replace("~ Day ~", "~~")
    )
    with pytest.raises(SimdynError, match="unit of time, such as Day, is not given"):
        surrogate.fit(log, scenario=scenario, simulator={"model": str(path)})


def test_amounts_in_a_step_feed_rates_in_the_models_units(plant, boiler):
    log = plant(20, air=0, noise=0)
    hourly = pd.DataFrame(
        {
            "Date": pd.date_range("2020-01-01", periods=20, freq="h"),
            "Fuel (kg)": log["Fuel (t)"] * 1000 / 24,
            "CO2 (kg/h)": log["CO2 (t)"] * 1000 / 24,
        }
    )
    fitted = surrogate.fit(hourly, scenario=boiler, fusion="simulator")
    assert fitted.constants()["factor"] == pytest.approx(2.6, rel=1e-3)
    assert wape(hourly["CO2 (kg/h)"], fitted.predict(hourly)["prediction"]) < 0.1


def test_simulated_rows_widen_the_range_within_the_models_limits(plant, boiler):
    simulator = {"inputs": {"fuel": "Fuel", "lit": "Lit"}}
    trainer = Trainer(
        plant(low=600, high=950).assign(Lit=1), scenario_with(boiler, simulator=simulator)
    )
    fitted = trainer.fit(fusion="simulator")
    calibration = fitted.group_models[""].pipeline.adjustment
    made = trainer.simulator.make_rows(calibration, fitted.signature.rows(trainer.table), seed=0)
    fuel = made.inputs["Fuel (t)"]
    assert fuel.min() < 550 and 950 < fuel.max() <= 1000
    assert made.target == pytest.approx(calibration.constants["factor"] * fuel * (1 + fuel / 200))


def test_an_optional_input_may_be_absent_and_a_scale_stands_in_for_constants(plant, boiler):
    simulator = {"inputs": {"fuel": "Fuel", "lit": "Lit"}, "optional": ["lit"], "calibrate": []}
    fitted = surrogate.fit(plant(9, air=0, noise=0), scenario=boiler, simulator=simulator)
    assert fitted.calibration[["constant", "value"]].values.tolist() == [
        ["output scale", pytest.approx(1.3)]
    ]


@pytest.mark.parametrize("fusion", ["auto", "pretrain", "residual"])
def test_another_simulators_table_extends_the_measured_range(plant, fusion):
    fuel = np.linspace(30, 130, 60)
    cases = pd.DataFrame({"fuel (kg)": 1000 * fuel, "CO2 (t)": 2.1 * fuel * (1 + fuel / 200)})
    log, later = plant(20, low=100, air=0), plant(seed=1, air=0)
    fused = surrogate.fit(log, "CO2", simulated=cases, model="delm", fusion=fusion)
    alone = surrogate.fit(log, "CO2", model="delm")
    errors = [wape(later["CO2 (t)"], fit.predict(later)["prediction"]) for fit in (fused, alone)]
    assert errors[0] < min(1.5, errors[1] / 3)


def test_a_simulators_table_in_runs_under_its_own_names(plant, tmp_path):
    runs = pd.concat([plant(20, seed).assign(run=seed) for seed in (1, 2)])
    runs.rename(columns={"Fuel (t)": "feed", "CO2 (t)": "out"}).to_csv(
        tmp_path / "cfd.csv", index=False
    )
    table = {"files": tmp_path / "cfd.csv", "group": "run"}
    simulator = {"table": table, "output": "out", "inputs": {"feed": "Fuel"}}
    trainer = Trainer(plant(8), {"target": "CO2", "simulator": simulator})
    assert np.unique(trainer.simulator.cases.segments, return_counts=True)[1].tolist() == [20, 20]
    assert wape(plant()["CO2 (t)"], trainer.fit().predict(plant())["prediction"]) < 3


def test_a_column_of_signed_results_is_shifted():
    x = np.linspace(-5, 5, 12)
    log = pd.DataFrame({"x": x, "theirs": x**3, "y": x**3 + 4})
    for fusion in "simulator", "residual":
        fitted = surrogate.fit(log, "y", simulator={"column": "theirs"}, fusion=fusion)
        assert fitted.predict(log)["prediction"].to_numpy() == pytest.approx(x**3 + 4)
    with pytest.raises(SimdynError, match="no system-dynamics model"):
        fitted.simulate(log, "y")


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        ({"output": "emision"}, 'Did you mean "emission"'),
        ({"inputs": {"fuel": "Fule"}}, 'no column "Fule"'),
        ({"inputs": {"fuel": "CO2"}}, "is the target, so cannot be an input"),
        ({"inputs": {"fuel": "Power"}}, "MW cannot be converted to t/Day"),
        ({"vary": {"lit": [0, 1]}}, "under vary, but not under inputs"),
        ({"column": "Air"}, "give one of model, table and column"),
        ({"model": None, "column": "Air"}, "calibrate needs a model"),
    ],
)
def test_a_simulator_that_cannot_be_connected(plant, boiler, simulator, message):
    with pytest.raises(SimdynError, match=message):
        surrogate.fit(plant().assign(**{"Power (MW)": 1}), scenario=boiler, simulator=simulator)


def test_a_simulators_table_that_cannot_be_used(plant):
    with pytest.raises(SimdynError, match="none of the measured table's features"):
        surrogate.fit(plant(), "CO2", simulated=plant()[["CO2 (t)"]])
    with pytest.raises(SimdynError, match=r"3 of its rows .* needs 4"):
        surrogate.fit(plant(), "CO2", simulated=plant(3))
