import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import product
from math import cos, pi, sin

import numpy as np
import pytest

from CataractAILib.core.constants import STEPS
from CataractAILib.metrics.catalog import METRIC_CATALOG
from CataractAILib.metrics.kinematics import METRIC_FUNCTIONS
from CataractAILib.metrics.trial import trial_metrics
from CataractAILib.records import FrameRecord
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.trial import SimulatedTrial, View

# For values near 0, of which 5% is below the resolution: a frame, half a pixel, a twentieth of a perfect correlation.
ABSOLUTE_TOLERANCES = {"idle_time_s": 0.17, "wound_slide_mm": 0.02, "bimanual_correlation": 0.05}


def get_circle_point(time):
    return 2.5 * cos(time / 2), 2.5 * sin(time / 2)


def test_tip_path_is_in_millimeters_relative_to_the_eye(make_records):
    metrics = trial_metrics(make_records({"cystotome": get_circle_point}, eye=lambda t: (0.1 * t, 0)))
    assert metrics["tip_path_mm"] == pytest.approx(25, rel=0.03)
    assert metrics["tip_speed_mm_s"] == pytest.approx(1.25, rel=0.03)
    assert metrics["eye_path_mm"] == pytest.approx(2, rel=0.02)
    assert metrics["max_decentration_mm"] == pytest.approx(2, rel=0.02)
    assert metrics["decentration_mm"] == pytest.approx(1, rel=0.02)
    assert metrics["tilt_deg"] == 5


