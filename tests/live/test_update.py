import numpy as np
import pandas as pd
import pytest

import surrogate
from simdyn import SimdynError

SMALL = {"settings": {"lstm": {"epochs": 2, "widths": [4]}}, "tuning": {"evaluations": 0}}
KINDS = {
    "a line": {"model": "linear"},
    "windows": {"model": "lstm", "prepare": {"denoise": True, "denoise_window": 4}, **SMALL},
    "a delay": {"model": "linear", "intervals": {"delay": "3h"}},
    "no times": {"model": "linear", "data": {"time": False}, "features": ["Load"]},
    "two units": {"model": "linear", "data": {"group": "Unit"}},
}


@pytest.mark.parametrize("kind", KINDS)
def test_row_by_row_through_files_gives_the_numbers_of_one_batch(unit, kind, tmp_path):
    log = unit(132).assign(Unit=["A", "B"] * 66)
    log.loc[123:, "CO2 (t)"] *= 1.08
    log.loc[[122, 127], "CO2 (t)"] = np.nan, 99999
    live = first = surrogate.fit(log[:120], "CO2", **KINDS[kind])
    rows = []
    for row in range(120, 132):
        rows.append(live.predict(log[row : row + 1]))
        live.update(log[row : row + 1]).save(tmp_path, overwrite=True)
        live = surrogate.load(tmp_path)
    pd.testing.assert_frame_equal(pd.concat(rows), first.predict(log[120:]), rtol=1e-9)


def test_update_leaves_the_old_surrogate_alone_and_skips_rows_that_it_has_seen(unit, fitted):
    log = unit()
    before = fitted.predict(log[400:])
    twice = fitted.update(log[400:500]).update(log[:600])
    pd.testing.assert_frame_equal(twice.predict(log[600:]), before[200:])
    pd.testing.assert_frame_equal(fitted.predict(log[400:]), before)
    with pytest.raises(SimdynError, match="need times"):
        fitted.update(log[400:].drop(columns="Time"))


def test_a_step_outlasts_the_readings_that_showed_it(unit, fitted):
    log = unit(1200)
    log.loc[450:, "CO2 (t)"] *= 1.08
    live, planned = fitted.update(log[400:500]), log[500:].drop(columns="CO2 (t)")
    actual = log["CO2 (t)"][500:].sum()
    assert live.predict(planned)["corrected"].sum() == pytest.approx(actual, rel=0.005)
    total = live.total(planned)
    assert total["prediction"] == pytest.approx(actual, rel=0.005)


def test_a_saved_surrogate_holds_no_training_reading_and_does_not_grow(unit, fitted, tmp_path):
    log, sizes = unit(3000), []
    for rows in 400, 600, 3000:
        (fitted.update(log[:rows]) if rows > 400 else fitted).save(tmp_path, overwrite=True)
        saved = (tmp_path / "pipeline.safetensors").read_bytes()
        sizes.append(len(saved))
        held = sum(value.tobytes() in saved for value in log["CO2 (t)"].to_numpy())
        assert held <= (32 if rows > 400 else 0)
    assert sizes[2] < sizes[1] + 100


@pytest.mark.parametrize("seed", range(4))
def test_a_step_of_three_percent_raises_one_alarm_with_its_start_and_size(unit, seed):
    log = unit(900, seed)
    log.loc[600:, "CO2 (t)"] *= 1.03
    alarms = surrogate.fit(log[:400], "CO2", model="linear").alarms(log[400:])
    [(time, kind, _, began, size, what)] = alarms.itertuples(index=False)
    assert kind == "drift" and "higher" in what and size == pytest.approx(3, abs=1.5)
    assert log["Time"][600] < time <= log["Time"][611]
    assert abs(began - log["Time"][600]) <= pd.Timedelta("3h")


def test_alarms_name_the_sensor_that_froze_or_failed(unit, fitted):
    log = unit()[400:]
    log.loc[450:470, "CO2 (t)"] = log["CO2 (t)"][450]
    log.loc[600:605, "Load (MW)"] = -9999
    alarms = fitted.alarms(log).query("kind != 'drift'")
    found = alarms[["kind", "column"]].to_numpy().tolist()
    assert found == [["frozen", "CO2 (t)"], ["failed", "Load (MW)"]]
    result = fitted.predict(log).loc[600]
    assert np.isnan(result["prediction"]) and result["note"] == "Load (MW): a code for no reading"


def test_a_sensor_that_freezes_does_not_pull_the_correction_before_it_is_found(unit, fitted):
    true = unit()[400:]
    log = true.copy()
    log.loc[600:660, "CO2 (t)"] = log.loc[600, "CO2 (t)"]
    corrected = fitted.predict(log)["corrected"]
    assert (corrected / true["CO2 (t)"] - 1).abs().loc[600:].max() < 0.04
    assert fitted.alarms(log)["kind"].tolist() == ["frozen"]
    live = fitted.update(log.loc[:600]).update(log.loc[601:602])
    assert np.allclose(live.predict(log.loc[603:])["corrected"], corrected.loc[603:])


@pytest.mark.parametrize("first", range(600, 624, 4))
def test_an_input_that_freezes_is_not_taken_for_a_drift(unit, fitted, first):
    true = unit()[400:]
    log = true.copy()
    log.loc[first : first + 40, "Load (MW)"] = log.loc[first, "Load (MW)"]
    assert fitted.alarms(log)["kind"].tolist() == ["frozen"]
    corrected = fitted.predict(log)["corrected"]
    assert (corrected / true["CO2 (t)"] - 1).abs().loc[first + 41 :].max() < 0.04
    live = fitted.update(log.loc[:first]).update(log.loc[first + 1 : first + 2])
    assert np.allclose(live.predict(log.loc[first + 3 :])["corrected"], corrected.loc[first + 3 :])


def test_a_row_that_comes_twice_in_a_batch_is_taken_in_once(unit, fitted):
    log = unit()
    once, twice = (fitted.update(pd.concat([log[400:430], log[i:440]])) for i in (430, 425))
    pd.testing.assert_frame_equal(once.predict(log[440:]), twice.predict(log[440:]))
