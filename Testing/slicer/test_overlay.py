from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from CataractAILib.core.constants import HORIZONS_S, RISK_CLASSES
from CataractAILib.ipc.protocol import DisplayFrameMetadata
from CataractAILib.ipc.ring import create_ring
from CataractAILib.records import Alert, Eye, FrameRecord, Region, ToolDetection
from CataractAILib.server.display import create_display_metadata

pytestmark = pytest.mark.slow

BROWN = (120, 60, 30)
MAGENTA = (200, 0, 200)
LENS = Region((440, 160, 840, 560), 0.99, (640, 360, 200, 200, 0))
TOOL = ToolDetection("cystotome", (700, 400, 1100, 700), (700, 400), 0.9, track=1)
RISK = {str(horizon): dict.fromkeys(RISK_CLASSES, 0.01) | {"any": 0.42} for horizon in HORIZONS_S}
RECORD = FrameRecord(0, 65.0, 1280, 720, LENS, (TOOL,), RISK, eye=Eye((640, 360), 0.02), step="capsulorhexis")
SCORES = {
    "6": {"title": "Flap", "score": 4, "low": 3, "high": 5, "provisional": True},
    "7": {"title": "Circle", "score": None, "withheld": "the step has not begun"},
}


@pytest.fixture
def view(workspace, red_slice_view):
    yield workspace.open_views("video")[0]
    red_slice_view.resize(1120, 720)


@pytest.fixture
def state(application):
    from CataractAISlicer.overlay.state import LAYER_TITLES, OverlayState

    alerts = [Alert("radial_extension", 64.0, None, "tear heading outward at 2 o'clock")]
    trails = [[(660, 380), (680, 395), (700, 400)]]
    return OverlayState(
        frozenset(LAYER_TITLES), RECORD, 65.0, scores=SCORES, alerts=alerts, trails=trails, names_checked=True
    )


def make_frame(size=(1280, 720)):
    """Return a frame whose pupil is magenta, so that it can be located in the view."""
    y, x = np.mgrid[: size[1], : size[0]] * 1280 / size[0]
    rgb = np.full((size[1], size[0], 3), BROWN, np.uint8)
    rgb[np.hypot(x - 640, y - 360) < 194] = MAGENTA
    rgb[(x < 100) & (y < 100)] = (0, 200, 0)
    return rgb


def find_pixels(pixels, color):
    return np.argwhere((pixels == color[:3]).all(axis=2))[:, ::-1]


@pytest.mark.parametrize("size", [(1120, 720), (1700, 1000), (600, 800)])
def test_video_is_upright_whole_and_in_true_color(view, red_slice_view, state, size):
    view.show(replace(state, record=None), make_frame())
    red_slice_view.resize(*size)
    pixels = red_slice_view.read_pixels()
    corner = find_pixels(pixels, (0, 200, 0))
    rest = find_pixels(pixels, BROWN)
    assert (corner.min(axis=0) == rest.min(axis=0)).all()
    width, height = np.ptp(rest, axis=0)
    assert width > 0.69 * size[0]
    assert width / height == pytest.approx(1280 / 720, abs=0.02)
    assert np.ptp(corner, axis=0) == pytest.approx([width * 100 / 1280] * 2, abs=2)


@pytest.mark.parametrize("change", ["none", "resize", "zoom and pan", "scaled-down frame"])
def test_lens_outline_lies_on_the_lens(view, red_slice_view, state, change):
    from CataractAISlicer.overlay.drawing import SKY

    view.show(
        replace(state, layers=frozenset({"lens"})),
        make_frame((640, 360) if "frame" in change else (1280, 720)),
        (1280, 720),
    )
    node = red_slice_view.sliceLogic().GetSliceNode()
    if change == "resize":
        red_slice_view.resize(700, 900)
    elif change == "zoom and pan":
        node.SetFieldOfView(*np.multiply(node.GetFieldOfView(), 0.8))
        node.SetXYZOrigin(90, 20, 0)
    pixels = red_slice_view.read_pixels()
    outline = find_pixels(pixels, SKY)
    pupil = find_pixels(pixels, MAGENTA)
    assert (outline.min(axis=0) + outline.max(axis=0)) / 2 == pytest.approx(pupil.mean(axis=0), abs=1.5)
    assert np.ptp(outline, axis=0) == pytest.approx(np.ptp(pupil, axis=0) * 200 / 194, abs=6)


@pytest.mark.parametrize("size", [(1120, 720), (600, 800)])
def test_nothing_but_thin_guides_touches_the_pupil(view, red_slice_view, state, size):
    red_slice_view.resize(*size)
    view.show(replace(state, record=None), make_frame())
    uncovered_count = len(find_pixels(red_slice_view.read_pixels(), MAGENTA))
    view.show(state)
    assert 0.92 * uncovered_count < len(find_pixels(red_slice_view.read_pixels(), MAGENTA)) < uncovered_count


def test_overlay_change_without_a_new_frame_is_rendered(view, red_slice_view, state):
    view.show(state, make_frame())
    assert "1:05" in red_slice_view.get_texts()
    pixels_before = red_slice_view.read_pixels()
    view.show(replace(state, time=66.0))
    assert "1:06" in red_slice_view.get_texts()
    assert (red_slice_view.read_pixels() != pixels_before).any()


def test_closing_a_view_that_has_no_frame_erases_its_overlay(view, red_slice_view, state, workspace):
    view.show(state)
    assert red_slice_view.get_texts()
    workspace.close_views()
    assert red_slice_view.get_texts() == []


def test_each_layer_can_be_switched_off_alone(view, red_slice_view, state):
    view.show(state, make_frame())
    all_layers = red_slice_view.read_pixels()
    for layer in state.layers:
        view.show(replace(state, layers=state.layers - {layer}))
        assert (red_slice_view.read_pixels() != all_layers).any(), layer