def test_movements_and_pauses_are_counted(make_records):
    def move_intermittently(time):  # 4 times: 2 s of motion, then 3 s of rest
        return 0.0, 2 * (-1) ** (time // 5) * cos(pi * min(time % 5 / 2, 1))

    metrics = trial_metrics(make_records({"cystotome": move_intermittently}))
    assert metrics["movements"] == pytest.approx(4, abs=0.1)
    assert metrics["idle_time_s"] == pytest.approx(12, abs=1)
    assert metrics["smoothness"] < trial_metrics(make_records({"cystotome": get_circle_point}))["smoothness"]


def test_the_same_movement_made_faster_is_as_smooth(make_records):
    def make_oscillation(seconds):
        return make_records({"cystotome": lambda t: (3 * cos(4 * pi * t / seconds), 0)}, seconds, fps=10)

    assert trial_metrics(make_oscillation(20))["smoothness"] == pytest.approx(
        trial_metrics(make_oscillation(40))["smoothness"], abs=0.3
    )


@pytest.mark.parametrize(("lag", "sign"), [(0, 1), (pi / 2, -1)])
def test_hands_that_move_together_correlate_and_alternating_hands_do_not(make_records, lag, sign):
    metrics = trial_metrics(
        make_records({"cystotome": lambda t: (3 * sin(t), 0), "forceps": lambda t: (3 * sin(t + lag), 4)})
    )
    assert sign * metrics["bimanual_correlation"] > 0.7
    assert metrics["two_handed_percent"] == 100


def test_a_hand_that_only_stabilizes_the_eye_is_not_correlated_by_its_tremor(make_records):
    tools = {"cystotome": lambda t: (3 * sin(t), 0), "forceps": lambda t: (0.02 * sin(t), 5)}
    assert abs(trial_metrics(make_records(tools))["bimanual_correlation"]) < 0.05


@pytest.mark.parametrize(("fps", "in_view_mm"), [(30, 20), (5, 20), (6, 6.5)])
def test_a_tools_approach_to_the_eye_is_excluded_however_much_of_it_is_visible(make_records, fps, in_view_mm):
    def stab(time):  # in from 20 mm to the limbus, 3 mm into the eye, and away again
        radius = np.interp(time, [1, 1.5, 3, 4, 5, 6, 7, 7.4], [20, 5.85, 5.85, 2.85, 2.85, 5.85, 5.85, 20])
        return (radius, 0) if radius <= in_view_mm else None

    metrics = trial_metrics(make_records({"keratome_angled": stab}, 9, fps))
    assert [metrics["tip_path_mm"], metrics["movements"]] == pytest.approx([5.9, 2], rel=0.03)


def test_pivoting_at_the_wound_is_distinguished_from_dragging_it(make_records):
    pivoting = make_records({"cystotome": get_circle_point}, wound=lambda t: (0, 5.85))
    dragging = make_records({"cystotome": get_circle_point}, wound=lambda t: (get_circle_point(t)[0], 5.85))
    assert trial_metrics(pivoting)["wound_slide_mm"] < 0.05
    assert trial_metrics(dragging)["wound_slide_mm"] > 1


def test_each_step_has_its_own_values_and_waiting_before_the_first_is_excluded(make_records):
    step = lambda t: None if t < 5 else "viscoelastic" if t < 9 else "capsulorhexis"  # noqa: E731
    metrics = trial_metrics(make_records({"cystotome": get_circle_point}, step=step))
    assert [metrics[f"{scope}duration_s"] for scope in ("", "viscoelastic_", "paracentesis_")] == [15, 4, None]
    assert metrics["viscoelastic_tip_path_mm"] == pytest.approx(5, rel=0.03)


def test_a_step_that_is_recognized_late_starts_at_its_tools_arrival(make_records):
    def stab(start):
        return lambda t: (5.85 - 3 * sin(pi * (t - start) / 4) ** 2, 0) if start <= t <= start + 4 else None

    tools = {"keratome_straight": stab(1), "viscoelastic_cannula": stab(7), "forceps": lambda t: (0, 6)}
    step = lambda t: None if t < 2 else "paracentesis" if t < 9 else "viscoelastic"  # noqa: E731
    metrics = trial_metrics(make_records(tools, 13, step=step))
    assert metrics["paracentesis_duration_s"] == pytest.approx(6, abs=0.15)
    assert metrics["paracentesis_tip_path_mm"] == pytest.approx(metrics["viscoelastic_tip_path_mm"], rel=0.02)


def test_tilt_is_measured_from_the_frames_that_have_it(make_records):
    records = make_records({"cystotome": get_circle_point})
    sparse = [
        record
        if record.index % 3 == 0 and record.time < 10
        else replace(record, eye=replace(record.eye, tilt_deg=None))
        for record in records
    ]
    assert (trial_metrics(sparse)["tilt_deg"], trial_metrics(sparse)["focus"]) == (5, None)


def test_errors_are_counted_once_each(make_records):
    records = [
        replace(record, errors_now=("tear",) * (record.index % 200 < 20))
        for record in make_records({"cystotome": get_circle_point})
    ]
    assert (trial_metrics(records)["tear_errors"], trial_metrics(records)["smoothness_errors"]) == (3, None)


@pytest.fixture(scope="module")
def simulate_records():
    trial = SimulatedTrial(TrialPlan(62, 5, trial_index=10))  # so quick that tools leave the image between frames

    def simulate(size, fps, zoom=1.0):
        viewed_trial = SimulatedTrial(trial.plan, View("clean", size, fps))
        vars(viewed_trial)["operation"] = trial.operation
        vars(viewed_trial)["camera"] = replace(
            viewed_trial.camera, pixels_per_mm=zoom * viewed_trial.camera.pixels_per_mm
        )
        return list(viewed_trial.records())

    return simulate


@pytest.fixture(scope="module")
def reference(simulate_records):
    return trial_metrics(simulate_records((1280, 720), 30))


@pytest.mark.parametrize("view", [((384, 216), 6), ((3840, 2160), 12.5, 0.6), ((640, 480), 10, 1.1)])
@pytest.mark.slow
def test_metrics_are_invariant_to_resolution_frame_rate_and_zoom(simulate_records, reference, view):
    metrics = trial_metrics(simulate_records(*view))
    for scope, name in product(("", *(f"{step}_" for step in STEPS)), METRIC_FUNCTIONS):
        expected = reference[scope + name]
        approximation = (
            expected if expected is None else pytest.approx(expected, rel=0.05, abs=ABSOLUTE_TOLERANCES.get(name, 0))
        )
        assert metrics[scope + name] == approximation, scope + name
    assert metrics["rhexis_regrasps"] == pytest.approx(reference["rhexis_regrasps"], abs=1)
    assert metrics["cystotome_path_length"] != pytest.approx(reference["cystotome_path_length"], rel=0.2)


@pytest.mark.slow
def test_stored_records_give_the_values_that_live_ones_gave_and_each_has_a_title(simulate_records):
    records = simulate_records((384, 216), 4)
    metrics = trial_metrics(records)
    assert trial_metrics(FrameRecord.from_dict(json.loads(record.to_json())) for record in records) == metrics
    assert set(metrics) <= set(METRIC_CATALOG)


@pytest.mark.slow
def test_a_user_adds_a_metric_with_one_function_and_no_heavy_library_loads(make_records, tmp_path):
    (tmp_path / "user_metrics.py").write_text(
        "from CataractAILib.metrics.kinematics import metric\n"
        "@metric('Top speed', 'mm/s', better='lower')\n"
        "def top_speed(motion):\n"
        "    return motion.tips['speed_mm_s'].max(initial=0)\n"
    )
    (tmp_path / "frames.jsonl").write_text(
        "\n".join(record.to_json() for record in make_records({"cystotome": get_circle_point}, fps=5))
    )
    script = (
        "import sys, pathlib, CataractAILib.scoring.feedback\n"
        "from CataractAILib import records\n"
        "from CataractAILib.metrics.trial import trial_metrics\n"
        "print(trial_metrics(records.read_records(pathlib.Path(sys.argv[1])))['capsulorhexis_top_speed'])\n"
        "assert not {'pandas', 'scipy', 'sklearn', 'statsmodels'} & set(sys.modules)"
    )
    environment = os.environ | {"CATARACTAI_METRICS": str(tmp_path / "user_metrics.py")}
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "frames.jsonl"], env=environment)
    assert float(output) == pytest.approx(1.25, rel=0.03)
