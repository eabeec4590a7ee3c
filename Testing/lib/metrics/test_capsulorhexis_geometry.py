from dataclasses import replace

import numpy as np
import pytest

from CataractAILib.metrics.capsulorhexis_geometry import GEOMETRY_TITLES, measure_capsulorhexis
from CataractAILib.metrics.tear_path import find_pulls
from CataractAILib.records import Eye, FrameRecord, Region, ToolDetection

MM_PER_PIXEL = 0.05


def make_records(revolutions=1.0, fps=30, radii_mm=(2.5, 2.5), offset_mm=0.0, direction=1):
    """Yield pulls of a quarter circle in 4 s, each followed by a pause of 2 s."""
    lens = Region((120, 120, 280, 280), 1.0)
    eye = Eye((200, 200), MM_PER_PIXEL, (0.1, 0.0))
    for index, time in enumerate(np.arange(0, 24 * revolutions, 1 / fps)):
        angle = direction * np.pi / 2 * (time // 6 + min(1, time % 6 / 4))
        tip = np.array([radii_mm[0] * np.cos(angle) + offset_mm, radii_mm[1] * np.sin(angle)]) / MM_PER_PIXEL + 200
        tool = ToolDetection("capsulorhexis_forceps", (190, 190, 210, 400), tuple(tip), 1.0)
        yield FrameRecord(index, time, 400, 400, lens, (tool,), eye=eye, step="capsulorhexis")


@pytest.mark.parametrize(("fps", "direction"), [(5, 1), (60, -1)])
def test_a_circle_torn_in_four_pulls_is_round_centered_and_has_three_regrasps(fps, direction):
    geometry = measure_capsulorhexis(make_records(fps=fps, direction=direction))
    assert geometry.diameter_mm == pytest.approx(5.24, abs=0.05)  # the tear runs 0.12 mm outside the tip
    assert geometry.roundness > 0.98
    assert geometry.decentration_mm < 0.03
    assert geometry.regrasps == 3
    assert geometry.path_mm[0] == geometry.path_mm[-1]
    assert geometry.to_metrics().keys() == GEOMETRY_TITLES.keys()


def test_an_oval_off_center_opening_is_measured_as_one():
    geometry = measure_capsulorhexis(make_records(radii_mm=(3.0, 2.2), offset_mm=0.5))
    assert geometry.roundness == pytest.approx(2.32 / 3.12, abs=0.03)
    assert geometry.decentration_mm == pytest.approx(0.5, abs=0.06)
    assert geometry.largest_radius_mm == pytest.approx(3.62, abs=0.08)


@pytest.mark.parametrize("revolutions", [0, 0.001, 0.02, 0.4])
def test_part_of_a_circle_gives_no_geometry(revolutions):
    assert measure_capsulorhexis(make_records(revolutions)) is None


def test_a_last_frame_that_falls_on_a_tick_is_handled():
    times = np.linspace(1, 2.2, 7)  # by rounding, the last of the ticks from 1 lies beyond 2.2
    assert len(find_pulls(times, 2.5 * np.exp(0.8j * times))) == 1


def test_time_without_red_reflex_adds_up_and_is_unknown_without_a_tilt():
    tilted = [
        replace(record, errors_now=("red_reflex",) * int(3 < record.time <= 5 or 9 < record.time <= 10))
        for record in make_records()
    ]
    assert measure_capsulorhexis(tilted).without_red_reflex_s == pytest.approx(3.0, abs=0.05)
    boxes_only = [replace(record, eye=replace(record.eye, tilt_deg=None)) for record in tilted]
    assert "rhexis_without_red_reflex_s" not in measure_capsulorhexis(boxes_only).to_metrics()
