"""Synthetic plants with memory: networks inside the equations, histories, blends and runs."""

import numpy as np
import pandas as pd
import pytest
from models import load_model

import simdyn
import surrogate
from simdyn.errors import ScenarioError, SimdynError
from surrogate.choice import Contender, choose, shares
from surrogate.data.histories import REACH, fading_means
from surrogate.fitted import Trainer
from surrogate.simulators.descent import Noise
from surrogate.simulators.flows import Anatomy
from surrogate.simulators.inside import middle
from surrogate.simulators.networks import Networks
from surrogate.study import run_study

HOPPERS = (
    "feed = 10",
    "speed = 0.2 ~ [0.05, 0.6] ~",
    "grinding = 0.3 ~ [0.05, 0.6] ~",
    "filling = feed",
    "transfer = speed * bunker",
    "firing = grinding * mill",
    "bunker = INTEG(filling - transfer, 50)",
    "mill = INTEG(transfer - firing, 30)",
)
TRUE = {"transfer": "0.3 * bunker / (1 + (bunker / 120)^2) + 0.03 * bunker"}
XMILE = """<xmile version="1.0" xmlns="http://docs.oasis-open.org/xmile/ns/XMILE/v1.0">
<sim_specs><start>0</start><stop>10</stop><dt>1</dt></sim_specs><model><variables>
<aux name="feed"><eqn>10</eqn></aux><aux name="speed"><eqn>0.2</eqn></aux>
<aux name="grinding"><eqn>0.3</eqn></aux>
<stock name="bunker"><eqn>50</eqn><inflow>filling</inflow><outflow>transfer</outflow>
<non_negative/></stock>
<stock name="mill"><eqn>30</eqn><inflow>transfer</inflow><outflow>firing</outflow></stock>
<flow name="filling"><eqn>feed</eqn></flow><flow name="transfer"><eqn>speed * bunker</eqn></flow>
<flow name="firing"><eqn>grinding * mill</eqn></flow></variables></model></xmile>"""


