import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy.special import expit

from CataractAILib.core.constants import RISK_CLASSES
from CataractAILib.errors import InputError
from CataractAILib.forecasting.events import find_error_intervals
from CataractAILib.forecasting.monitor import RiskMonitor
from CataractAILib.forecasting.observation import extract_observation
from CataractAILib.forecasting.track_network import TrackNetwork
from CataractAILib.inference.models import find_model, save_model
from CataractAILib.metrics.outcomes import compute_outcome_metrics
from CataractAILib.records import FrameRecord, Interval
from CataractAILib.report.panel import build_panel_state
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.trial import SimulatedTrial, View

NOVICE = TrialPlan(seed=1, participant_index=0, trial_index=0, steps="capsulorhexis")


@pytest.fixture(scope="module")
def model():
    return find_model("forecaster")


@pytest.fixture(scope="module")
def trial():
    return SimulatedTrial(NOVICE, View(fps=10))


@pytest.fixture(scope="module")
def records(trial):
    return [replace(record, errors_now=()) for record in trial.records()]


@pytest.fixture(scope="module")
def mid_clip(records):
    return records[-150:-100]


def run_monitor(model, records, setup="simulator", **options):
    monitor = RiskMonitor(model, setup, **options)
    return monitor, [monitor.update(record) for record in records]


@pytest.mark.slow
def test_no_later_frame_changes_an_earlier_forecast(model, records):
    half = len(records) // 2
    altered = records[:half] + [replace(record, tools=records[half].tools) for record in records[half:]]
    original = run_monitor(model, records)[1]
    changed = run_monitor(model, altered)[1]
    assert any(record.risk for record in original[:half])
    assert changed[:half] == original[:half]
    assert [record.risk for record in changed[half:]] != [record.risk for record in original[half:]]


def test_a_clip_that_begins_mid_capsulorhexis_is_forecast_within_half_a_second(model, mid_clip):
    _, monitored = run_monitor(model, mid_clip, setup=None)
    for record in monitored[5:]:
        assert list(record.risk) == ["1", "2", "3", "4", "5"]
        for risks in record.risk.values():
            assert tuple(risks) == RISK_CLASSES
            assert risks["any"] == max(risks.values())


def test_a_forecast_is_the_platt_scaled_network_output_of_its_horizon(model, mid_clip):
    network = TrackNetwork(model)
    logits = [network.update(record.time, extract_observation(record)) for record in mid_clip][-1]
    calibration = json.loads((model.directory / "calibration.json").read_text())["simulator"]
    expected = expit(logits * calibration["slopes"] + calibration["intercepts"])
    expected[:, 0] = expected.max(axis=1)
    risk = run_monitor(model, mid_clip)[1][-1].risk
    assert [list(risks.values()) for risks in risk.values()] == pytest.approx(expected[1:], abs=1e-4)


@pytest.mark.parametrize(
    ("tool", "change", "is_forecast"),
    [
        ({"name": "other", "width": 10.0}, {}, True),
        ({"name": "other", "width": 90.0}, {}, False),
        ({"name": "keratome_angled"}, {}, False),
        ({"tip": (5.0, 5.0)}, {}, False),
        ({}, {"step": "later"}, False),
        ({}, {"lens": None, "eye": None}, False),
    ],
)
def test_a_forecast_needs_the_lens_the_step_and_a_suitable_tool_in_the_eye(model, mid_clip, tool, change, is_forecast):
    altered = [replace(record, tools=(replace(record.tools[0], **tool),), **change) for record in mid_clip]
    assert any(record.risk for record in run_monitor(model, altered)[1]) == is_forecast


@pytest.mark.parametrize(("setup", "calibrated"), [("simulator", True), ("wet lab 1", False), (None, False)])
def test_only_a_setup_that_the_model_names_is_calibrated(model, setup, calibrated):
    assert RiskMonitor(model, setup).is_calibrated == calibrated


@pytest.mark.slow
def test_forecasts_hardly_depend_on_frame_rate_or_resolution(model):
    def compute_risks(view):
        records = (
            record for record in SimulatedTrial(replace(NOVICE, trial_index=40), view).records() if record.time < 40
        )
        return {record.time: record.risk["1"]["any"] for record in run_monitor(model, records)[1] if record.risk}

    slow = compute_risks(View(size=(320, 240), fps=5))
    fast = compute_risks(View(size=(1920, 1080), fps=30))
    assert np.corrcoef([(slow[time], fast[time]) for time in slow.keys() & fast.keys()], rowvar=False)[0, 1] > 0.8


@pytest.mark.slow
def test_a_lower_false_alert_rate_gives_fewer_alerts_and_each_names_a_position(model, records):
    alerts = [run_monitor(model, records, false_alerts_per_minute=max_rate)[0].alerts for max_rate in (0, 2, 6)]
    assert 0 == len(alerts[0]) < len(alerts[1]) < len(alerts[2])
    assert all(alert.cause.endswith("o'clock") and alert.end > alert.start for alert in alerts[2])


def test_a_stored_model_of_format_1_still_gives_the_same_forecast(mid_clip):
    stored = find_model("forecaster", Path(__file__).parent / "fixtures" / "forecaster-format-1")
    assert run_monitor(stored, mid_clip)[1][-1].risk["1"]["any"] == pytest.approx(0.0981, abs=0.001)