def test_error_with_an_alert_is_never_shown_as_low(view, red_slice_view, state):
    low_risk = {str(horizon): dict.fromkeys(RISK_CLASSES, 0.01) for horizon in HORIZONS_S}
    view.show(replace(state, record=replace(RECORD, risk=low_risk)), make_frame())
    assert (red_slice_view.get_texts().count("raised"), red_slice_view.get_texts().count("low")) == (2, 3)


def test_frozen_video_is_announced_even_in_an_exam(view, red_slice_view, state):
    view.show(replace(state, layers=frozenset(), record=FrameRecord(0, 65.0, 1280, 720, gap="frozen")), make_frame())
    assert "Video frozen" in red_slice_view.get_texts()


def test_risk_is_in_words_until_it_is_calibrated(view, red_slice_view, state):
    view.show(state, make_frame())
    cause = "Tear heading outward at 2 o'clock"
    assert {"Trained on simulation", "high", "1:05", f"{cause} (trained on simulation)"} <= set(
        red_slice_view.get_texts()
    )
    assert not any("%" in text for text in red_slice_view.get_texts())
    view.show(replace(state, calibrated=True))
    assert red_slice_view.get_texts().count("42%") == len(HORIZONS_S)
    assert cause in red_slice_view.get_texts()


def test_active_error_is_distinguished_from_a_forecast(view, red_slice_view, state):
    view.show(replace(state, record=replace(RECORD, errors_now=("red_reflex",))), make_frame())
    assert {"Possible loss of red reflex", "Happening now"} <= set(red_slice_view.get_texts())
    assert "Risk of radial extension" not in red_slice_view.get_texts()
    view.show(replace(view.overlay_state, calibrated=True))
    assert "Loss of red reflex" in red_slice_view.get_texts()


def test_a_tilt_and_its_forecast_do_not_mention_the_red_reflex(view, red_slice_view, state):
    state = replace(state, alerts=tuple(replace(alert, error="red_reflex") for alert in state.alerts))
    view.show(state, make_frame())
    assert {"Risk of eye tilt", "Eye tilt"} <= set(red_slice_view.get_texts())
    view.show(replace(state, record=replace(RECORD, errors_now=("eye_tilt",))))
    assert "Eye tilted" in red_slice_view.get_texts()
    assert not any("reflex" in text for text in red_slice_view.get_texts())


def test_withheld_score_shows_its_reason_and_no_number(view, red_slice_view, state):
    view.show(replace(state, layers=frozenset({"scores"}), time=None, scores={"7": SCORES["7"]}), make_frame())
    assert "Withheld: the step has not begun." in red_slice_view.get_texts()
    assert not any(text.isdigit() for text in red_slice_view.get_texts())


def test_tool_name_is_a_question_until_checked_on_the_setup(view, red_slice_view, state):
    view.show(replace(state, names_checked=False), make_frame())
    assert "Cystotome?" in red_slice_view.get_texts()


@pytest.mark.parametrize(
    ("calibrated", "is_layer_visible", "expected_beep_count"), [(True, True, 1), (False, True, 0), (True, False, 0)]
)
def test_alert_sounds_once_and_only_when_calibrated(state, calibrated, is_layer_visible, expected_beep_count):
    shown = replace(state, calibrated=calibrated, layers=state.layers if is_layer_visible else frozenset())
    states = [replace(shown, alerts=()), shown, shown]
    assert sum(after.has_new_audible_alert(before) for before, after in pairwise(states)) == expected_beep_count


def test_text_keeps_its_size_on_a_dense_display(workspace, red_slice_view, state):
    from CataractAISlicer.overlay.drawing import BACKGROUND

    widths = []
    for dpi in (144, 72):
        red_slice_view.renderWindow().SetDPI(dpi)
        workspace.open_views("video")[0].show(state, make_frame())
        widths.append(np.ptp(find_pixels(red_slice_view.read_pixels()[:45, :650], BACKGROUND)[:, 0]))
    assert widths[0] == pytest.approx(widths[1], rel=0.05)


def test_trail_moves_with_the_eye(state):
    from CataractAISlicer.logic.frame_receiver import FrameReceiver

    moved = replace(RECORD, time=65.1, eye=Eye((740, 360), 0.02), tools=(replace(TOOL, tip=(810, 400)),))
    with create_ring(DisplayFrameMetadata) as ring:
        receiver = FrameReceiver(ring)
        for record in (RECORD, moved):
            metadata = create_display_metadata(record.to_json(), [], {}, calibrated=False, names_checked=False)
            ring.write(make_frame((64, 36)), metadata)
            shown, *_ = receiver.read(state)
    np.testing.assert_allclose(shown.trails, [[(800, 400), (810, 400)]])


def test_saved_scene_holds_no_frame_of_the_video(view, state):
    import slicer

    view.show(state, make_frame())
    slicer.mrmlScene.SetSaveToXMLString(True)
    slicer.mrmlScene.Commit()
    slicer.mrmlScene.SetSaveToXMLString(False)
    assert "<Slice" in slicer.mrmlScene.GetSceneXMLString()
    assert f'id="{view.volume.GetID()}"' not in slicer.mrmlScene.GetSceneXMLString()


def test_closing_the_view_leaves_no_actor_or_node(workspace, red_slice_view, state):
    import slicer

    renderer = red_slice_view.renderWindow().GetRenderers().GetFirstRenderer()
    before = renderer.GetViewProps().GetNumberOfItems(), slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLVolumeNode")
    workspace.open_views("video")[0].show(state, make_frame())
    workspace.close_views()
    assert before == (
        renderer.GetViewProps().GetNumberOfItems(),
        slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLVolumeNode"),
    )