def log_of(plant, rows=300, seed=0, scale=1, **start):
    rng = np.random.default_rng(seed)
    feed = pd.Series(scale * rng.uniform(2, 20, rows)[np.arange(rows) // 12])
    run = plant.run({"feed": feed, "FINAL TIME": rows - 1} | start, ["feed", "firing"])
    return run.assign(firing=run["firing"] + rng.normal(0, 0.03, rows)).reset_index()


def keys_of(file, **more):
    bounds = dict.fromkeys(["speed", "grinding"], (0.05, 0.6))
    simulator = {"model": str(file), "inputs": {"feed": "feed"}, "calibrate": bounds} | more
    return {"target": "firing", "simulator": simulator, "tuning": {"evaluations": 0}}


def error(fitted, log, column="prediction"):
    return (fitted.predict(log.drop(columns="firing"))[column] - log["firing"]).abs().mean()


@pytest.fixture(scope="module")
def hoppers(tmp_path_factory):
    model = load_model(folder := tmp_path_factory.mktemp("hoppers"), *HOPPERS)
    return model, model.replace(TRUE), folder / "model.mdl"


@pytest.fixture(scope="module")
def trainer(hoppers):
    quick = {name: {"epochs": 3} for name in ("bp", "lstm")}
    keys = keys_of(hoppers[2]) | {"settings": quick, "split": {"folds": 1}}
    return Trainer(log_of(hoppers[1]), keys)


@pytest.fixture(scope="module")
def inside(trainer):
    return trainer.fit(fusion="inside")


def test_networks_inside_beat_the_calibrated_model_and_point_to_the_wrong_flow(hoppers, inside):
    new = log_of(hoppers[1], seed=1)
    assert error(inside, new) < error(inside, new, "simulated") / 3
    findings = inside.findings()
    assert findings["flow"].iloc[0] == "transfer"
    curve = findings.query("flow == 'transfer' and argument == 'bunker'")["factor"]
    assert curve.iloc[0] > 1.2 * curve.iloc[-1]


def test_the_corrected_model_is_an_ordinary_file_that_keeps_its_balance(hoppers, inside, tmp_path):
    (path := tmp_path / "corrected.mdl").write_text(inside.corrected_model().definition.source)
    log = log_of(hoppers[1], seed=2)
    run = simdyn.load(path).run({"feed": log["feed"], "FINAL TIME": len(log) - 1})
    np.testing.assert_allclose(run["firing"], inside.predict(log)["prediction"], atol=0.3)
    stored = (run["bunker"] + run["mill"]).diff().shift(-1)
    np.testing.assert_allclose(stored[:-1], (run["filling"] - run["firing"])[:-1], atol=1e-9)
    assert (run["transfer correction"] - 1).abs().max() > 0.05


def test_a_correction_fades_far_beyond_the_measured_range(inside):
    run = inside.corrected_model().run({"feed": 500, "FINAL TIME": 100})
    np.testing.assert_allclose(run.filter(like="correction").iloc[-1], 1, atol=1e-6)


def test_a_model_keeps_its_own_variables_that_are_named_like_a_networks(hoppers, tmp_path):
    own = {"firing unit 1": 0.25, "Firing_Unit_2": 0.75, "transfer correction": 2}
    equations = [e for e in HOPPERS if not e.startswith(("transfer", "firing"))]
    equations += [f"{name} = {value}" for name, value in own.items()]
    equations += [
        "transfer = speed * bunker * transfer correction / 2",
        "firing = grinding * mill * (firing unit 1 + firing unit 2)",
    ]
    load_model(tmp_path, *equations)
    keys = keys_of(tmp_path / "model.mdl", flows=["transfer", "firing"])
    keys |= {"fusion": "inside", "split": {"folds": 1}}
    fitted, new = surrogate.fit(log_of(hoppers[1]), scenario=keys), log_of(hoppers[1], seed=1)
    assert fitted.corrected_model().run({}, list(own)).iloc[-1].tolist() == list(own.values())
    assert error(fitted, new) < error(fitted, new, "simulated") / 3


def test_the_corrected_model_carries_the_scale_of_an_uncalibrated_one(hoppers):
    log = log_of(hoppers[1]).eval("firing = 1.4 * firing")
    keys = keys_of(hoppers[2], calibrate=[], flows="transfer")
    fitted = surrogate.fit(log, scenario=keys, fusion="inside", split={"folds": 1})
    run = fitted.corrected_model().run({"feed": log["feed"], "FINAL TIME": len(log) - 1})
    np.testing.assert_allclose(run["firing scaled"], fitted.predict(log)["prediction"], rtol=0.03)


def test_auto_tries_all_three_ways_and_is_saved_whole(hoppers, trainer, tmp_path):
    fitted, new = trainer.fit(), log_of(hoppers[1], seed=1)
    tried = set(fitted.candidates["label"])
    assert {"Networks inside the model", "LSTM with history, residual"} <= tried
    assert error(fitted, new) < error(fitted, new, "simulated") / 3
    fitted.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        surrogate.load(tmp_path / "model").predict(new), fitted.predict(new)
    )


def test_a_study_names_the_wrong_equation_and_writes_the_model(hoppers, tmp_path):
    keys = keys_of(hoppers[2]) | {"fusion": "inside", "split": {"folds": 1}}
    study = run_study(keys | {"study": {"curves": {"sizes": []}}}, log_of(hoppers[1]), tmp_path)
    assert 'Look first at the equation of "transfer"' in study.verdict
    assert "fails" not in study.verdict
    assert "Which equation is wrong" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "transfer correction" in simdyn.load(tmp_path / "corrected.mdl").variables.index


def test_a_stella_model_is_corrected_in_the_flows_that_are_named(hoppers, tmp_path):
    (path := tmp_path / "hoppers.xmile").write_text(XMILE)
    keys = keys_of(path, flows="transfer") | {"fusion": "inside", "split": {"folds": 1}}
    fitted, new = surrogate.fit(log_of(hoppers[1]), scenario=keys), log_of(hoppers[1], seed=1)
    assert set(fitted.findings()["flow"]) == {"transfer"}
    assert error(fitted, new) < error(fitted, new, "simulated") / 3


@pytest.mark.parametrize("text", ["", XMILE, XMILE.replace("<non_negative/>", "")])
def test_a_large_correction_does_not_drain_a_stock_below_zero(hoppers, tmp_path, text):
    (path := tmp_path / "hoppers.xmile").write_text(text)
    model = simdyn.load(path) if text else hoppers[0]
    anatomy = Anatomy(model, "firing", ["feed"])
    flows = anatomy.flows(model.run({}, anatomy.variables), ["transfer"])
    corrected = Networks.own(flows).put_into(model, flows)
    bunker = corrected.run({"transfer output weight 0": 3, "FINAL TIME": 10})["bunker"]
    assert -1e-9 <= bunker.min() < 15


def test_arrayed_flows_share_a_factor(hoppers, tmp_path):
    arrayed = [
        "line: A, B",
        "filling[line] = feed / 2",
        "transfer[line] = 2 * speed * bunker[line] / 2",
        "bunker[line] = INTEG(filling[line] - transfer[line], 25)",
        "mill = INTEG(SUM(transfer[line!]) - firing, 30)",
    ]
    load_model(tmp_path, *HOPPERS[:3], HOPPERS[5], *arrayed)
    keys = keys_of(tmp_path / "model.mdl") | {"fusion": "inside", "split": {"folds": 1}}
    assert surrogate.fit(log_of(hoppers[1]), scenario=keys).findings()["flow"][0] == "transfer"


def test_what_cannot_be_corrected_is_refused(hoppers, trainer):
    log = log_of(hoppers[1], 40)
    with pytest.raises(SimdynError, match='"bunker" cannot be among the flows'):
        surrogate.fit(log, scenario=keys_of(hoppers[2], flows="bunker"), fusion="inside")
    with pytest.raises(ScenarioError, match="needs a simulator's model"):
        surrogate.fit(log, "firing", fusion="inside")
    with pytest.raises(SimdynError, match="corrects no equation"):
        trainer.fit(fusion="simulator").findings()


def test_runs_share_their_constants_start_afresh_and_are_held_out_whole(hoppers):
    plant = hoppers[0].replace({"speed": 0.12, "grinding": 0.45})
    runs = [log_of(plant, 40, seed).assign(test=f"T{seed}") for seed in range(5)]
    runs = [run.assign(time=run["time"] + 7.5 * seed) for seed, run in enumerate(runs)]
    keys = keys_of(hoppers[2]) | {"fusion": "simulator", "data": {"run": "test"}}
    fitted = surrogate.fit(pd.concat(runs[:4], ignore_index=True), scenario=keys)
    assert fitted.constants() == pytest.approx({"speed": 0.12, "grinding": 0.45}, rel=0.02)
    assert len(fitted.validation) == 4 * 38  # each shows two readings, to set its stocks by
    assert error(fitted, runs[4]) < 0.04 > error(fitted, runs[4].drop(columns="test"))
    with pytest.raises(ScenarioError, match="give group or run"):
        surrogate.fit(runs[0], scenario=keys, data={"group": "unit"})


def test_each_run_has_its_own_first_stocks_which_do_not_bend_the_constants(hoppers, tmp_path):
    plant, rng = hoppers[0].replace({"speed": 0.12, "grinding": 0.45}), np.random.default_rng(0)
    starts = [{"bunker": rng.uniform(0, 150), "mill": rng.uniform(0, 50)} for _ in range(4)]
    runs = [log_of(plant, 70, n, **start).assign(test=f"T{n}") for n, start in enumerate(starts)]
    log = pd.concat([run[:60] for run in runs], ignore_index=True)
    keys = keys_of(hoppers[2]) | {"fusion": "simulator", "data": {"run": "test"}}
    (trained := surrogate.fit(log, scenario=keys)).save(tmp_path / "model")
    fitted = surrogate.load(tmp_path / "model")
    assert sorted(fitted.constants().values()) == pytest.approx([0.12, 0.45], rel=0.02)
    found = fitted.starts().loc[[f"T{n}" for n in range(4)], ["bunker", "mill"]]
    np.testing.assert_allclose(found, pd.DataFrame(starts), atol=1.5)
    assert max(error(fitted, log), error(fitted, runs[0][60:])) < 0.04
    assert (trained.validation["predicted"] - trained.validation["measured"]).abs().mean() < 0.15


def test_runs_first_stocks_do_not_take_up_a_meters_bias(hoppers):
    runs = [log_of(hoppers[0], 60, seed).assign(test=seed) for seed in range(3)]
    log = pd.concat(runs, ignore_index=True).eval("firing = 2 * firing")
    keys = keys_of(hoppers[2], calibrate=[]) | {"fusion": "simulator", "data": {"run": "test"}}
    starts = surrogate.fit(log, scenario=keys).starts()
    np.testing.assert_allclose(starts[["bunker", "mill"]], [[50, 30]] * 3, atol=1)


@pytest.mark.parametrize("runs", [1, 2])
def test_a_fixed_delays_time_is_found_though_it_has_no_slope(tmp_path, runs):
    lagged = "lag = 3 ~ [1, 9] ~", "firing = SMOOTH(DELAY FIXED(feed, lag, 10), 1 / grinding)"
    plant = load_model(tmp_path, HOPPERS[0], HOPPERS[2], *lagged).replace({"lag": 6})
    log = pd.concat(log_of(plant, 100, seed).assign(test=seed) for seed in range(runs))
    keys = keys_of(tmp_path / "model.mdl", calibrate=["lag", "grinding"]) | {"fusion": "simulator"}
    found = surrogate.fit(log, scenario=keys, data={"run": "test"}).constants()
    assert round(found["lag"]) == 6 and found["grinding"] == pytest.approx(0.3, rel=0.02)


def test_what_feeds_a_smooth_is_among_the_flows(tmp_path):
    equations = [e.replace("firing", "burning") for e in HOPPERS]
    model = load_model(tmp_path, *equations, "heat = 0.9 * burning", "firing = SMOOTH(heat, 3)")
    anatomy = Anatomy(model, "firing", ["feed"])
    assert "heat" in [flow.name for flow in anatomy.flows(model.run({}, anatomy.variables), [])]


def test_a_few_laboratory_readings_beat_the_model_between_them_too(hoppers):
    log, new = log_of(hoppers[1], 720), log_of(hoppers[1], seed=1)
    log["firing"] = log["firing"].where(log.index % 12 == 8)
    fitted = surrogate.fit(log, scenario=keys_of(hoppers[2]), split={"folds": 1})
    assert error(fitted, new) < error(fitted, new, "simulated") / 1.5


@pytest.mark.parametrize("cause", ["gap", "new run"])
def test_unseen_inputs_widen_the_intervals_for_a_while_and_raise_no_alarm(hoppers, cause):
    log, covered = log_of(hoppers[0], 1600).assign(test="first"), []
    keys = keys_of(hoppers[2]) | {"fusion": "simulator", "data": {"run": "test"}}
    fitted = surrogate.fit(log[:400], scenario=keys)
    for first in range(450, 1500, 110):
        later = log[first : first + 100].assign(test="first" if cause == "gap" else "second")
        result = fitted.predict(later)
        covered.append(result["measured"].between(result["lower"], result["upper"])[:15].mean())
        assert "in doubt" in result["note"].iloc[0] and "in doubt" not in result["note"].iloc[-1]
        assert (result["upper"] - result["lower"]).iloc[-1] < 0.2
        assert (result["corrected"] - result["measured"])[8:].abs().max() < 0.4
        assert fitted.alarms(later).empty
    assert np.mean(covered) > 0.8
    live = fitted.update(later[:2]).update(later[2:4]).predict(later[4:])
    np.testing.assert_allclose(live[["upper", "corrected"]], result[["upper", "corrected"]][4:])


def test_a_long_log_of_steps_that_are_no_round_numbers_goes_on(hoppers):
    log = log_of(hoppers[0], 9000).eval("time = time / 6")
    keys = keys_of(hoppers[2], calibrate=[]) | {"fusion": "simulator"}
    fitted = surrogate.fit(log[:8990], scenario=keys)
    assert fitted.update(log[8990:8995]).predict(log[8995:])["prediction"].notna().all()


def test_networks_find_a_lag_that_the_model_lacks(hoppers):
    plant = hoppers[0].replace({"filling": "SMOOTH(feed, 25) / 2 + feed / 2"})
    keys = keys_of(hoppers[2]) | {"fusion": "inside", "split": {"folds": 1}}
    fitted, new = surrogate.fit(log_of(plant, 400), scenario=keys), log_of(plant, seed=1)
    assert error(fitted, new) < error(fitted, new, "simulated") / 2


@pytest.mark.parametrize("blank", [False, True])
def test_gaps_in_the_drivers_are_not_taken_for_faults_of_the_model(hoppers, blank):
    log, new = log_of(hoppers[1], 500), log_of(hoppers[1], seed=1)
    lost = log.index % 125 > 100
    log = log.assign(feed=log["feed"].mask(lost)) if blank else log[~lost]
    keys = keys_of(hoppers[2]) | {"fusion": "inside", "split": {"folds": 1}}
    with pytest.warns(UserWarning) as notes:
        fitted = surrogate.fit(log, scenario=keys)
    assert any("follow gaps in the inputs" in str(note.message) for note in notes)
    result = fitted.predict(new)
    assert error(fitted, new) < 0.04 and (result["upper"] - result["lower"]).mean() < 0.4
    assert fitted.findings()["flow"][0] == "transfer"


@pytest.mark.parametrize("seed", range(3))
def test_alternating_noise_does_not_hide_a_slow_error(seed):
    rng = np.random.default_rng(seed)
    slow = rng.normal(size=40).repeat(100)
    hidden = slow + (-1) ** np.arange(4000)  # its neighbours are not alike at all
    assert Noise.of(hidden).worth < Noise.of(rng.normal(size=4000)).worth / 20


def test_stray_models_do_not_move_the_middle():
    values = np.random.default_rng(0).normal(10, 0.1, size=(12, 50))
    values[:3] *= [[100], [-100], [7]]
    np.testing.assert_allclose(middle(values), 10, atol=0.2)


def test_a_blends_shares_follow_the_errors_and_leave_out_the_poor():
    assert shares({"b": 3.0, "a": 1.0, "c": 20.0}) == pytest.approx({"a": 0.75, "b": 0.25})
    assert shares({"a": 1.0, "exact": 0.0}) == {"exact": 1.0}


def test_a_plant_with_memory_is_found_though_its_model_has_none(boiler, plant):
    log = plant(400)
    fouling = (log["Air"].ewm(alpha=0.1).mean() / 15) ** 0.3
    fouled = log.assign(**{"CO2 (t)": log["CO2 (t)"] * fouling})
    keys = {"scenario": boiler, "model": "linear", "fusion": "residual"}
    assert surrogate.fit(fouled, **keys).label == "Linear with history, residual"
    assert surrogate.fit(log, **keys).label == "Linear, residual"


def test_a_line_with_trees_follows_a_plant_beyond_the_training_range(plant):
    keys, new = {"target": "CO2", "tuning": {"evaluations": 0}}, plant(low=130, high=150)
    fits = [surrogate.fit(plant(), model=name, **keys) for name in ("line+xgboost", "xgboost")]
    lined, bare = ((it.predict(new)["prediction"] - new["CO2 (t)"]).abs().mean() for it in fits)
    assert lined < bare / 2


def test_fading_means_are_those_of_a_runs_known_and_recent_rows():
    rng = np.random.default_rng(0)
    values, runs = rng.normal(size=(80, 2)), np.sort(rng.integers(3, size=80))
    values[1:][rng.random((79, 2)) < 0.1] = np.nan
    means = fading_means(values, runs, 3)
    for row, column in np.argwhere(~np.isnan(values)):
        ages = row - np.arange(80)
        used = (ages >= 0) & (ages < 3 * REACH) & (runs == runs[row]) & ~np.isnan(values[:, column])
        expected = np.average(values[used, column], weights=(2 / 3) ** ages[used])
        assert means[row, column] == pytest.approx(expected)


def test_errors_that_cancel_are_blended_but_not_on_a_few_rows():
    errors = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 400)), strict=True))
    for rows, winner in (400, "blend"), (7, "a"):
        contenders = {
            "a": Contender(0, errors["a"][:rows] ** 2),
            "blend": Contender(1, (errors["a"] + errors["b"])[:rows] ** 2 / 4, is_blend=True),
        }
        assert choose(contenders) == winner