def test_a_network_for_other_features_is_rejected_with_its_path(model, tmp_path):
    network = onnx.load(model.directory / "model.onnx")
    network.graph.input[0].type.tensor_type.shape.dim[-1].dim_param = "other"
    onnx.save(network, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=f"{tmp_path.name}.*other track features"):
        RiskMonitor(save_model(tmp_path, "forecaster", "tracks", ["model.onnx"], [], {}), None)


def test_a_negative_false_alert_rate_is_rejected(model):
    with pytest.raises(InputError, match="false alerts"):
        RiskMonitor(model, None, -1)


def test_a_loss_of_red_reflex_is_logged_when_it_happens(model, trial, records):
    logged = [
        interval for interval in find_error_intervals(run_monitor(model, records)[1]) if interval.name == "red_reflex"
    ]
    expected = max(
        (error for error in trial.operation.errors if error.name == "red_reflex"),
        key=lambda error: error.end - error.start,
    )
    assert any(interval.start < expected.end and interval.end > expected.start for interval in logged)
    assert sum(interval.end - interval.start for interval in logged) < 0.1 * records[-1].time


def set_red_reflex(records, level, tilted_level):
    """Set `red_reflex` to `tilted_level` where the tilt is over 14°, and to `level` elsewhere."""
    levels = [tilted_level if np.hypot(*record.eye.tilt_deg) > 14 else level for record in records]
    return [
        replace(record, eye=replace(record.eye, red_reflex=value))
        for record, value in zip(records, levels, strict=True)
    ]


@pytest.mark.parametrize(
    ("level", "tilted_level", "expected_error", "expected_title"),
    [(0.7, 0.2, "red_reflex", "Possible loss of red reflex"), (0.7, 0.7, "eye_tilt", "Eye tilted")],
)
def test_on_a_real_setup_a_tilt_is_shown_and_counted_as_a_loss_of_red_reflex_only_if_it_dims(
    model, records, level, tilted_level, expected_error, expected_title
):
    monitored = run_monitor(model, set_red_reflex(records, level, tilted_level), None)[1]
    tilted = [record for record in monitored if {"red_reflex", "eye_tilt"} & set(record.errors_now)]
    assert all(expected_error in record.errors_now for record in tilted)
    assert min(np.hypot(*record.eye.tilt_deg) for record in tilted) > 15
    summary = {"alerts": [], "forecasts_calibrated": False, "names_checked": False}
    assert expected_title in build_panel_state(tilted[0], summary).errors_now
    metrics = compute_outcome_metrics(monitored, has_capsulorhexis=True)
    for name in ("red_reflex_errors", "rhexis_without_red_reflex_s"):
        assert (metrics[name] is not None) == (expected_error == "red_reflex")


def test_the_overlay_panel_titles_the_red_reflex_forecast_as_tilt(model, mid_clip):
    record = run_monitor(model, mid_clip, None)[1][-1]
    alert = {"error": "red_reflex", "start": record.time - 1, "end": record.time + 1, "cause": "eye tilting"}
    state = build_panel_state(record, {"alerts": [alert], "forecasts_calibrated": False, "names_checked": False})
    assert state.alert == ("Eye tilt", "eye tilting")
    assert [title for title, _, _ in state.risks if "tilt" in title or "reflex" in title] == ["Eye tilt"]


def test_the_overlay_panel_never_reads_low_during_an_alert(model, records):
    monitor, monitored = run_monitor(model, records, None, false_alerts_per_minute=6)
    alerts = [vars(alert) for alert in monitor.alerts if alert.end is not None]
    summary = {"alerts": alerts, "forecasts_calibrated": False, "names_checked": False}
    states = [build_panel_state(record, summary) for record in monitored if record.risk]
    levels = {
        level
        for state in states
        for title, level, _ in state.risks
        if state.alert and title in ("Any error", state.alert[0])
    }
    assert levels == {"raised", "high"}


@pytest.mark.parametrize("gap", ["lost", "cut"])
def test_a_gap_ends_the_alert_and_restarts_the_forecast(model, records, gap):
    alert = run_monitor(model, records, false_alerts_per_minute=6)[0].alerts[0]
    before = [record for record in records if record.time <= alert.start + 0.2]
    after = [replace(record, time=record.time + (5 if gap == "lost" else 0)) for record in records[len(before) :][:10]]
    monitor, monitored = run_monitor(
        model, [*before, replace(after[0], gap=gap), *after[1:]], false_alerts_per_minute=6
    )
    assert [(alert.start, alert.end) for alert in monitor.alerts] == [(alert.start, before[-1].time)]
    assert monitored[len(before)].risk is None
    assert monitored[-1].risk is not None


def test_an_error_ends_where_the_video_was_lost():
    records = [FrameRecord(index, index, 1, 1, errors_now=("tear",)) for index in range(2)]
    assert find_error_intervals([*records, FrameRecord(2, 9, 1, 1, gap="lost")]) == [Interval("tear", 0, 1)]


def test_errors_are_logged_as_runs_of_frames_even_when_they_overlap_or_reach_the_end():
    frames = [(), ("tear",), ("tear", "red_reflex"), ("red_reflex",), (), ("tear",), ("tear",)]
    records = [FrameRecord(index, index, 1, 1, errors_now=errors) for index, errors in enumerate(frames)]
    assert find_error_intervals(records) == [
        Interval("tear", 1, 3),
        Interval("red_reflex", 2, 4),
        Interval("tear", 5, 6),
    ]
