"""Synthetic outputs, as a perfect network would give them, are decoded exactly."""

import cv2
import numpy as np
import pytest

from CataractAILib.core.constants import TOOL_NAMES
from CataractAILib.perception import image_quality
from CataractAILib.perception import output_channels as channels
from CataractAILib.perception.regions import find_region
from CataractAILib.perception.tilt import CORNEAL_CENTER_DEPTH_MM, measure_tilt_deg
from CataractAILib.perception.tools import find_tools

INPUT_SIZE = (320, 224)
FRAME_SIZE = (1280, 896)
CELL_X, CELL_Y = np.meshgrid((np.arange(80) + 0.5) * 4, (np.arange(56) + 0.5) * 4)


def create_disc_logits(x, y, radius):
    fine = (
        np.hypot(*np.meshgrid(np.arange(FRAME_SIZE[0]) + 0.5 - x, np.arange(FRAME_SIZE[1]) + 0.5 - y)) < radius
    ) * 1.0
    coverage = cv2.resize(fine, (80, 56), interpolation=cv2.INTER_AREA).clip(1e-3, 1 - 1e-3)
    return np.log(coverage / (1 - coverage)).astype(np.float32)


def create_peak_logits(x, y):
    return (3 - np.hypot(CELL_X - x, CELL_Y - y) ** 2 / 8).clip(min=-12).astype(np.float32)


def create_tool_output(*tools):
    output = np.full((channels.CHANNEL_COUNT, 56, 80), -12, np.float32)
    for name, tip, handle in tools:
        mask = cv2.line(np.zeros(INPUT_SIZE[::-1], np.uint8), tip, handle, 1, 5)
        quarters = mask[::2, ::2].reshape(56, 2, 80, 2).transpose(1, 3, 0, 2).reshape(4, 56, 80)
        is_tool = quarters.any(axis=0) | (np.hypot(CELL_X - tip[0], CELL_Y - tip[1]) < 9)
        output[channels.TOOL][quarters > 0] = 5
        output[channels.TIP] = np.maximum(output[channels.TIP], create_peak_logits(*tip))
        output[channels.TO_TIP][:, is_tool] = np.array(channels.encode_offset(tip[0] - CELL_X, tip[1] - CELL_Y))[
            :, is_tool
        ]
        output[channels.NAME][TOOL_NAMES.index(name), is_tool] = 5
    return output


def test_a_region_is_located_to_a_fraction_of_its_sixteen_pixel_cell():
    region = find_region(create_disc_logits(611, 433, 187), FRAME_SIZE)
    assert region.box == pytest.approx((424, 246, 798, 620), abs=2)
    assert region.ellipse[:4] == pytest.approx((611, 433, 187, 187), abs=1.5)


def test_a_region_cut_by_the_frame_has_a_clipped_box_and_its_true_center():
    region = find_region(create_disc_logits(600, 60, 220), FRAME_SIZE)
    assert region.box == pytest.approx((380, 0, 820, 280), abs=2)
    assert region.centre == pytest.approx((600, 60), abs=4)


def test_a_speck_is_no_region():
    assert find_region(create_disc_logits(600, 400, 20), FRAME_SIZE) is None


def test_tools_that_touch_are_separated():
    output = create_tool_output(("cystotome", (165, 110), (260, 223)), ("forceps", (150, 112), (40, 223)))
    tools = {tool.name: tool for tool in find_tools(output, FRAME_SIZE)}
    assert tools["cystotome"].tip == pytest.approx((660, 440), abs=2)
    assert tools["cystotome"].box == pytest.approx((660, 440, 1040, 896), abs=20)
    assert tools["forceps"].box == pytest.approx((160, 448, 600, 896), abs=20)
    assert tools["forceps"].heading_deg == pytest.approx(-45, abs=4)


def test_a_tool_with_no_clear_name_is_other():
    output = create_tool_output(("cystotome", (165, 110), (260, 223)))
    output[channels.NAME] = 0
    assert [tool.name for tool in find_tools(output, FRAME_SIZE)] == ["other"]


def test_the_eye_tilts_away_from_its_glint():
    limbus = find_region(create_disc_logits(640, 448, 234), FRAME_SIZE)  # 40 pixels to a millimeter
    shift = CORNEAL_CENTER_DEPTH_MM * np.sin(np.radians(15)) * 10
    assert measure_tilt_deg(create_peak_logits(160 - shift, 112), limbus, FRAME_SIZE) == pytest.approx((15, 0), abs=1)
    assert measure_tilt_deg(create_peak_logits(160, 112) - 10, limbus, FRAME_SIZE) is None


def test_focus_falls_with_blur_and_the_reflex_with_gray():
    rgb = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8), (120, 120))
    box = (0, 0, 119, 119)
    lens_mask = np.ones((30, 30), bool)
    assert (
        image_quality.measure_focus(cv2.GaussianBlur(rgb, (0, 0), 4), box) < image_quality.measure_focus(rgb, box) - 0.2
    )
    assert image_quality.measure_red_reflex(np.full_like(rgb, (230, 80, 40)), lens_mask) == 1
    assert image_quality.measure_red_reflex(np.full_like(rgb, 200), lens_mask) == 0


def test_tools_that_share_a_tip_are_separated_by_direction():
    output = create_tool_output(("other", (160, 110), (260, 223)), ("other", (160, 110), (60, 223)))
    assert sorted(tool.heading_deg for tool in find_tools(output, FRAME_SIZE)) == pytest.approx([-131, -49], abs=10)


def test_the_two_jaws_of_a_forceps_are_one_tool():
    output = create_tool_output(("forceps", (156, 110), (170, 223)), ("forceps", (168, 108), (205, 223)))
    [forceps] = find_tools(output, FRAME_SIZE)
    assert forceps.box == pytest.approx((620, 432, 824, 896), abs=20)
